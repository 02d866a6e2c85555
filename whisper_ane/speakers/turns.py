"""Joining labelled pieces into turns."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from whisper_ane.speakers.pieces import Piece
from whisper_ane.speakers.segmentation import FRAME_SECONDS, seconds_at

LONGEST_PAUSE = 0.5  # seconds: a speaker who goes on after less is still in the same turn
SHORTEST_TURN = 0.1


class SpeakerTurn(NamedTuple):
    start: float
    end: float
    speaker: str


def join_turns(pieces: Sequence[Piece], labels: Sequence[int]) -> list[SpeakerTurn]:
    """Speakers are numbered in the order in which they first speak."""
    spans: list[list[int]] = []  # start, stop and label
    latest: dict[int, list[int]] = {}
    for piece, label in sorted(zip(pieces, labels, strict=True), key=lambda pair: pair[0].start):
        span = latest.get(label)
        if span and (piece.start - span[1]) * FRAME_SECONDS <= LONGEST_PAUSE:
            span[1] = max(span[1], piece.stop)
        else:
            latest[label] = [piece.start, piece.stop, label]
            spans.append(latest[label])

    turns = []
    numbers: dict[int, int] = {}
    for start, stop, label in spans:
        if (stop - start) * FRAME_SECONDS >= SHORTEST_TURN:
            number = numbers.setdefault(label, len(numbers))
            turns.append(SpeakerTurn(seconds_at(start), seconds_at(stop), f"SPEAKER_{number:02}"))
    return turns


class Timeline:
    """A recording's turns, searchable by time."""

    def __init__(self, turns: Iterable[tuple[float, float, str]]) -> None:
        self._turns = sorted(map(SpeakerTurn._make, turns))
        self._starts = [turn.start for turn in self._turns]
        self._latest_ends = list(accumulate((turn.end for turn in self._turns), max))
        self.speakers = list(dict.fromkeys(turn.speaker for turn in self._turns))

    def seconds_during(self, start: float, end: float) -> dict[str, float]:
        """How long each speaks in that time."""
        first, stop = bisect_right(self._latest_ends, start), bisect_left(self._starts, end)
        seconds: dict[str, float] = defaultdict(float)
        for turn in self._turns[first:stop]:
            if turn.end > start:
                seconds[turn.speaker] += min(end, turn.end) - max(start, turn.start)
        return seconds
