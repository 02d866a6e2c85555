"""A stream of samples that can be read by position, until that part is released."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from whisper_ane.audio.convert import NOTHING
from whisper_ane.common.control import Control
from whisper_ane.kernels.operands import Floats


class AudioBuffer:
    def __init__(self, blocks: Iterator[Floats], control: Control) -> None:
        self._source, self._control = blocks, control
        self._held: deque[tuple[int, Floats]] = deque()
        self._released = 0
        self.length = 0  # read so far

    def read(self, start: int, stop: int) -> Floats:
        """Shorter than asked only at the end of the audio."""
        with self._control.timings.measure("audio"):
            while self.length < stop and (block := next(self._source, None)) is not None:
                self._control.check()
                self._held.append((self.length, block))
                self.length += len(block)
                self.release(self._released)
            parts = [
                block[max(0, start - first) : stop - first]
                for first, block in self._held
                if first < stop and first + len(block) > start
            ]
            return np.concatenate([NOTHING, *parts])

    def release(self, before: int) -> None:
        self._released = before
        while self._held and self._held[0][0] + len(self._held[0][1]) <= before:
            self._held.popleft()
