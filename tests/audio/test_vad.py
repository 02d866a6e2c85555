import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tests.support import THANKS, TRAIN, clip, join, noise
from whisper_ane.audio.silero import Silero
from whisper_ane.audio.vad import SpeechDetector, speech_spans
from whisper_ane.kernels import load_kernels

AUDIO = join(noise(5, 0.001), clip(THANKS), noise(2, 0.001), clip(THANKS), noise(3.5, 0.01))
NETWORK = Silero(load_kernels())


@given(st.lists(st.integers(0, len(AUDIO)), max_size=6))
def test_pieces_of_any_size_give_the_same_answers(cuts):
    detector = SpeechDetector(NETWORK)
    pieces = [detector(piece) for piece in np.split(AUDIO, sorted(cuts))]
    assert_array_equal(np.concatenate(pieces), SpeechDetector(NETWORK)(AUDIO))


@pytest.mark.parametrize("level", [0.001, 0.02])
@pytest.mark.parametrize("wait", [10, 61])
def test_speech_is_detected_as_soon_after_any_wait(wait, level):
    def onset(seconds):
        speech = SpeechDetector(NETWORK)(join(noise(seconds, level), TRAIN))
        return speech_spans(speech)[0][0] - seconds

    assert onset(wait) == pytest.approx(onset(1), abs=0.1)
