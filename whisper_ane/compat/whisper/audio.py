"""`whisper.audio`, on NumPy arrays."""

import os
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from whisper_ane.audio import SAMPLE_RATE, WINDOW_SAMPLES, source
from whisper_ane.audio.mel import FFT_SIZE, FRAMES, HOP
from whisper_ane.bundle import mel_filters as filters
from whisper_ane.common.errors import AudioError
from whisper_ane.common.files import StrPath
from whisper_ane.compat.adapting import at_rate, familiar_errors, warn_if_set, with_length
from whisper_ane.kernels.operands import Floats

N_FFT, HOP_LENGTH = FFT_SIZE, HOP
N_SAMPLES, N_FRAMES = WINDOW_SAMPLES, FRAMES
CHUNK_LENGTH = N_SAMPLES // SAMPLE_RATE
N_SAMPLES_PER_TOKEN = 2 * HOP_LENGTH
FRAMES_PER_SECOND = SAMPLE_RATE // HOP_LENGTH
TOKENS_PER_SECOND = SAMPLE_RATE // N_SAMPLES_PER_TOKEN


class Tensor(np.ndarray[Any, Any]):
    """An array with the few methods of torch's that programs call on a spectrogram."""

    def to(self, *_: object, **__: object) -> Self:
        return self

    cpu = cuda = half = float = detach = to

    def numpy(self) -> NDArray[Any]:
        return np.asarray(self)

    def unsqueeze(self, dim: int) -> "Tensor":
        return np.expand_dims(self, dim).view(Tensor)


def load_audio(file: source.Audio, sr: int = SAMPLE_RATE) -> Floats:
    with familiar_errors():
        return at_rate(source.load_audio(file), sr)


def pad_or_trim(array: ArrayLike, length: int = N_SAMPLES, *, axis: int = -1) -> NDArray[Any]:
    return with_length(array, length, axis)


def mel_filters(device: object, n_mels: int) -> Tensor:
    return filters.mel_filters(n_mels).view(Tensor)


def log_mel_spectrogram(
    audio: StrPath | ArrayLike, n_mels: int = 80, padding: int = 0, device: object = None
) -> Tensor:
    """[n_mels, frames] for audio of any length, or [batch, n_mels, frames] for a batch."""
    warn_if_set(device=device)
    if isinstance(audio, str | os.PathLike):
        audio = load_audio(audio)
    samples = np.asarray(audio, np.float32)
    if not samples.ndim or samples.shape[-1] + padding < N_FFT:
        raise AudioError(f"A spectrogram needs {N_FFT} samples or more. Use pad_or_trim first.")
    batch_axes = [(0, 0)] * (samples.ndim - 1)
    samples = np.pad(samples, [*batch_axes, (0, padding)])
    samples = np.pad(samples, [*batch_axes, (N_FFT // 2, N_FFT // 2)], mode="reflect")
    frames = sliding_window_view(samples, N_FFT, axis=-1)[..., ::HOP_LENGTH, :][..., :-1, :]
    hann = np.hanning(N_FFT + 1)[:-1].astype(np.float32)
    power = np.square(np.abs(np.fft.rfft(frames * hann)))
    log_mel = np.log10(np.maximum(filters.mel_filters(n_mels) @ power.swapaxes(-1, -2), 1e-10))
    log_mel = np.maximum(log_mel, log_mel.max() - 8)
    return ((log_mel + 4) / 4).view(Tensor)
