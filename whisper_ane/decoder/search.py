"""Ways to choose among the next tokens of one window's rows."""

import math
import random
from abc import ABC, abstractmethod
from collections.abc import Sequence, Set
from typing import NamedTuple

from whisper_ane.decoder.options import AUTO, SearchOptions
from whisper_ane.decoder.tokenizer import Tokenizer

MOST_ROWS = 3
CLOSE_CALL = 1.5  # nats. A row that falls further behind the best one hardly ever catches up.
MOST_LAG = 3  # tokens by which a row may be ahead of one that it rejoins
# In nats a token: without them the shorter row nearly always wins, and words are dropped.
TOKEN_BONUS, FINAL_BONUS = 0.5, 0.25
SHORT_TEXT = 20  # tokens that earn no final bonus. Short texts differ in spelling, not in words.
REJOINED_TOKENS = 2  # rows that end in the same tokens go on alike, so only the better one is kept


class Hypothesis(NamedTuple):
    tokens: tuple[int, ...] = ()
    logprob: float = 0.0
    ending: str = "length"
    token_logprobs: tuple[float, ...] = ()

    def extended(self, token: int, logprob: float) -> "Hypothesis":
        logprobs = (*self.token_logprobs, logprob)
        return Hypothesis((*self.tokens, token), self.logprob + logprob, self.ending, logprobs)

    def ended(self, logprob: float) -> "Hypothesis":
        return self._replace(logprob=self.logprob + logprob, ending="end")


class Search(ABC):
    width: int  # the most rows that it keeps
    choices: int  # tokens that it wants to see per row

    def __init__(self, options: SearchOptions, end: int) -> None:
        self._end, self._length_penalty = end, options["length_penalty"]
        self.live = [Hypothesis()]
        self.finished: list[Hypothesis] = []

    @abstractmethod
    def advance(self, tokens: Sequence[list[int]], logprobs: Sequence[list[float]]) -> list[int]:
        """Extends the live rows, and returns the row that each new one came from."""

    def draws(self) -> list[float]:
        return []

    def stop(self, ending: str) -> None:
        missing = max(0, self.width - len(self.finished))
        self.finished += [row._replace(ending=ending) for row in self.live[:missing]]
        self.live = []

    def best(self) -> Hypothesis:
        def score(row: Hypothesis) -> float:
            if self._length_penalty is None:
                return row.logprob / max(1, len(row.tokens))
            return row.logprob / ((5 + len(row.tokens)) / 6) ** self._length_penalty

        return max(self.finished, key=score)


class Sampling(Search):
    """Independent rows. Without a temperature that is one row, and greedy."""

    choices = 1

    def __init__(self, options: SearchOptions, end: int, seed: str | None) -> None:
        super().__init__(options, end)
        self.width = (options["best_of"] or 1) if seed else 1
        self.live *= self.width
        self._random = random.Random(seed) if seed else None

    def draws(self) -> list[float]:
        return [self._random.random() for _ in self.live] if self._random else []

    def advance(self, tokens: Sequence[list[int]], logprobs: Sequence[list[float]]) -> list[int]:
        rows, self.live, sources = self.live, [], []
        for source, row in enumerate(rows):
            token, logprob = tokens[source][0], logprobs[source][0]
            if token == self._end:
                self.finished.append(row.ended(logprob))
            else:
                self.live.append(row.extended(token, logprob))
                sources.append(source)
        return sources


class BeamSearch(Search):
    def __init__(self, options: SearchOptions, end: int, width: int) -> None:
        super().__init__(options, end)
        self.width, self.choices = width, width + 1  # one of them may be the end
        self._wanted = max(1, round(width * (options["patience"] or 1)))

    def advance(self, tokens: Sequence[list[int]], logprobs: Sequence[list[float]]) -> list[int]:
        rows, self.live, sources = self.live, [], []
        for _, source, token, logprob in _ranked(rows, tokens, logprobs):
            if token != self._end:
                self.live.append(rows[source].extended(token, logprob))
                sources.append(source)
            elif len(self.finished) < self._wanted:
                self.finished.append(rows[source].ended(logprob))
            if len(sources) == self.width:
                break
        if len(self.finished) < self._wanted:
            return sources
        self.stop("length")
        return []


