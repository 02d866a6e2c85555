"""Keeping two workers on the Neural Engine out of step.

Left alone, they take turns package by package and finish together. Then both copy their outputs
at once, while the engine has nothing to do.
"""

import threading
import time

_LONGEST_WAIT = 1.0  # seconds


class Pacer:
    """A window starts when the one before it should be leaving the engine."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._free_at = 0.0
        self._quickest: dict[str, float] = {}  # slower times include waiting for the other worker

    def wait_for_turn(self, kind: str) -> None:
        with self._lock:
            now = time.monotonic()
            start = max(now, self._free_at)
            self._free_at = start + self._quickest.get(kind, 0.0)
        time.sleep(start - now)

    def record(self, kind: str, seconds_inside_core_ml: float) -> None:
        self._quickest[kind] = min(seconds_inside_core_ml, self._quickest.get(kind, _LONGEST_WAIT))
