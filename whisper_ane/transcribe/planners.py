"""Cutting a recording into windows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from whisper_ane.audio import SAMPLE_RATE, WINDOW_SAMPLES
from whisper_ane.audio.buffer import AudioBuffer
from whisper_ane.audio.convert import NOTHING
from whisper_ane.audio.mel import HOP
from whisper_ane.audio.silero import CHUNK
from whisper_ane.audio.vad import SpeechDetector
from whisper_ane.common.control import Control
from whisper_ane.kernels.operands import Array, Floats


def chunks(seconds: float) -> int:
    return round(seconds * SAMPLE_RATE / CHUNK)


CERTAIN, SPEECH, QUIET = 0.9, 0.5, 0.35  # probabilities of speech; below QUIET is a pause
MARGIN = chunks(0.5)  # kept on both sides of speech
_LONG_GAP = chunks(3)  # ends a window: the decoder invents text over long gaps
_GOOD_PAUSE = chunks(0.6)
_WINDOW = WINDOW_SAMPLES // CHUNK
_SCAN = 16 * SAMPLE_RATE
_UNHEARD_SPEECH = 0.8  # seconds after the last timestamp; less may be its imprecision
_SHORTEST_ADVANCE = 0.5


@dataclass(frozen=True, eq=False)
class Window:
    start: int  # samples into the recording
    samples: Floats
    speech: Floats | None = None  # a probability per chunk, if speech detection cut it

    @property
    def offset(self) -> float:
        return self.start / SAMPLE_RATE

    @property
    def duration(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    @property
    def stop(self) -> int:
        return self.start + len(self.samples)

    def speech_span(self) -> tuple[float, float]:
        """Seconds into the window between which its text lies."""
        heard = np.flatnonzero(self.speech > QUIET) if self.speech is not None else NOTHING
        return ((int(heard[0]) + 0.5) * CHUNK / SAMPLE_RATE if len(heard) else 0.0), self.duration

    def speech_until(self) -> float:
        """Text that ends before this time has left out what is surely speech."""
        certain = np.flatnonzero(self.speech > CERTAIN) if self.speech is not None else NOTHING
        count = chunks(_UNHEARD_SPEECH)
        return int(certain[-count]) * CHUNK / SAMPLE_RATE if len(certain) >= count else 0.0

    def speech_seconds(self, after: float = 0.0) -> float:
        assert self.speech is not None
        return int((self.speech[chunks(after) :] > SPEECH).sum()) * CHUNK / SAMPLE_RATE


def runs(mask: Array) -> list[tuple[int, int]]:
    """The begin and end of each stretch of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


class Planner(ABC):
    independent: bool  # whether a window can be planned before the last one is decoded

    def __init__(self, tape: AudioBuffer, clips: Sequence[tuple[int, int]], position: int) -> None:
        self._tape, self._clips, self._position = tape, list(clips), position

    @abstractmethod
    def next_window(self) -> Window | None: ...

    @abstractmethod
    def settle(self, window: Window, heard: float | None) -> tuple[int, Window | None]:
        """Takes how many seconds of a window the text covers (None for all of it).

        Returns where the next planned window may start, and any part to decode before that.
        """

    def _enter_clip(self) -> int | None:
        """Moves into the first clip that is not over, and returns its end."""
        for begin, end in self._clips:
            if max(begin, self._position) < end:
                self._position = max(begin, self._position)
                return end
        return None


class SequentialPlanner(Planner):
    """Each window starts at the last timestamp of the one before, as in openai-whisper."""

    independent = False
    has_timestamps = True

    def next_window(self) -> Window | None:
        while (end := self._enter_clip()) is not None:
            start = self._position
            self._tape.release(start)
            samples = self._tape.read(start, min(start + WINDOW_SAMPLES + 1, end))
            if len(samples) > WINDOW_SAMPLES:
                samples = samples[: WINDOW_SAMPLES if self.has_timestamps else _quietest(samples)]
            if len(samples) < HOP and start + len(samples) < end:
                break
            if len(samples) >= HOP and samples.any():
                return Window(start, samples)
            self._position += len(samples)
        return None

    def settle(self, window: Window, heard: float | None) -> tuple[int, Window | None]:
        partly = heard is not None and _SHORTEST_ADVANCE <= heard < window.duration
        self._position = (
            window.start + round(heard * 100) * HOP if heard and partly else window.stop
        )
        return self._position, None