class CloseCallSearch(Search):
    """A beam that widens only at close calls, and so costs little more than a greedy search."""

    def __init__(self, options: SearchOptions, end: int, stops: Set[int]) -> None:
        super().__init__(options, end)
        self.width = self.choices = MOST_ROWS
        self._stops = stops

    def advance(self, tokens: Sequence[list[int]], logprobs: Sequence[list[float]]) -> list[int]:
        rows, self.live = self.live, []
        sources: list[int] = []
        candidates = _ranked(rows, tokens, logprobs)
        for cost, source, token, logprob in candidates:
            if cost > candidates[0][0] + CLOSE_CALL or len(sources) == self.width:
                break
            if token == self._end:
                self.finished.append(rows[source].ended(logprob))
                continue
            row = rows[source].extended(token, logprob)
            leads = [_lead(row, other, self._stops) for other in self.live]
            if all(lead is None or lead > 0 for lead in leads):
                kept = [index for index, lead in enumerate(leads) if lead is None]
                self.live = [*(self.live[index] for index in kept), row]
                sources = [*(sources[index] for index in kept), source]
        if len(self.finished) < self.width:
            return sources
        self.live = []
        return []

    def best(self) -> Hypothesis:
        """Whisper's mean log-probability would prefer "1, 5, 2" to "152", for its easy commas."""
        if self._length_penalty is not None:
            return super().best()
        return max(
            self.finished,
            key=lambda row: row.logprob + FINAL_BONUS * max(0, len(row.tokens) - SHORT_TEXT),
        )


def _lead(row: Hypothesis, other: Hypothesis, stops: Set[int]) -> float | None:
    """How much better the first row is where the two rejoin. None while they are apart."""
    for lag in range(MOST_LAG + 1):
        for sign, behind, ahead in ((1, row, other), (-1, other, row)):
            end = len(ahead.tokens) - lag
            start = end - REJOINED_TOKENS
            is_same = start >= 0 and ahead.tokens[start:end] == behind.tokens[-REJOINED_TOKENS:]
            # Tokens from before the rows parted show only that one of them repeats itself.
            if is_same and ahead.tokens[: start + 1] != behind.tokens[: start + 1]:
                there = ahead.logprob - sum(ahead.token_logprobs[end:])
                bonus = _bonus(behind.tokens, stops) - _bonus(ahead.tokens[:end], stops)
                return sign * (behind.logprob + bonus - there)
    return None


def _bonus(tokens: Sequence[int], stops: Set[int]) -> float:
    """A sentence's end earns none, or it would win where the model prefers to go on."""
    return TOKEN_BONUS * sum(token not in stops for token in tokens)


def _ranked(
    rows: Sequence[Hypothesis], tokens: Sequence[list[int]], logprobs: Sequence[list[float]]
) -> list[tuple[float, int, int, float]]:
    """Each way to go on, as its total cost, its row, its token and that token's log-probability."""
    return sorted(
        (-row.logprob - logprob, source, token, logprob)
        for source, row in enumerate(rows)
        for token, logprob in zip(tokens[source], logprobs[source], strict=True)
        if logprob > -math.inf
    )


def new_search(
    options: SearchOptions,
    tokenizer: Tokenizer,
    temperature: float,
    window_start: int,
    widens: bool,
) -> Search:
    end = tokenizer.special.end
    if temperature > 0:
        return Sampling(options, end, f"{options['seed']} {window_start} {temperature}")
    beams = options["beam_size"]
    if beams == AUTO and widens:
        return CloseCallSearch(options, end, tokenizer.stops)
    if isinstance(beams, int) and beams > 1:
        return BeamSearch(options, end, beams)
    return Sampling(options, end, None)
