"""What can be asked of the decoder for one window, and what it answers."""

import math
import numbers
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Any, Self

from whisper_ane.bundle.languages import language_code
from whisper_ane.common.errors import OptionError, require_choice
from whisper_ane.kernels.operands import MAX_CHOICES

Phrase = str | Sequence[int]


def require_number(
    name: str, value: object, low: float, high: float = math.inf, whole: bool = False
) -> None:
    """None passes: it means that the option is off."""
    kind = numbers.Integral if whole else numbers.Real
    if value is None or (isinstance(value, kind) and low <= float(value) <= high):
        return
    span = "" if low == -math.inf else f" from {low:g}" + f" to {high:g}" * (high != math.inf)
    raise OptionError(f"{name} cannot be {value!r}. Give a {'whole ' * whole}number{span}.")


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """The options that `decode` and `transcribe` share, with openai-whisper's meanings."""

    language: str | Sequence[str] | None = None  # several limit detection to those
    task: str | None = None  # by default the model's own, normally "transcribe"
    beam_size: int | None = None
    patience: float | None = None
    length_penalty: float | None = None
    best_of: int | None = None
    seed: int = 0
    sample_len: int | None = None
    prefix: Phrase | None = None
    hotwords: str | Sequence[str] | None = None
    suppress_tokens: str | Sequence[int] | None = "-1"
    suppress_blank: bool = True
    without_timestamps: bool = False
    max_initial_timestamp: float | None = 1.0

    def __post_init__(self) -> None:
        if self.task is not None:
            require_choice("task", self.task, ("transcribe", "translate"))
        require_number("beam_size", self.beam_size, 1, MAX_CHOICES - 1, whole=True)
        require_number("best_of", self.best_of, 1, MAX_CHOICES - 1, whole=True)
        require_number("patience", self.patience, 0.1, 100)
        require_number("length_penalty", self.length_penalty, 0, 1)
        require_number("seed", self.seed, -math.inf, whole=True)
        require_number("sample_len", self.sample_len, 1, whole=True)
        require_number("max_initial_timestamp", self.max_initial_timestamp, 0, 30)
        if self.patience is not None and self.beam_size is None:
            raise OptionError("patience only applies to a beam search. Give beam_size too.")
        self.languages(), self.suppressed(), self.phrases()

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> Self:
        known = [option.name for option in fields(cls)]
        for name in keywords:
            if name not in known:
                guess = get_close_matches(name, known, 1) or known
                raise OptionError(f"There is no option {name!r} here. Use {', '.join(guess)}.")
        return cls(**keywords)

    def languages(self) -> list[str]:
        given = self.language
        if given is None or given == "auto":
            return []
        names = given if isinstance(given, list | tuple) else str(given).split(",")
        return list(dict.fromkeys(map(language_code, names)))

    def suppressed(self) -> list[int]:
        given = self.suppress_tokens
        try:
            items = given.replace(",", " ").split() if isinstance(given, str) else given or ()
            return [int(item) for item in items]
        except (TypeError, ValueError):
            raise OptionError(
                f"suppress_tokens cannot be {given!r}. Give token numbers; -1 means the usual ones."
            ) from None

    def phrases(self) -> list[str]:
        given = self.hotwords or []
        items = given.split(",") if isinstance(given, str) else given
        if not isinstance(items, list | tuple | set) or not all(isinstance(i, str) for i in items):
            raise OptionError(f"hotwords cannot be {given!r}. Give a list of phrases.")
        return list(dict.fromkeys(item.strip() for item in items if item.strip()))


@dataclass(frozen=True, kw_only=True)
class DecodingOptions(SearchOptions):
    temperature: float = 0.0
    prompt: Phrase | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("temperature", self.temperature or 0, 0, 100)


@dataclass(frozen=True)
class DecodingResult:
    tokens: list[int]
    text: str
    language: str
    avg_logprob: float
    no_speech_prob: float
    temperature: float
    ending: str  # "end", "length" at the token limit, or "loop" when stopped for repeating

    @property
    def compression_ratio(self) -> float:
        raw = self.text.encode()
        return len(raw) / len(zlib.compress(raw))
