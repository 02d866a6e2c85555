"""Cutting a recording into windows. The planner for live audio is in `live`."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from whisper_ane.audio import SAMPLE_RATE, WINDOW_SAMPLES
from whisper_ane.audio.buffer import AudioBuffer
from whisper_ane.audio.convert import NOTHING
from whisper_ane.audio.mel import HOP
from whisper_ane.audio.silero import CHUNK
from whisper_ane.audio.vad import CHUNK_SECONDS, PAUSE, SOUND, SPEECH, chunks, runs
from whisper_ane.kernels.operands import Floats
from whisper_ane.transcribe.window import HINT, Window

DetectSpeech = Callable[[Floats], Floats]  # a stream's next samples to a probability per chunk

MARGIN = chunks(0.5)  # kept on both sides of speech
WINDOW_CHUNKS = WINDOW_SAMPLES // CHUNK
LONG_GAP = chunks(5)  # ends a window, because the decoder invents text over long gaps
SENTENCE_GAP = chunks(0.7)  # long enough for a change of speaker
_SOME_SOUND, _ONE_WORD = chunks(2), chunks(0.2)
_FULL_ENOUGH = chunks(22)  # a full window is cut after this
_BREATH = chunks(0.3)
_GOOD_PAUSE = chunks(0.6)  # a longer pause is no safer to cut in
_SCAN_SAMPLES = 16 * SAMPLE_RATE  # how much goes to the speech detector at once


class Planner(ABC):
    independent: bool  # whether a window can be planned before the last one is decoded

    @abstractmethod
    def next_window(self) -> Window | None:
        """None when there is no more audio."""

    def position_after(self, window: Window, covered: float) -> int:
        """The sample to resume from, once the first `covered` seconds of a window are done."""
        return math.ceil(window.stop / CHUNK) * CHUNK


class _RecordingPlanner(Planner):
    def __init__(self, audio: AudioBuffer, clips: Sequence[tuple[int, int]], position: int) -> None:
        self._audio, self._clips, self._position = audio, deque(clips), position

    def _enter_clip(self) -> int | None:
        """Moves into the first clip that is not over, and returns its end."""
        while self._clips:
            begin, end = self._clips[0]
            if max(begin, self._position) < end:
                self._position = max(begin, self._position)
                return end
            self._clips.popleft()
        return None


class SequentialPlanner(_RecordingPlanner):
    """Each window starts at the last timestamp of the one before, as in openai-whisper."""

    independent = False

    def __init__(
        self,
        audio: AudioBuffer,
        clips: Sequence[tuple[int, int]],
        position: int,
        uses_timestamps: bool,
    ) -> None:
        super().__init__(audio, clips, position)
        self._uses_timestamps = uses_timestamps

    def next_window(self) -> Window | None:
        while (end := self._enter_clip()) is not None:
            start = self._position
            self._audio.release(start)
            samples = self._audio.read(start, min(start + WINDOW_SAMPLES + 1, end))
            if len(samples) > WINDOW_SAMPLES:
                # Without timestamps, a word that is cut in two would not be heard again.
                length = WINDOW_SAMPLES if self._uses_timestamps else _quietest(samples)
                samples = samples[:length]
            if len(samples) < HOP and start + len(samples) < end:
                break
            if len(samples) >= HOP and samples.any():
                return Window(start, samples, ends_in_pause=False, is_exact=True)
            self._position += len(samples)
        return None

    def position_after(self, window: Window, covered: float) -> int:
        if covered < window.duration:
            self._position = window.start + round(covered * SAMPLE_RATE / HOP) * HOP
        else:
            self._position = window.stop
        return self._position


def _quietest(samples: Floats) -> int:
    """A place in a full window's last seconds that is unlikely to be inside a word."""
    first, step = WINDOW_SAMPLES - 6 * SAMPLE_RATE, SAMPLE_RATE // 10
    energy = np.square(samples[first:WINDOW_SAMPLES]).reshape(-1, step).sum(1)
    return first + (int((energy[1:] + energy[:-1]).argmin()) + 1) * step


