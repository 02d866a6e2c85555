"""How long a call to Core ML may take before it counts as hung.

Each limit is several times the slowest report that we know of: large-v3-turbo's 1,270 MB took
610 s to prepare for an M1's Neural Engine, 12 s to load for its GPU, and 1.5 s once cached.
On an M3 Pro's GPU, though, medium's 610 MB took 529 s.
"""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass

from whisper_ane.common.errors import OptionError
from whisper_ane.encoder.coreml.cache import Stage

FACTOR_VARIABLE = "WHISPER_ANE_TIME_LIMIT_FACTOR"


def time_limit_factor() -> float:
    text = os.environ.get(FACTOR_VARIABLE) or "1"
    try:
        factor = float(text)
    except ValueError:
        factor = math.nan
    if not factor > 0:
        raise OptionError(f"{FACTOR_VARIABLE} cannot be {text!r}. Use a number above 0, such as 3.")
    return factor


@dataclass(frozen=True)
class TimeLimit:
    base_seconds: float
    seconds_per_megabyte: float = 0.0

    def seconds(self, stages: Iterable[Stage] = ()) -> float:
        megabytes = sum(stage.size for stage in stages) / 1e6
        return (self.base_seconds + self.seconds_per_megabyte * megabytes) * time_limit_factor()


START = TimeLimit(120)  # importing coremltools, perhaps under a virus scanner
ANE_LOAD = TimeLimit(60, 2)  # also compiling, and asking for the compute plan
OTHER_LOAD = TimeLimit(900, 2)  # also a first prediction, for which the GPU may compile
CACHED_LOAD = TimeLimit(4, 0.01)  # any slower, and macOS is preparing the package again
PREDICT = TimeLimit(20, 0.1)
SIMULATED_PREDICT = TimeLimit(30, 10)
