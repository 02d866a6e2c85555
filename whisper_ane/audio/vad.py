"""Speech detection (VAD) for a stream of audio."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whisper_ane.audio.convert import NOTHING
from whisper_ane.audio.silero import CHUNK, CONTEXT, HIDDEN, Silero
from whisper_ane.kernels.operands import Floats

# Silero misses quiet speech, so a stretch whose peak is under this level is raised to it.
_LEVEL, _LEVEL_CHUNKS, _MAX_GAIN = 0.25, 48, 1000.0


class SpeechDetector:
    """One stream's state. The answers do not depend on how the stream is cut into pieces."""

    def __init__(self, network: Silero) -> None:
        self._network = network
        self._state = np.zeros((2, HIDDEN), np.float32)
        self._unused = np.zeros(CONTEXT, np.float32)
        self._peaks = np.zeros(_LEVEL_CHUNKS - 1, np.float32)

    def __call__(self, samples: Floats) -> Floats:
        """A probability for each chunk that these samples complete."""
        audio = np.concatenate([self._unused, samples])
        count = (len(audio) - CONTEXT) // CHUNK
        self._unused = audio[count * CHUNK :].copy()
        if not count:
            return NOTHING
        chunks = sliding_window_view(audio, CONTEXT + CHUNK)[::CHUNK]
        peaks = np.concatenate([self._peaks, np.abs(chunks).max(1)])
        self._peaks = peaks[count:]
        level = sliding_window_view(peaks, _LEVEL_CHUNKS).max(1)
        return self._network(chunks * gain_for(level)[:, None], self._state)


def gain_for(peak: Floats) -> Floats:
    """What brings a peak to between _LEVEL and full scale."""
    return np.divide(np.clip(peak, _LEVEL, 1), np.maximum(peak, _LEVEL / _MAX_GAIN))
