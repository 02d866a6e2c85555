"""The mel filter bank that Whisper was trained with: Slaney's scale, each filter of unit area."""

import math

import numpy as np

from whisper_ane.common.errors import FormatError
from whisper_ane.kernels.operands import Floats

FREQUENCY_BINS = 201

_NYQUIST_HZ = 8000
# The scale is linear below its knee and logarithmic above.
_KNEE_HZ, _KNEE_MEL = 1000, 15
_LOG_STEP = math.log(6.4) / 27


def mel_filters(n_mels: int) -> Floats:
    """[n_mels, 201]."""
    if n_mels not in (80, 128):
        raise FormatError(f"it takes {n_mels} mel bins, where Whisper has 80 or 128")
    highest_mel = _KNEE_MEL + math.log(_NYQUIST_HZ / _KNEE_HZ) / _LOG_STEP
    mels = np.linspace(0, highest_mel, n_mels + 2)[:, None]
    linear = mels * _KNEE_HZ / _KNEE_MEL
    logarithmic = _KNEE_HZ * np.exp(_LOG_STEP * (mels - _KNEE_MEL))
    corners = np.where(mels < _KNEE_MEL, linear, logarithmic)

    left, centre, right = corners[:-2], corners[1:-1], corners[2:]
    frequencies = np.linspace(0, _NYQUIST_HZ, FREQUENCY_BINS)
    rising = (frequencies - left) / (centre - left)
    falling = (right - frequencies) / (right - centre)
    triangles = np.maximum(0, np.minimum(rising, falling)).astype(np.float32)
    return (triangles * (2 / (right - left))).astype(np.float32)
