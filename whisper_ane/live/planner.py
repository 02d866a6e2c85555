"""Cutting live audio into windows: an utterance's window grows until its pause."""

import numpy as np

from whisper_ane.audio.convert import NOTHING
from whisper_ane.audio.silero import CHUNK
from whisper_ane.audio.vad import PAUSE, SPEECH, chunks
from whisper_ane.kernels.operands import Floats
from whisper_ane.transcribe.planners import MARGIN, WINDOW_CHUNKS, DetectSpeech, Planner
from whisper_ane.transcribe.window import Cut, EarlierText, Window

# The longer an utterance gets, the shorter the pause that ends it: (length, pause) in seconds.
_SHORTER_PAUSES = ((12, 0.35), (24, 0.1))
_GROWTH = chunks(0.5)  # between two windows of one utterance


class LivePlanner(Planner):
    independent = False

    def __init__(self, detect_speech: DetectSpeech, pause: float) -> None:
        self.earlier = EarlierText()  # the caller keeps it up to date
        self.may_grow = False  # whether there is time for a window of an unfinished utterance
        self.latest: Window | None = None
        self._detect_speech = detect_speech
        self._ending_pauses = [
            (chunks(length), chunks(seconds)) for length, seconds in ((0, pause), *_SHORTER_PAUSES)
        ]
        self._start = 0  # of the samples that are held
        self._samples, self._speech = NOTHING, NOTHING
        self._seen = self._quiet = self._last_length = 0  # chunks
        self._is_speaking = self._has_ended = False

    def add(self, samples: Floats) -> None:
        self._samples = np.concatenate([self._samples, samples])
        self._speech = np.concatenate([self._speech, self._detect_speech(samples)])

    def end(self) -> None:
        """No more audio is coming, so the last utterance needs no pause."""
        self.add(np.zeros(-len(self._samples) % CHUNK, np.float32))
        self._has_ended = True

    def next_window(self) -> Window | None:
        """None until there is more audio."""
        if self._reaches_pause() or (self._has_ended and self._is_speaking):
            self.latest = self._window(Cut.PAUSE)
            # The pause's end stays, as the next utterance's margin.
            self._drop(self._seen - min(self._quiet // 2, MARGIN))
            self._is_speaking, self._last_length = False, self._seen
        elif self.may_grow and self._is_speaking and self._seen - self._last_length >= _GROWTH:
            self.latest = self._window(Cut.GROWING)
            self._last_length = self._seen
        else:
            return None
        return self.latest

    def _reaches_pause(self) -> bool:
        """Goes through the new chunks, and stops at the end of an utterance."""
        while self._seen < len(self._speech):
            probability = self._speech[self._seen]
            self._seen += 1
            self._is_speaking |= probability > SPEECH
            self._quiet = self._quiet + 1 if probability < PAUSE else 0
            if not self._is_speaking:
                self._drop(max(0, self._seen - MARGIN))
            elif self._seen >= WINDOW_CHUNKS or any(
                self._seen >= length and self._quiet >= pause
                for length, pause in self._ending_pauses
            ):
                return True
        return False

    def _window(self, cut: Cut) -> Window:
        samples, speech = self._samples[: self._seen * CHUNK], self._speech[: self._seen]
        return Window(self._start, samples, cut, speech, self.earlier)

    def _drop(self, count: int) -> None:
        self._start += count * CHUNK
        self._samples, self._speech = self._samples[count * CHUNK :], self._speech[count:]
        self._seen -= count
        self._last_length = min(self._last_length, self._seen)
