"""Cutting live audio into windows: an utterance's window grows until its pause."""

from collections.abc import Callable

import numpy as np

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.conditioning import sound_levels
from whisper_ane.audio.convert import NOTHING
from whisper_ane.audio.silero import CHUNK
from whisper_ane.audio.vad import PAUSE, SOUND, SPEECH, chunks
from whisper_ane.kernels.operands import Array, Floats
from whisper_ane.live.thresholds import GROWTH, LEADING_SOUND, LONE_SOUND, SHORTER_PAUSES
from whisper_ane.transcribe.planners import MARGIN, WINDOW_CHUNKS, DetectSpeech
from whisper_ane.transcribe.policy import STEADY_NOISE
from whisper_ane.transcribe.window import HINT, Window

LONGEST = WINDOW_CHUNKS - chunks(GROWTH)  # chunks


class LivePlanner:
    """Holds the audio that is not text yet. It knows nothing of the text.

    A final or full window comes again until the caller says with `advance` how much of it is done.
    """

    def __init__(self, new_detector: Callable[[], DetectSpeech], pause: float) -> None:
        self._new_detector, self._detect_speech = new_detector, new_detector()
        self._ending_pauses = [
            (chunks(length), chunks(seconds)) for length, seconds in ((0, pause), *SHORTER_PAUSES)
        ]
        self._start = 0  # of the samples that are held
        self._samples, self._speech = NOTHING, NOTHING
        self._is_sound = np.zeros(0, bool)
        self._grown = 0  # chunks in the last window that was not final

    @property
    def time(self) -> float:
        """Seconds of audio so far."""
        return (self._start + len(self._samples)) / SAMPLE_RATE

    def add(self, samples: Floats) -> None:
        self._samples = np.concatenate([self._samples, samples])
        known, speech = len(self._speech), self._detect_speech(samples)
        if len(speech):
            levels = sound_levels(self._samples[known * CHUNK : (known + len(speech)) * CHUNK])
            self._speech = np.concatenate([self._speech, speech])
            self._is_sound = np.concatenate([self._is_sound, (levels > SOUND) | (speech > HINT)])

    def next_window(self, may_grow: bool = False, flush: bool = False) -> Window | None:
        """None until there is more audio. With `flush`, the last utterance needs no pause."""
        while True:
            spoken = np.flatnonzero(self._speech > SPEECH)
            if len(spoken) and spoken[0] <= MARGIN:
                break
            # Before any speech, sound gets a window too: it may be singing.
            gap = int(spoken[0] if len(spoken) else len(self._speech) + flush * MARGIN) - MARGIN
            loud = np.flatnonzero(self._is_sound[: max(0, gap)])
            if not len(loud) or loud[0] > MARGIN:
                self._drop(int(loud[0]) - MARGIN if len(loud) else max(0, gap))
                if not len(loud) and not len(spoken):
                    return None
                continue
            end = self._pause(~self._is_sound[:gap], int(loud[0]))
            if end is None and not (len(spoken) or flush):
                return None
            is_lone, end = end is not None or not len(spoken), end or gap
            sound = self._speech[:end][self._is_sound[:end]]
            is_word = len(sound) >= chunks(LONE_SOUND) or (sound > HINT).any()
            if len(sound) >= chunks(LEADING_SOUND) or (is_lone and is_word):
                window = self._window(end)
                # The detector also gives hints in a quiet room's hiss, which is not worth a report.
                if window.levels.max() > SOUND or window.levels.std() >= STEADY_NOISE:
                    return window
            self._drop(end)

        if end := self._pause(self._speech < PAUSE, int(spoken[0])):
            # A full window may end in the middle of a word. The caller finds where to cut it.
            is_cut_off = end == LONGEST and self._speech[end - 1] >= PAUSE
            return self._window(end, is_final=not is_cut_off)
        if flush:
            return self._window(-(-len(self._samples) // CHUNK))
        if may_grow and len(self._speech) - max(self._grown, spoken[0] - MARGIN) >= chunks(GROWTH):
            self._grown = len(self._speech)
            return self._window(self._grown, is_final=False)
        return None

    def advance(self, window: Window, seconds: float | None = None) -> None:
        """That many seconds of the window are done with, or all of it."""
        if seconds is not None:
            self._drop(max(1, chunks(seconds)))
            return
        length = min(len(window.speech), len(self._speech))
        # The end of the pause stays, as the next utterance's margin.
        quiet = int(np.cumprod(window.speech[::-1] < PAUSE).sum())
        self._drop(length - min(quiet // 2, MARGIN))
        heard = max(0, window.stop - self._start)
        self._is_sound[: heard // CHUNK] = False

    def restart(self) -> None:
        """What comes next has nothing to do with the audio so far."""
        self._start += len(self._samples)
        self._samples, self._speech, self._is_sound = NOTHING, NOTHING, self._is_sound[:0]
        self._detect_speech, self._grown = self._new_detector(), 0

    def _pause(self, is_quiet: Array, first: int) -> int | None:
        """How many chunks there are up to the end of the first pause after that chunk."""
        index = np.arange(first, min(len(is_quiet), LONGEST))
        quiet = index - np.maximum.accumulate(np.where(is_quiet[index], first, index))
        is_end = index + 1 == LONGEST
        for length, pause in self._ending_pauses:
            is_end |= (index + 1 >= length) & (quiet >= pause)
        return first + int(is_end.argmax()) + 1 if is_end.any() else None

    def _window(self, length: int, is_final: bool = True) -> Window:
        speech = self._speech[:length]
        speech = np.pad(speech, (0, length - len(speech)), "edge")  # for a chunk that is not full
        return Window(self._start, self._samples[: length * CHUNK], speech, is_final=is_final)

    def _drop(self, count: int) -> None:
        self._start += count * CHUNK
        self._samples, self._speech = self._samples[count * CHUNK :], self._speech[count:]
        self._is_sound, self._grown = self._is_sound[count:], 0
