"""Whisper's log-mel spectrogram of one window."""

import math

import numpy as np

from whisper_ane.audio import WINDOW_SAMPLES
from whisper_ane.kernels import Kernels
from whisper_ane.kernels.operands import Floats

FFT_SIZE, HOP = 400, 160
FRAMES = WINDOW_SAMPLES // HOP
_PADDED_BINS = 208  # the kernels take widths that divide by 16


def encoder_frames(samples: int) -> int:
    """How many of the encoder's frames, 50 a second, that many samples reach."""
    return math.ceil(samples / (2 * HOP))


class Mel:
    def __init__(self, filters: Floats, kernels: Kernels) -> None:
        self._kernels = kernels
        spare = _PADDED_BINS - filters.shape[1]
        self._filters = kernels.layer(np.pad(filters, [(0, 0), (0, spare)]))
        self._hann = np.hanning(FFT_SIZE + 1)[:-1].astype(np.float32)

    def __call__(self, samples: Floats, pad_with_zeros: bool = False) -> Floats:
        """[3000, mels]. Short audio is followed by silence, as in training.

        openai-whisper's `transcribe` instead fills the remaining frames with zeros.
        """
        edge = FFT_SIZE // 2
        audio = np.zeros(min(len(samples) + 2 * FFT_SIZE, WINDOW_SAMPLES), np.float32)
        audio[: len(samples)] = samples
        starts = np.arange(0, len(audio) + 1, HOP)[:FRAMES]
        power = np.zeros((len(starts), _PADDED_BINS), np.float32)
        self._kernels.power_spectra(np.pad(audio, edge, mode="reflect"), starts, self._hann, power)
        # In place: fresh memory takes longer than the arithmetic. NumPy's log10 is not vectorized.
        log_mel = self._kernels.project(power, self._filters)
        np.log(np.maximum(log_mel, max(1e-10, log_mel.max() * 1e-8), out=log_mel), out=log_mel)
        log_mel *= math.log10(math.e) / 4
        log_mel += 1

        # Short audio ends in a frame of pure silence, and all of the padding equals that frame.
        mel = np.empty((FRAMES, log_mel.shape[1]), np.float32)
        mel[: len(log_mel)] = log_mel
        mel[len(log_mel) :] = log_mel[-1]
        if pad_with_zeros:
            mel[len(samples) // HOP :] = 0
        return mel
