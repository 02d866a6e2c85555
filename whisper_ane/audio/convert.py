"""Any rate, type and layout of samples to mono float32 at 16 kHz."""

import math
import numbers
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.common.errors import AudioError
from whisper_ane.kernels.operands import Array, Floats

MIN_RATE, MAX_RATE = 1000, 768_000
NOTHING: Floats = np.zeros(0, np.float32)

_MAX_CHANNELS = 64
_MAX_VALUE = 1e15  # the energy of larger samples overflows float32
_MIX_SECONDS = 0.1
_CLEAR_CORRELATION = 0.5  # channels that are less alike than this are unrelated
# The standard downmix to mono (ITU-R BS.775), by FFmpeg's names for the loudspeakers.
_DOWNMIX = {"FC": 1.0, "FL": 0.7071, "FR": 0.7071, "LFE": 0.0, "LFE2": 0.0}
_SURROUND_WEIGHT = 0.5


def require_rate(sample_rate: Any) -> int:
    is_number: bool = isinstance(sample_rate, numbers.Real)
    if not (is_number and MIN_RATE <= sample_rate <= MAX_RATE):
        raise AudioError(
            f"sample_rate cannot be {reprlib.repr(sample_rate)}. Give it in Hz, from {MIN_RATE} "
            f"to {MAX_RATE}, such as 48000."
        )
    return round(float(sample_rate))


def as_frames(samples: object, channels: int | None = None) -> Array:
    """A view as [frame, channel]. Unless `channels` says, they are the shorter axis."""
    try:
        frames = np.asarray(samples)
    except (TypeError, ValueError, RuntimeError):  # the last is from a tensor with gradients
        frames = np.asarray(None)
    if frames.dtype.kind not in "fiu" or frames.ndim not in (1, 2):
        raise AudioError(
            "Audio must be a path, bytes, a binary file, or an array of samples with one or two "
            f"axes. This is {type(samples).__name__} of {frames.dtype}, shape {frames.shape}."
        )
    if frames.ndim == 1:
        return frames[:, None]
    if frames.shape[1] != channels and 0 < frames.shape[0] < frames.shape[1]:
        frames = frames.T
    if not 0 < frames.shape[1] <= _MAX_CHANNELS:
        raise AudioError(
            f"An array of shape {frames.shape} is not audio. Pass [samples, channels]."
        )
    return frames


def require_numbers(frames: Array) -> None:
    if frames.dtype.kind != "f" or not frames.size:
        return
    if not -_MAX_VALUE < float(frames.min()) <= float(frames.max()) < _MAX_VALUE:
        raise AudioError(
            "The samples hold NaN, infinite or huge values. Clean them with np.nan_to_num and "
            "scale them to between -1 and 1."
        )


def to_floats(frames: Array) -> Floats:
    """Integers span their type's range; int64, which Python's lists become, is taken as 16-bit."""
    values = frames.astype(np.float32)
    if frames.dtype.kind != "f":
        half = np.float32(2 ** (8 * frames.itemsize - 1) if frames.itemsize < 8 else 2**15)
        values /= half
    if frames.dtype.kind == "u":
        values -= 1
    return values


class Converter:
    """Takes a stream in pieces of any size."""

    def __init__(self, sample_rate: int, channel: int | None = None) -> None:
        self._channel, self._block = channel, round(sample_rate * _MIX_SECONDS)
        self._signs: Floats = NOTHING  # each channel's polarity in the mix
        self._weights: Floats = NOTHING
        self._resampler: Any = None
        if sample_rate != SAMPLE_RATE:
            import soxr

            self._resampler = soxr.ResampleStream(sample_rate, SAMPLE_RATE, 1, dtype="float32")

    def set_layout(self, loudspeakers: Sequence[str]) -> None:
        """Surround sound gets the standard downmix. Channels without a place count equally."""
        self._weights = NOTHING
        if "FL" in loudspeakers:
            weights = [_DOWNMIX.get(name, _SURROUND_WEIGHT) for name in loudspeakers]
            self._weights = np.divide(weights, np.mean(weights), dtype=np.float32)

    def __call__(self, frames: Array) -> Floats:
        if self._channel is not None:
            mono = to_floats(frames[:, min(self._channel, frames.shape[1] - 1)])
        else:
            mono = self._mix(to_floats(frames))
        return self._resampler.resample_chunk(mono) if self._resampler else mono

    def finish(self) -> Floats:
        return self._resampler.resample_chunk(NOTHING, last=True) if self._resampler else NOTHING

    def _mix(self, frames: Floats) -> Floats:
        """The mean of the channels, after inverting any that would cancel the loudest one."""
        length, channels = frames.shape
        if channels == 1 or not length:
            return np.ascontiguousarray(frames[:, 0])
        if len(self._weights) == channels:
            frames = frames * self._weights
        if len(self._signs) != channels:
            self._signs = np.ones(channels, np.float32)
        block_count = math.ceil(length / self._block)
        blocks = np.zeros((channels, block_count, self._block), np.float32)
        blocks.reshape(channels, -1)[:, :length] = frames.T
        self._match_polarity(blocks)
        return blocks.mean(axis=0).reshape(-1)[:length]

    def _match_polarity(self, blocks: Floats) -> None:
        """Works in place on [channel, block, sample]."""
        energy = np.einsum("cbs,cbs->bc", blocks, blocks)
        loudest = energy.argmax(axis=1)
        products = np.einsum("cbs,bs->bc", blocks, blocks[loudest, np.arange(len(energy))])
        norms = np.sqrt(energy)
        correlations = products / (norms * norms.max(axis=1, keepdims=True) + 1e-20)
        if (correlations >= -_CLEAR_CORRELATION).all() and (self._signs > 0).all():
            return
        for index, correlation in enumerate(correlations):
            before = self._signs
            matching = np.sign(correlation) * before[loudest[index]]
            self._signs = np.where(np.abs(correlation) > _CLEAR_CORRELATION, matching, before)
            if index == 0 and (before > 0).all():
                before = self._signs  # inverted from the start, so there is nothing to fade from
            blocks[:, index] *= np.linspace(before, self._signs, self._block, axis=1)
