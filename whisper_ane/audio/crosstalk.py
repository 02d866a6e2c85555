"""Muting a channel while it holds only what leaks in from the others.

Level alone cannot tell a leak from a quiet person who speaks at the same time. But a leak is a
filtered copy of the louder sound, so the two are coherent.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whisper_ane.audio.buffer import AudioBuffer
from whisper_ane.audio.source import Source
from whisper_ane.common.control import Control
from whisper_ane.kernels.operands import Array, Floats

_HOP = 512
_BAND = slice(6, 256)  # 100 Hz to 4 kHz
_REACH = 8  # frames on each side that count towards a frame's verdict
_MOST_DELAY = 10  # frames: the echo on a telephone line comes up to a third of a second late
_QUIETER = 10 ** (-10 / 10)  # a leak has at most this share of the others' power
_COHERENT = 0.55  # and they explain this share of its own
_BLOCK, _MARGIN = 256 * _HOP, (_REACH + _MOST_DELAY + 2) * _HOP


def without_crosstalk(source: Source, channel: int, control: Control) -> Iterator[Floats]:
    aside = Control(cancel=control.cancel)  # the caller times all of this
    own, mix = (AudioBuffer(source.blocks(each), aside) for each in (channel, None))
    for start in count(0, _BLOCK):
        first, stop = max(0, start - _MARGIN), start + _BLOCK + _MARGIN
        own.release(first)
        mix.release(first)
        samples = own.read(first, stop)
        if len(samples) <= start - first:
            return
        keeps = ~_is_leak(samples, source.channels * mix.read(first, stop))
        gains = np.interp(np.arange(len(samples)), _HOP * np.arange(len(keeps)), keeps)
        yield (samples * gains.astype(np.float32))[start - first :][:_BLOCK]


def _is_leak(samples: Floats, everyone: Floats) -> Array:
    """A flag for each frame."""
    own, loud = _spectra(samples), _spectra(everyone)
    own_power = _nearby(np.abs(own) ** 2).sum(1)
    best = np.zeros(len(own), bool)
    for delay in range(_MOST_DELAY + 1):
        earlier = np.pad(loud, [(delay, 0), (0, 0)])[: len(own)]
        loud_power = _nearby(np.abs(earlier) ** 2)
        explained = np.abs(_nearby(own * earlier.conj())) ** 2 / (loud_power + 1e-20)
        is_leak = own_power < _QUIETER * loud_power.sum(1)
        is_leak &= explained.sum(1) > _COHERENT * own_power
        best = max(best, is_leak, key=np.sum)
    return best


def _spectra(samples: Floats) -> Array:
    frames = sliding_window_view(np.pad(samples, _HOP), 2 * _HOP)[::_HOP]
    return np.fft.rfft(frames * np.hanning(2 * _HOP).astype(np.float32))[:, _BAND]


def _nearby(frames: Array) -> Array:
    """Each frame's sum with its neighbours."""
    padded = np.pad(frames, [(_REACH, _REACH), (0, 0)])
    return np.sum([padded[at : at + len(frames)] for at in range(2 * _REACH + 1)], 0)
