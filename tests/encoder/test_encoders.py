import shutil
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from tests.oracles import mel_of, openai_tiny
from tests.support import (
    THANKS,
    TRAIN,
    TRAIN_WORDS,
    WEATHER,
    WEATHER_WORDS,
    clip,
    recordings,
    words,
)
from whisper_ane import CoreMLError, load_audio, load_model
from whisper_ane.audio.mel import encoder_frames
from whisper_ane.bundle.store import open_bundle
from whisper_ane.common.control import Control
from whisper_ane.encoder.coreml.simulator import Interpreter
from whisper_ane.encoder.network import AudioNetwork, packer


@pytest.fixture(scope="module")
def features():
    with torch.no_grad():
        return openai_tiny().encoder(mel_of(clip(TRAIN))[None])[0].numpy()


def cosines(a, b):
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


def test_the_cpu_encoder_matches_openai_whisper(
    exact_tiny, tiny_cpu_path, tiny, tiny_ggml, features
):
    def encode(model, path):
        kernels = model.engine.decoder.network.kernels
        network = AudioNetwork(open_bundle(path).encoder_weights(kernels))
        x = network.stem(mel_of(clip(TRAIN)).numpy().T) + network.positional_embedding
        pack = packer(kernels, network.dims.audio_heads)
        return network.norm(network.run_blocks(x, network.layers, pack, Control()))

    assert_allclose(encode(exact_tiny, tiny_cpu_path), features, atol=0.01)
    assert cosines(encode(tiny, tiny_ggml).ravel(), features.ravel()) > 0.99


@pytest.mark.slow
@pytest.mark.parametrize("audio", [TRAIN, WEATHER, THANKS], ids=lambda path: path.stem)
def test_the_saved_package_s_frames(tiny_path, audio):
    """A padding frame on the verge of becoming an attention sink magnifies any rounding."""
    mel = mel_of(clip(audio))
    with torch.no_grad():
        expected = openai_tiny().encoder(mel[None])[0].numpy()
    package = Interpreter(tiny_path / "encoder-0.mlpackage")
    found = cosines(
        package.run({"input": mel.numpy()[None, :, None]})["output"][0, :, 0].T, expected
    )
    assert found[: encoder_frames(len(clip(audio)))].min() >= 0.99
    assert found.min() > 0.95 and np.sum(found < 0.99) <= 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "encoder", ["cpu", "simulator", pytest.param("coreml", marks=pytest.mark.mac)]
)
@pytest.mark.parametrize("short_windows", [False, True])
def test_every_encoder_gives_base_en_s_words(base_en_path, encoder, short_windows):
    units = {"cpu": "auto", "simulator": "cpu", "coreml": "ane"}[encoder]
    with load_model(base_en_path, encoder, compute_units=units) as model:
        results = [model.transcribe(p, short_windows=short_windows) for p in (TRAIN, WEATHER)]
    assert [words(result.text) for result in results] == [TRAIN_WORDS, WEATHER_WORDS]
    assert results[0].compute_units == ([] if encoder == "cpu" else [units])


@pytest.mark.slow
def test_the_short_packages_give_the_cpu_s_words_on_real_speech(base_en_path):
    clips = [load_audio(item.path) for item in recordings("timed")[::16]]
    with load_model(base_en_path, "simulator", compute_units="cpu") as model:
        assert model.engine.submit(clips[0], Control(), short=True)().is_short
        found = [words(model.transcribe(samples).text) for samples in clips]
    with load_model(base_en_path, "cpu") as model:
        assert found == [words(model.transcribe(samples).text) for samples in clips]


@pytest.mark.mac
@pytest.mark.parametrize("units", ["auto", "gpu", "cpu", "all"])
def test_real_core_ml_on_other_units(base_en_path, units, caplog):
    with load_model(base_en_path, compute_units=units) as model:
        result = model.transcribe(TRAIN)
    assert (result.encoder, words(result.text)) == ("coreml", TRAIN_WORDS)
    assert "WARNING" not in caplog.text


def test_whisper_cpp_s_encoder_beside_a_ggml_file_is_used(whisper_cpp_folder, tmp_path, home):
    (tmp_path / "ggml-tiny-q5_0.bin").symlink_to(whisper_cpp_folder / "ggml-tiny-cpu.bin")
    package = whisper_cpp_folder / "ggml-tiny-cpu-encoder.mlpackage"
    shutil.copytree(package, tmp_path / "ggml-tiny-encoder.mlmodelc")
    with load_model(tmp_path / "ggml-tiny-q5_0.bin", "simulator", compute_units="cpu") as model:
        assert words(model.transcribe(TRAIN).text) == TRAIN_WORDS
    assert not list(home.rglob("*.mlmodelc"))


@pytest.mark.skipif(sys.platform == "darwin", reason="Core ML is here")
def test_core_ml_elsewhere_names_the_other_encoders(mini_path):
    with pytest.raises(CoreMLError, match="only on macOS"):
        load_model(mini_path, "coreml")
