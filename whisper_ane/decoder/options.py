"""What can be asked of the decoder for one window, and what it answers."""

import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Final, Literal, TypedDict

from whisper_ane.bundle.languages import language_code
from whisper_ane.common.errors import Keyword, OptionError
from whisper_ane.common.options import Choice, Kind, Number, Numbers, Option, Switch, Text
from whisper_ane.common.options import require_number as require_number
from whisper_ane.decoder.cache import Trace
from whisper_ane.kernels.operands import MAX_CHOICES

AUTO: Final = "auto"
Phrase = str | Sequence[int]

FIRST_TIMESTAMP_LIMIT = 1.0  # seconds
MAX_HOTWORDS, MAX_HOTWORD_LENGTH = 10_000, 1_000


class Languages(Kind):
    """Gives a list of codes, which is empty for "auto"."""

    @property
    def wanted(self) -> str:
        return "a language's code or name, or a list of them"

    def convert(self, value: Any) -> list[str]:
        if isinstance(value, str):
            value = [] if value.lower() == "auto" else value.split(",")
        if not isinstance(value, list | tuple | set):
            raise TypeError
        return list(dict.fromkeys(map(language_code, value)))


class BeamSize(Number):
    def convert(self, value: Any) -> Any:
        return AUTO if str(value).lower() == AUTO else super().convert(value)


class Phrases(Kind):
    """Gives a list of phrases. Text is cut at commas and line ends."""

    @property
    def wanted(self) -> str:
        return f"up to {MAX_HOTWORDS:,} phrases of up to {MAX_HOTWORD_LENGTH:,} characters"

    def convert(self, value: Any) -> list[str]:
        if isinstance(value, str):
            value = re.split("[,，、]", value)
        if not isinstance(value, list | tuple | set):
            raise TypeError
        lines = (line for item in value for line in str.splitlines(item))
        phrases = list(dict.fromkeys(" ".join(line.split()) for line in lines if line.strip()))
        if len(phrases) > MAX_HOTWORDS or any(len(p) > MAX_HOTWORD_LENGTH for p in phrases):
            raise ValueError
        return phrases


class TextOrTokens(Text):
    @property
    def wanted(self) -> str:
        return f"{super().wanted}, or tokens of this model's vocabulary"

    def convert(self, value: Any) -> Phrase:
        if isinstance(value, str):
            return super().convert(value)
        if isinstance(value, bytes | Mapping):
            raise TypeError
        return [Number(0, whole=True).convert(token) for token in value]  # type: ignore[misc]


class SearchOptions(TypedDict, total=False):
    """The options that `decode` and `transcribe` share, with openai-whisper's meanings."""

    language: Annotated[
        str | Sequence[str] | None,
        Option(None, Languages(), "a code or a name; several limit detection to those"),
    ]
    task: Annotated[
        str | None,
        Option(None, Choice(("transcribe", "translate")), "translate gives English text"),
    ]
    beam_size: Annotated[
        int | Literal["auto"] | None,
        Option(
            AUTO,
            BeamSize(1, MAX_CHOICES - 1, whole=True),
            "1 is greedy; auto widens at close calls",
        ),
    ]
    patience: Annotated[
        float | None,
        Option(None, Number(0.1, 100), "finished candidates to wait for, per beam"),
    ]
    length_penalty: Annotated[
        float | None,
        Option(None, Number(0, 1), "0 to 1; without it, a set beam divides scores by length"),
    ]
    best_of: Annotated[
        int | None,
        Option(None, Number(1, MAX_CHOICES - 1, whole=True), "samples drawn above temperature 0"),
    ]
    seed: Annotated[
        int,
        Option(0, Number(whole=True), "sampling depends only on this and the window's start"),
    ]
    sample_len: Annotated[
        int | None,
        Option(None, Number(1, whole=True), "the most tokens that one window may give"),
    ]
    prefix: Annotated[
        Phrase | None,
        Option(None, TextOrTokens(), "text that the transcript is known to begin with"),
    ]
    hotwords: Annotated[
        str | Sequence[str] | None,
        Option(None, Phrases(), "names and terms to favour: a list, or text with commas"),
    ]
    suppress_tokens: Annotated[
        str | Sequence[int] | None,
        Option("-1", Numbers(Number(-1, whole=True)), "tokens never to give; -1 is caption marks"),
    ]
    suppress_blank: Annotated[
        bool,
        Option(True, Switch(), "do not let a window's text be blank"),
    ]
    without_timestamps: Annotated[
        bool | None,
        Option(None, Switch(), "on, a window is one segment; off, timestamp tokens cut segments"),
    ]
    max_initial_timestamp: Annotated[
        float | None,
        Option(
            FIRST_TIMESTAMP_LIMIT,
            Number(0, 30),
            "the latest second at which a window's text may start",
        ),
    ]


class DecodingOptions(SearchOptions, total=False):
    temperature: Annotated[
        float,
        Option(0.0, Number(0, 100), "0 searches, and more samples"),
    ]
    prompt: Annotated[
        Phrase | None,
        Option(None, TextOrTokens(), "text that seems to come before the audio"),
    ]


def check_search_options(options: SearchOptions) -> None:
    """What no single option can tell."""
    if options["patience"] is not None and options["beam_size"] in (None, AUTO):
        raise OptionError(
            "%s only applies to a beam search. Give %s too.",
            Keyword("patience"),
            Keyword("beam_size"),
        )


@dataclass(frozen=True)
class DecodingResult:
    tokens: list[int]
    text: str
    language: str
    avg_logprob: float
    no_speech_prob: float
    temperature: float
    ending: str  # "end", "length" at the token limit, or "loop" when stopped for repeating
    token_logprobs: list[float] = field(default_factory=list, repr=False)
    trace: Trace | None = field(default=None, repr=False, compare=False)

    @property
    def compression_ratio(self) -> float:
        raw = self.text.encode()
        return len(raw) / len(zlib.compress(raw))
