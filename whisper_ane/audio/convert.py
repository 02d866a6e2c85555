"""Any rate, type and layout of samples to mono float32 at 16 kHz."""

from typing import Any

import numpy as np

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.common.errors import AudioError
from whisper_ane.kernels.operands import Array, Floats

_MAX_CHANNELS = 64
_MIX_SECONDS = 0.1
NOTHING: Floats = np.zeros(0, np.float32)


def require_rate(sample_rate: object) -> int:
    if not (isinstance(sample_rate, int | float | np.number) and 1000 <= sample_rate <= 768_000):
        raise AudioError(f"sample_rate cannot be {sample_rate!r}. Give it in Hz, such as 48000.")
    return round(float(sample_rate))


def as_frames(samples: object, channels: int | None = None) -> Array:
    """A view as [frame, channel]. Unless `channels` says, they are the shorter axis."""
    try:
        frames = np.asarray(samples)
    except (TypeError, ValueError):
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
    if (
        frames.dtype.kind == "f"
        and frames.size
        and not np.isfinite([frames.min(), frames.max()]).all()
    ):
        raise AudioError("The samples hold NaN or infinite values. Clean them with np.nan_to_num.")


def to_floats(frames: Array) -> Floats:
    """Integers span their type's range; int64, which Python's lists become, is taken as 16-bit."""
    values = frames.astype(np.float32)
    if frames.dtype.kind != "f":
        half = np.float32(2 ** (8 * frames.itemsize - 1) if frames.itemsize < 8 else 2**15)
        values /= half
        values -= frames.dtype.kind == "u"
    return values


class Converter:
    """Takes a stream in pieces of any size."""

    def __init__(self, sample_rate: int, channel: int | None = None) -> None:
        self._channel, self._block = channel, round(sample_rate * _MIX_SECONDS)
        self._signs: Floats | None = None
        self._resampler: Any = None
        if sample_rate != SAMPLE_RATE:
            import soxr

            self._resampler = soxr.ResampleStream(sample_rate, SAMPLE_RATE, 1, dtype="float32")

    def __call__(self, frames: Array) -> Floats:
        if self._channel is not None:
            mono = to_floats(frames[:, min(self._channel, frames.shape[1] - 1)])
        else:
            mono = self._mix(to_floats(frames))
        return self._resampler.resample_chunk(mono) if self._resampler else mono

    def finish(self) -> Floats:
        return self._resampler.resample_chunk(NOTHING, last=True) if self._resampler else NOTHING

    def _mix(self, frames: Floats) -> Floats:
        """The mean of the channels, with any that would cancel the loudest one turned over."""
        length, channels = frames.shape
        if channels == 1 or not length:
            return frames[:, 0].copy() if channels > 1 else frames[:, 0]
        if self._signs is None or len(self._signs) != channels:
            self._signs = np.ones(channels, np.float32)
        planes = np.zeros((channels, -(-length // self._block), self._block), np.float32)
        planes.reshape(channels, -1)[:, :length] = frames.T
        energy = np.einsum("cbs,cbs->bc", planes, planes)
        blocks, loudest = np.arange(len(energy)), energy.argmax(1)
        overlap = np.einsum("cbs,bs->bc", planes, planes[loudest, blocks])
        likeness = overlap / (np.sqrt(energy) * np.sqrt(energy.max(1, keepdims=True)) + 1e-20)
        for block in blocks if (likeness < -0.5).any() or (self._signs < 0).any() else ():
            before = self._signs
            clear = np.abs(likeness[block]) > 0.5  # unrelated channels keep their sign
            self._signs = np.where(clear, np.sign(likeness[block]) * before[loudest[block]], before)
            fade = np.linspace(before, self._signs, self._block, axis=1, dtype=np.float32)
            planes[:, block] *= fade if block or (before < 0).any() else self._signs[:, None]
        return planes.mean(0).reshape(-1)[:length]
