"""pyannote's segmentation-3.0: which of a window's voices speak in each frame."""

from pathlib import Path

import numpy as np

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.kernels.numpy_form import softmax
from whisper_ane.kernels.operands import Floats
from whisper_ane.speakers.models import open_session

WINDOW_SAMPLES = 10 * SAMPLE_RATE
WINDOW_FRAMES = 589
VOICES = 3  # in a window
HOP_FRAMES = 296  # 5 s: each window answers for its middle half, where it has context on both sides
FRAME_SAMPLES = 270
FRAME_SECONDS = FRAME_SAMPLES / SAMPLE_RATE
FIRST_FRAME_SAMPLE = 360  # a frame stands for the middle 270 of the 991 samples that it sees

# The model's powerset classes: nobody, each voice alone, and each pair.
_VOICES_OF_CLASS = np.array(
    [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], np.float32
)


def seconds_at(frame: int) -> float:
    return round((FIRST_FRAME_SAMPLE + frame * FRAME_SAMPLES) / SAMPLE_RATE, 3)


def frame_at(seconds: float) -> int:
    return max(0, round((seconds * SAMPLE_RATE - FIRST_FRAME_SAMPLE) / FRAME_SAMPLES))


class Segmenter:
    def __init__(self, path: Path) -> None:
        self._session = open_session(path)
        self._input = self._session.get_inputs()[0].name

    def __call__(self, window: Floats) -> Floats:
        """The probability of speech, as [frame, voice]. Voices are numbered anew in each window."""
        logits = self._session.run(None, {self._input: window[None, None]})[0][0]
        return softmax(logits) @ _VOICES_OF_CLASS
