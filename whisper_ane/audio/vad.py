"""Speech detection (VAD) for a stream of audio."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.conditioning import FILTER_SAMPLES, gain_for, high_pass, rumble_excess
from whisper_ane.audio.convert import NOTHING
from whisper_ane.audio.silero import CHUNK, CONTEXT, HIDDEN, Silero
from whisper_ane.kernels.operands import Array, Floats

CHUNK_SECONDS = CHUNK / SAMPLE_RATE
# Silero's own thresholds: a probability above the first is speech, and below the second a pause.
SPEECH, PAUSE = 0.5, 0.35
SOUND = -55.0  # dB, as `sound_levels` measures: more than a quiet room

_MEMORY_CHUNKS = 48  # Silero's gain and filter follow the last 1.5 s
# Ten seconds of noise saturate Silero's LSTM, which then misses speech. So in a long wait it is
# rewound again and again to how it was early in that wait. A blank state would not do: it takes
# the start of some noises for speech.
_SAVE_AFTER, _REWIND_AFTER = 48, 96  # chunks without speech: 1.5 s and 3 s
_RUN_CHUNKS = 512  # at most at once, which bounds memory


def chunks(seconds: float) -> int:
    return round(seconds * SAMPLE_RATE / CHUNK)


def seconds_of(flags: Array) -> float:
    """How long the chunks last whose flag is set."""
    return int(flags.sum()) * CHUNK_SECONDS


def runs(mask: Array) -> list[tuple[int, int]]:
    """The begin and end of each stretch of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


class SpeechDetector:
    """One stream's state. The answers do not depend on how the stream is cut into pieces.

    Silero misses speech that is quiet, or that lies under rumble, so it hears neither.
    """

    def __init__(self, network: Silero) -> None:
        self._network = network
        self._state = np.zeros((2, HIDDEN), np.float32)
        self._past = np.zeros(FILTER_SAMPLES, np.float32)  # and then what fills no chunk yet
        self._rumble, self._peaks = _Recent(), _Recent()
        self._quiet = 0  # chunks since the last speech, less those that were rewound
        self._saved = self._state.copy()

    def __call__(self, samples: Floats) -> Floats:
        """A probability for each chunk that these samples complete."""
        audio = np.concatenate([self._past, samples])
        count = (len(audio) - FILTER_SAMPLES) // CHUNK
        self._past = audio[count * CHUNK :].copy()
        if not count:
            return NOTHING
        rows = _rows(audio)
        has_rumble = self._rumble.add(rumble_excess(rows[:, CONTEXT:])).sum(1) > 0
        if has_rumble.any():
            rows = np.where(has_rumble[:, None], _rows(high_pass(audio)), rows)
        level = self._peaks.add(np.abs(rows).max(1)).max(1)
        rows = rows * gain_for(level)[:, None]
        found = []
        for first in range(0, count, _RUN_CHUNKS):
            gates = self._network.gates(rows[first : first + _RUN_CHUNKS])
            while len(gates):
                found.append(self._run(gates))
                gates = gates[len(found[-1]) :]
        return np.concatenate(found)

    def _run(self, gates: Floats) -> Floats:
        """The probabilities of the first chunks: up to where the state may be saved or rewound."""
        stop = _SAVE_AFTER if self._quiet < _SAVE_AFTER else _REWIND_AFTER
        speech = self._network.probabilities(gates[: stop - self._quiet], self._state)
        since_speech = np.flatnonzero(speech[::-1] > SPEECH)
        self._quiet = int(since_speech[0]) if len(since_speech) else self._quiet + len(speech)
        if self._quiet == _SAVE_AFTER:
            self._saved = self._state.copy()
        elif self._quiet == _REWIND_AFTER:
            self._state, self._quiet = self._saved.copy(), _SAVE_AFTER
        return speech


def _rows(audio: Floats) -> Floats:
    return sliding_window_view(audio[FILTER_SAMPLES - CONTEXT :], CONTEXT + CHUNK)[::CHUNK]


class _Recent:
    def __init__(self) -> None:
        self._values = np.zeros(_MEMORY_CHUNKS - 1, np.float32)

    def add(self, values: Floats) -> Floats:
        """For each new value, a row of it and those before it."""
        joined = np.concatenate([self._values, values])
        self._values = joined[len(values) :]
        return sliding_window_view(joined, _MEMORY_CHUNKS)


def speech_spans(speech: Floats) -> list[tuple[float, float]]:
    """The seconds between which there is speech, from a probability per chunk."""
    return [
        (round(begin * CHUNK_SECONDS, 3), round(end * CHUNK_SECONDS, 3))
        for begin, end in runs(speech >= PAUSE)
        if speech[begin:end].max() > SPEECH
    ]
