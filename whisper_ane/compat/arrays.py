"""The array functions that the peers share."""

from typing import Any

import numpy as np
import soxr
from numpy.typing import ArrayLike, NDArray

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.convert import require_rate
from whisper_ane.kernels.operands import Floats


def at_rate(samples: Floats, rate: int) -> Floats:
    """Resamples audio that was read at Whisper's rate."""
    if rate == SAMPLE_RATE:
        return samples
    return soxr.resample(samples, SAMPLE_RATE, require_rate(rate))


def with_length(array: ArrayLike, length: int, axis: int) -> NDArray[Any]:
    """Cut, or padded with zeros. An array's subclass is kept."""
    given = np.asanyarray(array)
    shape = list(given.shape)
    shape[axis] = length
    result = np.zeros_like(given, shape=shape)
    shared = min(length, given.shape[axis])
    np.moveaxis(result, axis, 0)[:shared] = np.moveaxis(given, axis, 0)[:shared]
    return result


def is_empty_array(audio: object) -> bool:
    """The peers give no text for it, where `Model` gives an error."""
    return getattr(audio, "shape", None) == (0,)
