"""A stretch of audio that the model hears at once."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.conditioning import sound_levels
from whisper_ane.audio.convert import NOTHING
from whisper_ane.audio.silero import CHUNK
from whisper_ane.audio.vad import CHUNK_SECONDS, PAUSE, SOUND, SPEECH, chunks, seconds_of
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.kernels.operands import Floats

HINT = 0.2  # speech detection gives this to a faint word, but not to a quiet room


@dataclass(frozen=True)
class Earlier:
    """What shorter windows of the same live utterance gave."""

    committed: tuple[int, ...] = ()
    tentative: tuple[int, ...] = ()
    language: str | None = None  # of the committed tokens
    encoded: EncodedWindow | None = None  # the latest of those windows


@dataclass(frozen=True, eq=False)
class Window:
    start: int  # samples into the recording
    samples: Floats
    speech: Floats = field(default_factory=lambda: NOTHING)  # a probability per chunk, if detected
    ends_in_pause: bool = True  # else its last sentence may be cut off
    is_exact: bool = False  # to be encoded just as openai-whisper would
    is_final: bool = True  # else the same speech will come again, in a longer window
    earlier: Earlier = Earlier()
    language: str | None = None  # once it is known
    is_part: bool = False  # it was split from a longer window
    is_gap: bool = False  # and lies between the words of that one

    @property
    def offset(self) -> float:
        return self.start / SAMPLE_RATE

    @property
    def duration(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    @property
    def stop(self) -> int:
        return self.start + len(self.samples)

    @property
    def speech_seconds(self) -> float:
        return seconds_of(self.speech > SPEECH)

    @cached_property
    def levels(self) -> Floats:
        """In dB, for each chunk."""
        return sound_levels(self.samples)

    @property
    def speech_start(self) -> float:
        """Seconds into the window before which no text can lie."""
        heard = np.flatnonzero(self.speech > PAUSE)
        return (int(heard[0]) + 0.5) * CHUNK_SECONDS if self.speech_seconds else 0.0

    def sound_after(self, start: float) -> tuple[float, float] | None:
        """From the first sound or speech after that second to the last. None for silence."""
        first = chunks(start)
        loud, spoken = self.levels[first:] > SOUND, self.speech[first:] > HINT
        heard = first + np.concatenate([np.flatnonzero(loud), np.flatnonzero(spoken)])
        if not len(heard):
            return None
        begin, end = int(heard.min()) * CHUNK_SECONDS, int(heard.max() + 1) * CHUNK_SECONDS
        return max(start, begin), min(end, self.duration)

    def part(self, start: float, end: float, is_gap: bool = False) -> "Window":
        """The window between those seconds of this one."""
        first = chunks(start)
        last = chunks(end) if end < self.duration else len(self.speech)
        samples = self.samples[first * CHUNK : last * CHUNK]
        begin, speech = self.start + first * CHUNK, self.speech[first:last]
        earlier = Earlier(language=self.earlier.language)
        return replace(
            self,
            start=begin,
            samples=samples,
            speech=speech,
            earlier=earlier,
            is_part=True,
            is_gap=is_gap,
        )

    def __str__(self) -> str:
        return f"{self.offset:.2f}-{self.offset + self.duration:.2f} s"
