"""What a track has produced, and what it needs in order to go on. Journals store both."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from whisper_ane.transcribe.results import Segment, Skipped


@dataclass
class State:
    position: int = 0  # samples
    language: str | None = None  # None until it is settled
    history: list[int] | None = None  # the next window's previous text; None until there is text
    last_speech: float = 0.0
    compute_units: list[str] = field(default_factory=list)
    # Until the language is settled: each candidate's score, and the seconds of speech behind them.
    language_scores: dict[str, float] = field(default_factory=dict)
    language_seconds: float = 0.0
    languages_heard: list[str] = field(default_factory=list)  # beyond doubt, with `multilingual`
    opening: list[int] = field(default_factory=list)  # the first text, as an example of its style
    opening_language: str | None = None
    ignores_style: bool = False  # a prompt brought no punctuation, as with some fine-tunes

    @property
    def likeliest_language(self) -> str | None:
        scores = self.language_scores
        return self.language or max(scores, key=scores.__getitem__, default=None)


class Step(NamedTuple):
    """What one planned window gave, and the state to resume from after it."""

    segments: list[Segment]
    state: State
    skipped: Sequence[Skipped] = ()
    language: str | None = None  # of the segments
