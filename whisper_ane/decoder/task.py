"""One window's way through a decoding: its search, its guess at what follows, and its end."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from whisper_ane.common.errors import OptionError
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.decoder.loops import loop_length
from whisper_ane.decoder.search import Search

_LOOP_CHECK_STEPS = 4


@dataclass(frozen=True)
class Request:
    window: EncodedWindow
    language: str
    prompt: Sequence[int] = ()
    prefix: Sequence[int] = ()
    start: int = 0  # in samples; it seeds sampling
    draft: Sequence[int] = ()  # a guess at the answer, checked in the prompt's pass
    speech_until: float = 0.0  # seconds; the text may not end at an earlier timestamp
    most_tokens: int | None = None  # if fewer will do than the options allow


@dataclass
class DecodingTask:
    """A greedy search sends a draft of its next tokens through each pass.

    It keeps as much of the draft as it would have chosen, so a draft saves passes and never
    changes the result.
    """

    request: Request
    search: Search
    initial_tokens: list[int]  # prompt, start tokens and prefix
    limit: int  # tokens
    timestamps: range
    is_greedy: bool
    stop_loops: bool

    def __post_init__(self) -> None:
        self._propose(self.request.draft)

    @property
    def slots(self) -> int:
        """The most that it takes of a cache. A refused draft's slots are not used again."""
        return (
            len(self.initial_tokens)
            + len(self.draft)
            + self.limit * (self.search.width + self.is_greedy)
        )

    def contexts(self) -> list[tuple[int, ...]]:
        """The texts that need a next token: each live row, then with ever more of the draft."""
        rows = [row.tokens for row in self.search.live]
        return rows + [rows[0] + self.draft[: n + 1] for n in range(len(self.draft))]

    def advance(self, tokens: Sequence[list[int]], logprobs: Sequence[list[float]]) -> list[int]:
        """Takes the choices for `contexts`, and returns the row that each live one came from."""
        rows = len(self.search.live)
        parents = self._step(tokens[:rows], logprobs[:rows])
        for index, guess in enumerate(self.draft, 1):
            if not parents or self.search.live[0].tokens[-1] != guess:
                break
            parents = self._step([tokens[index]], [logprobs[index]])
        if parents:
            self._propose(self._repeated_timestamp())
        return parents

    def _step(self, tokens: Sequence[list[int]], logprobs: Sequence[list[float]]) -> list[int]:
        if not all(math.isfinite(row[0]) for row in logprobs):
            raise OptionError(
                "No token can come next. Suppress fewer tokens, or check the model with "
                "`whisper-ane models verify`."
            )
        search = self.search
        parents = search.advance(tokens, logprobs)
        if parents and len(search.live[0].tokens) >= self.limit:
            search.stop("length")
        elif parents and self.stop_loops and self._is_looping():
            search.stop("loop")
        return parents if search.live else []

    def _repeated_timestamp(self) -> Sequence[int]:
        """A segment nearly always opens at the timestamp that closed the one before."""
        tokens, times = self.search.live[0].tokens, self.timestamps
        has_closed = len(tokens) > 1 and tokens[-1] in times and tokens[-2] not in times
        return tokens[-1:] if has_closed else ()

    def _propose(self, draft: Sequence[int]) -> None:
        room = self.limit - 1 - len(self.search.live[0].tokens)
        self.draft = tuple(draft[:room]) if self.is_greedy else ()

    def _is_looping(self) -> bool:
        live, times = self.search.live, self.timestamps
        if len(live[0].tokens) % _LOOP_CHECK_STEPS:
            return False
        return all(loop_length([t for t in row.tokens if t not in times]) for row in live)
