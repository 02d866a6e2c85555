import pytest
import whisper
from numpy.testing import assert_allclose

from tests.oracles import mel_of
from tests.support import TRAIN, clip, noise
from whisper_ane.audio.mel import Mel
from whisper_ane.kernels import load_kernels


@pytest.mark.parametrize("kernels", ["numpy", "auto"])
@pytest.mark.parametrize("bins", [80, 128])
@pytest.mark.parametrize("seconds", [None, 0.01, 29.99, 30])
def test_it_matches_openai_whisper(kernels, bins, seconds):
    samples = clip(TRAIN) if seconds is None else noise(seconds, 0.1)
    mel = Mel(whisper.audio.mel_filters("cpu", bins).numpy(), load_kernels(kernels))
    assert_allclose(mel(samples).T, mel_of(samples, bins), atol=1e-4)
