"""`mlx_whisper.audio`, on NumPy arrays."""

import sys
from typing import Any

from numpy.typing import ArrayLike, NDArray

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.bundle.mel_filters import mel_filters
from whisper_ane.common.files import StrPath
from whisper_ane.compat.whisper import audio as whisper_audio
from whisper_ane.compat.whisper.audio import (
    CHUNK_LENGTH,
    FRAMES_PER_SECOND,
    HOP_LENGTH,
    N_FFT,
    N_FRAMES,
    N_SAMPLES,
    N_SAMPLES_PER_TOKEN,
    TOKENS_PER_SECOND,
    pad_or_trim,
)
from whisper_ane.kernels.operands import Floats

__all__ = [
    "CHUNK_LENGTH", "FRAMES_PER_SECOND", "HOP_LENGTH", "N_FFT", "N_FRAMES", "N_SAMPLES",
    "N_SAMPLES_PER_TOKEN", "SAMPLE_RATE", "TOKENS_PER_SECOND", "load_audio", "log_mel_spectrogram",
    "mel_filters", "pad_or_trim",
]  # fmt: skip


def load_audio(file: Any = None, sr: int = SAMPLE_RATE, from_stdin: bool = False) -> Floats:
    return whisper_audio.load_audio(sys.stdin.buffer if from_stdin else file, sr)


def log_mel_spectrogram(
    audio: StrPath | ArrayLike, n_mels: int = 80, padding: int = 0
) -> NDArray[Any]:
    """[frames, n_mels], the other way round from openai-whisper's."""
    return whisper_audio.log_mel_spectrogram(audio, n_mels, padding).numpy().T