def _quietest(samples: Floats) -> int:
    """A place in a full window's last seconds that is unlikely to be inside a word."""
    first, step = WINDOW_SAMPLES - 6 * SAMPLE_RATE, SAMPLE_RATE // 10
    energy = np.square(samples[first:WINDOW_SAMPLES]).reshape(-1, step).sum(1)
    return first + (int((energy[1:] + energy[:-1]).argmin()) + 1) * step


class PausePlanner(Planner):
    """Windows hold only speech, and end in pauses."""

    independent = True

    def __init__(
        self,
        tape: AudioBuffer,
        clips: Sequence[tuple[int, int]],
        position: int,
        detector: SpeechDetector,
        control: Control,
    ) -> None:
        super().__init__(tape, clips, position)
        self._detector, self._control = detector, control
        self._known, self._first_known, self._ended = NOTHING, 0, False

    def next_window(self) -> Window | None:
        while (end := self._enter_clip()) is not None:
            first, last = self._position // CHUNK, -(-end // CHUNK)
            ahead = self._speech(first, min(first + _WINDOW + 1, last))
            if not len(ahead):
                break
            spoken = np.flatnonzero(ahead > SPEECH)
            skip = int(spoken[0]) - MARGIN if len(spoken) else len(ahead) - MARGIN
            if not len(spoken) and len(ahead) <= _WINDOW:
                skip = len(ahead)
            if skip > 0:
                self._position = (first + skip) * CHUNK
                continue
            start, length = self._position, _cut(ahead)
            self._position = (first + length) * CHUNK
            return Window(start, self._tape.read(start, min(self._position, end)), ahead[:length])
        return None

    def settle(self, window: Window, heard: float | None) -> tuple[int, Window | None]:
        assert window.speech is not None
        position = math.ceil(window.stop / CHUNK) * CHUNK
        if (
            heard is None
            or heard < _SHORTEST_ADVANCE
            or window.speech_seconds(heard) < _UNHEARD_SPEECH
        ):
            return position, None
        skip = chunks(heard)
        rest = Window(
            window.start + skip * CHUNK, window.samples[skip * CHUNK :], window.speech[skip:]
        )
        return position, rest

    def _speech(self, first: int, last: int) -> Floats:
        """Probabilities for a range of chunks, fewer at the end. Earlier audio is forgotten."""
        while True:
            known = self._first_known + len(self._known)
            stale = min(first, known) - self._first_known
            self._known, self._first_known = self._known[stale:], self._first_known + stale
            self._tape.release(self._first_known * CHUNK)
            if known >= last or self._ended:
                return self._known[: last - first]
            samples = self._tape.read(known * CHUNK, known * CHUNK + _SCAN)
            self._ended = len(samples) < _SCAN
            with self._control.timings.measure("speech_detection"):
                found = self._detector(np.pad(samples, (0, -len(samples) % CHUNK)))
            self._known = np.concatenate([self._known, found])


def _cut(speech: Floats) -> int:
    """How many chunks to take, of probabilities that begin with speech."""
    is_last = len(speech) <= _WINDOW
    for begin, end in runs(speech <= SPEECH):
        if begin > 0 and end - begin >= _LONG_GAP:
            return begin + 2 * MARGIN
    if is_last:
        return len(speech)
    half = _WINDOW // 2
    pauses = [(begin, end) for begin, end in runs(speech[:_WINDOW] < QUIET) if end > half]
    if not pauses:
        return half + int(speech[half:_WINDOW].argmin())
    begin, end = max(pauses, key=lambda run: min(run[1] - run[0], _GOOD_PAUSE) + run[1] / 100)
    return max((begin + end) // 2, end - MARGIN)
