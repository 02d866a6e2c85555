"""How long each subtitle stays: long enough to read, and without flicker between two."""

import math
from collections.abc import Sequence

from whisper_ane.output.spans import Span

SHORTEST, LONGEST = 5 / 6, 7.0  # seconds, as broadcasters ask
_FLICKER = 0.5  # a shorter gap is closed
_LEAST = 0.01  # for a cue that has no room at all
_MEANT_OVERLAP = 0.25  # a shorter one is taken out


def readable_times(spans: Sequence[Span], needed: Sequence[float], duration: float) -> list[Span]:
    """Grows each span into the pauses beside it, until it lasts the seconds that it needs."""
    starts, ends = [], [0.0]
    for start, end in spans:
        starts.append(start if ends[-1] - start > _MEANT_OVERLAP else max(start, ends[-1]))
        ends.append(max(end, starts[-1] + _LEAST))
    del ends[0]
    starts.append(duration or math.inf)
    wanted = [max(seconds, SHORTEST) + 0.002 for seconds in needed]  # files round to milliseconds
    cues = range(len(ends))

    for at in cues:  # staying on is less noticeable than coming early
        ends[at] = max(ends[at], min(starts[at] + wanted[at], starts[at + 1]))
    for at in cues:
        starts[at] = min(starts[at], max(ends[at] - wanted[at], ends[at - 1] if at else 0.0))
    for at in cues[:-1]:
        if starts[at + 1] - ends[at] < _FLICKER:
            ends[at] = max(ends[at], min(starts[at + 1], starts[at] + LONGEST))
            starts[at + 1] = min(starts[at + 1], max(ends[at], ends[at + 1] - LONGEST))
    return list(zip(starts, ends, strict=False))
