"""What the policy is told about a window, and what it can answer."""

from collections.abc import Sequence
from dataclasses import dataclass

from whisper_ane.decoder.options import DecodingResult
from whisper_ane.kernels.operands import Floats

Span = tuple[float, float]  # seconds into a window
SegmentSpan = tuple[float, float, int]  # the same, and how many tokens of text lie between


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known about a window before it is decoded."""

    duration: float
    speech: Floats  # a probability per chunk; empty without speech detection
    levels: Floats  # dB per chunk
    ends_in_pause: bool = True
    is_final: bool = True
    is_part: bool = False  # it was split from a longer window
    is_gap: bool = False  # and lies between the words of that one
    replies: Sequence[Span] = ()  # short turns between those of other speakers
    has_committed_text: bool = False  # its first words are known, and cannot be taken back
    unseen_text: str = ""  # the text before it, unless every attempt is prompted with that
    holds_style: bool = False  # whether there is a style to hold its text to
    writing_system: str | None = None  # the recording's, if its language has several

    @property
    def has_vad(self) -> bool:
        return len(self.speech) > 0


@dataclass(frozen=True)
class Settings:
    """How to make an attempt."""

    temperature: float
    stop_loops: bool = True
    is_exact: bool = False  # encode all 30 s and every frame, whatever the options allow
    is_probe: bool = False  # listen for a gap's first words in the window around it
    fallbacks: int = 0  # how many of the temperatures have failed
    show_previous: bool = False  # prompt with the end of the text before
    show_style: bool = False  # prompt with text that has capitals and punctuation


@dataclass(frozen=True)
class Attempt:
    settings: Settings
    result: DecodingResult
    is_exact: bool = True  # else the encoder gave a short window, or merged frames


@dataclass(frozen=True)
class Coverage:
    """Where in its window an accepted text lies."""

    spans: Sequence[SegmentSpan]
    end: float | None  # the second up to which the window was heard; None if all, or unknown
    logprob: float
    follows_prefix: bool = False  # the prefix's words were spoken too, but have no span


@dataclass(frozen=True)
class Accept:
    attempt: Attempt
    why: str

    def __str__(self) -> str:
        return f"accept: {self.why}"


@dataclass(frozen=True)
class Decode:
    """Make an attempt."""

    settings: Settings
    why: str

    def __str__(self) -> str:
        return f"decode at temperature {self.settings.temperature:g}: {self.why}"


@dataclass(frozen=True)
class Split:
    """Give each part a window of its own. Any text outside them stands."""

    parts: list[Span]
    why: str
    are_gaps: bool = False  # they lie between the words of clear speech

    def __str__(self) -> str:
        parts = ", ".join(f"+{start:.2f} to +{end:.2f} s" for start, end in self.parts)
        return f"split off {parts}: {self.why}"


@dataclass(frozen=True)
class Skip:
    reason: str | None  # a key of the policy's CURES; None if nothing was lost
    why: str
    start: float = 0.0  # seconds into the window; the text before that stands

    def __str__(self) -> str:
        return f"skip as {self.reason}: {self.why}" if self.reason else f"skip: {self.why}"


Verdict = Accept | Decode | Split | Skip
