"""Noticing that the decoder has begun to repeat itself."""

from collections.abc import Sequence

_MIN_REPEATS = 4
_MIN_TOKENS = 24  # people do say "no, no, no, no"


def loop_length(tokens: Sequence[int]) -> int:
    """How many tokens at the end only repeat the phrase before them; 0 if there is no loop."""
    for period in range(1, len(tokens) // _MIN_REPEATS + 1):
        if tokens[-1] != tokens[-1 - period]:
            continue
        span = max(_MIN_REPEATS * period, _MIN_TOKENS)
        if span <= len(tokens) and tokens[period - span :] == tokens[-span:-period]:
            return span - period
    return 0