class PausePlanner(_RecordingPlanner):
    """Windows hold speech, and end in pauses. Sound between them gets windows of its own.

    A pause of `ending_gap` chunks ends a window.
    """

    independent = True

    def __init__(
        self,
        audio: AudioBuffer,
        clips: Sequence[tuple[int, int]],
        position: int,
        detect_speech: DetectSpeech,
        ending_gap: int = LONG_GAP,
    ) -> None:
        super().__init__(audio, clips, position)
        self._detect_speech = detect_speech
        self._ending_gap = ending_gap
        self._known, self._first_known, self._ended = NOTHING, 0, False

    def next_window(self) -> Window | None:
        while (end := self._enter_clip()) is not None:
            first, last = self._position // CHUNK, math.ceil(end / CHUNK)
            ahead = self._speech(first, min(first + WINDOW_CHUNKS + 1, last))
            if not len(ahead):
                break
            gap = _leading_gap(ahead)
            start, length = self._position, gap or _window_length(ahead, self._ending_gap)
            self._position = (first + length) * CHUNK
            samples = self._audio.read(start, min(self._position, end))
            window = Window(start, samples, ahead[:length])
            if not gap:
                return window
            # A short wait before speech holds a breath or a key's click, and is not worth a window.
            if (gap >= _SOME_SOUND or gap == len(ahead)) and (heard := _worth_hearing(window)):
                self._position = self.position_after(heard, heard.duration)
                return heard
        return None

    def _speech(self, first: int, last: int) -> Floats:
        """Probabilities for a range of chunks, fewer at the end. Earlier audio is forgotten."""
        while True:
            known = self._first_known + len(self._known)
            stale = min(first, known) - self._first_known
            self._known, self._first_known = self._known[stale:], self._first_known + stale
            self._audio.release(self._first_known * CHUNK)
            if known >= last or self._ended:
                return self._known[: last - first]
            samples = self._audio.read(known * CHUNK, known * CHUNK + _SCAN_SAMPLES)
            self._ended = len(samples) < _SCAN_SAMPLES
            found = self._detect_speech(np.pad(samples, (0, -len(samples) % CHUNK)))
            self._known = np.concatenate([self._known, found])


def _worth_hearing(gap: Window) -> Window | None:
    """The part of a stretch without detected speech that may hold words all the same."""
    is_sound, is_hint = gap.levels > SOUND, gap.speech[: len(gap.levels)] > HINT
    if is_sound.sum() >= _SOME_SOUND:
        return gap
    if is_sound.sum() < _ONE_WORD and not is_hint.any():
        return None
    heard = np.flatnonzero(is_sound | is_hint).tolist()
    return gap.part(max(0, heard[0] - MARGIN) * CHUNK_SECONDS, (heard[-1] + MARGIN) * CHUNK_SECONDS)


def _leading_gap(speech: Floats) -> int:
    """How many chunks come before the margin of the first speech."""
    spoken = np.flatnonzero(speech > SPEECH)
    if len(spoken):
        return max(0, int(spoken[0]) - MARGIN)
    is_last = len(speech) <= WINDOW_CHUNKS
    return len(speech) if is_last else len(speech) - MARGIN


def _window_length(speech: Floats, ending_gap: int) -> int:
    """How many chunks to take, of probabilities that begin with speech."""
    for begin, end in runs(speech <= SPEECH):
        if begin > 0 and end - begin >= ending_gap:
            return begin + min(2 * MARGIN, (end - begin) // 2)
    if len(speech) <= WINDOW_CHUNKS:
        return len(speech)
    return best_cut(speech[:WINDOW_CHUNKS], earliest=_FULL_ENOUGH)


def sentence_edges(window: Window) -> list[float]:
    """The seconds at which a window begins, pauses between stretches of speech, and ends."""
    is_speech, cuts = window.speech > SPEECH, [0]
    for begin, end in runs(window.speech < PAUSE):
        sides = is_speech[cuts[-1] : begin].sum(), is_speech[end:].sum()
        if end - begin >= _BREATH and min(sides) >= _SOME_SOUND:
            cuts.append((begin + end) // 2)
    return [*(cut * CHUNK_SECONDS for cut in cuts), window.duration]


def middle_pause(window: Window, start: float, end: float) -> float:
    """The second in the middle half of that stretch that is least like speech."""
    first, last = chunks((3 * start + end) / 4), chunks((start + 3 * end) / 4)
    return (first + int(window.speech[first:last].argmin())) * CHUNK_SECONDS


def best_cut(speech: Floats, earliest: int) -> int:
    """The chunk before which a cut is least likely to harm a word."""
    pauses = [(begin, end) for begin, end in runs(speech < PAUSE) if end > earliest]
    if not pauses:
        return earliest + int(speech[earliest:].argmin())
    begin, end = max(pauses, key=_merit)
    return max((begin + end) // 2, end - MARGIN)


def _merit(pause: tuple[int, int]) -> float:
    """Long pauses are best. Among equals a late one wins, as full windows cost least."""
    begin, end = pause
    return min(end - begin, _GOOD_PAUSE) + end / 100
