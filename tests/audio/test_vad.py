import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tests.support import TRAIN, join
from whisper_ane.audio.silero import CHUNK, Silero
from whisper_ane.audio.vad import SpeechDetector
from whisper_ane.kernels import load_kernels

AUDIO = join(1, TRAIN, 1)[: 200 * CHUNK]
NETWORK = Silero(load_kernels())


@given(st.lists(st.integers(0, len(AUDIO)), max_size=6))
def test_pieces_of_any_size_give_the_same_answers(cuts):
    detector = SpeechDetector(NETWORK)
    pieces = [detector(piece) for piece in np.split(AUDIO, sorted(cuts))]
    assert_array_equal(np.concatenate(pieces), SpeechDetector(NETWORK)(AUDIO))
