"""Speech detection (VAD) for a stream of audio."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.convert import NOTHING
from whisper_ane.audio.silero import CHUNK, CONTEXT, HIDDEN, Silero
from whisper_ane.kernels.operands import Array, Floats

CHUNK_SECONDS = CHUNK / SAMPLE_RATE
# Silero's own thresholds: a probability above the first is speech, and below the second a pause.
SPEECH, PAUSE = 0.5, 0.35

# Silero misses quiet speech, so a stretch whose peak is under this level is raised to it.
_LEVEL, _LEVEL_CHUNKS, _MAX_GAIN = 0.25, 48, 1000.0


def chunks(seconds: float) -> int:
    return round(seconds * SAMPLE_RATE / CHUNK)


def runs(mask: Array) -> list[tuple[int, int]]:
    """The begin and end of each stretch of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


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
        rows = sliding_window_view(audio, CONTEXT + CHUNK)[::CHUNK]
        peaks = np.concatenate([self._peaks, np.abs(rows).max(1)])
        self._peaks = peaks[count:]
        level = sliding_window_view(peaks, _LEVEL_CHUNKS).max(1)
        return self._network(rows * gain_for(level)[:, None], self._state)


def gain_for(peak: Floats) -> Floats:
    """What brings a peak to between _LEVEL and full scale."""
    return np.divide(np.clip(peak, _LEVEL, 1), np.maximum(peak, _LEVEL / _MAX_GAIN))


def speech_spans(speech: Floats) -> list[tuple[float, float]]:
    """The seconds between which there is speech, from a probability per chunk."""
    return [
        (round(begin * CHUNK_SECONDS, 3), round(end * CHUNK_SECONDS, 3))
        for begin, end in runs(speech >= PAUSE)
        if speech[begin:end].max() > SPEECH
    ]
