"""What the policy is told about a window, and what it can answer."""

from dataclasses import dataclass

from whisper_ane.decoder.options import DecodingResult
from whisper_ane.kernels.operands import Floats
from whisper_ane.transcribe.window import Cut

Span = tuple[float, float]  # seconds into a window
SegmentSpan = tuple[float, float, int]  # the same, and how many tokens of text lie between


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known about a window before it is decoded."""

    cut: Cut
    duration: float
    speech: Floats  # a probability per chunk; empty when the cut is FIXED
    levels: Floats  # dB per chunk
    holds_style: bool = False  # whether there is a style to hold its text to
    script: str | None = None  # the recording's, if its language has several


@dataclass(frozen=True)
class Method:
    """How to make an attempt."""

    temperature: float
    stop_loops: bool = True
    full_window: bool = False  # encode all 30 s, even if most of that is padding
    fallbacks: int = 0  # how many of the temperatures have failed
    show_style: bool = False  # prompt with text that has capitals and punctuation
    show_hotwords: tuple[str, ...] = ()  # prompt with these


@dataclass(frozen=True)
class Attempt:
    method: Method
    result: DecodingResult
    is_short: bool = False  # whether the encoder gave a short window


@dataclass(frozen=True)
class TentativeWord:
    """A word or a mark of live text that may still change."""

    text: str
    probability: float
    is_agreed: bool  # whether the window before gave the same text, up to and with it


@dataclass(frozen=True)
class Accept:
    attempt: Attempt
    why: str

    def __str__(self) -> str:
        return f"accept: {self.why}"


@dataclass(frozen=True)
class Retry:
    """Make an attempt, which may be the first."""

    method: Method
    why: str

    def __str__(self) -> str:
        return f"decode at temperature {self.method.temperature:g}: {self.why}"


@dataclass(frozen=True)
class Split:
    """Give each part a window of its own. Any text before the first part stands."""

    parts: list[Span]
    why: str

    def __str__(self) -> str:
        parts = ", ".join(f"+{start:.2f} to +{end:.2f} s" for start, end in self.parts)
        return f"split off {parts}: {self.why}"


@dataclass(frozen=True)
class Skip:
    reason: str  # a key of the policy's CURES
    why: str
    start: float = 0.0  # seconds into the window; the text before that stands

    def __str__(self) -> str:
        return f"skip as {self.reason}: {self.why}"


Verdict = Accept | Retry | Split | Skip
