"""A short clip of synthetic speech, made with Piper's en_US-ljspeech-medium voice."""

import wave
from pathlib import Path

import numpy as np

from whisper_ane.kernels.operands import Floats

SAMPLE_PATH = Path(__file__).parents[1] / "assets" / "sample.wav"
SAMPLE_TEXT = (
    "The morning train left the station at seven, and everyone on board was reading the news."
)


def sample_audio() -> Floats:
    with wave.open(str(SAMPLE_PATH)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2") / np.float32(32768)
