"""Stretches of a recording."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

Span = tuple[float, float]  # seconds


class Spans:
    """In the order of time, with those that touch as one."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self._starts: list[float] = []
        self._ends: list[float] = []
        for start, end in sorted(spans):
            if self._ends and start <= self._ends[-1]:
                self._ends[-1] = max(self._ends[-1], end)
            else:
                self._starts.append(start)
                self._ends.append(end)

    def __iter__(self) -> Iterator[Span]:
        return zip(self._starts, self._ends, strict=True)

    def within(self, start: float, end: float) -> Iterator[Span]:
        """Their parts between those times."""
        for at in range(bisect_right(self._ends, start), bisect_left(self._starts, end)):
            yield max(start, self._starts[at]), min(end, self._ends[at])

    def seconds_in(self, start: float, end: float) -> float:
        return sum(last - first for first, last in self.within(start, end))
