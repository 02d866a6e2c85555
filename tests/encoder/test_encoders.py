import shutil
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from tests.oracles import mel_of, openai_tiny
from tests.support import TRAIN, TRAIN_WORDS, WEATHER, WEATHER_WORDS, clip, words
from whisper_ane import CoreMLError, load_model
from whisper_ane.common.control import Control
from whisper_ane.encoder.coreml.interpreter import Interpreter


@pytest.fixture(scope="module")
def features():
    with torch.no_grad():
        return openai_tiny().encoder(mel_of(clip(TRAIN))[None])[0].numpy()


def worst_cosine(a, b):
    return ((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)).min()


def test_the_cpu_encoder_matches_openai_whisper(exact_tiny, tiny, features):
    mel = mel_of(clip(TRAIN)).numpy().T
    assert_allclose(exact_tiny.engine.encoder.features(mel, Control()), features, atol=0.01)
    assert (
        worst_cosine(
            tiny.engine.encoder.features(mel, Control()).reshape(1, -1), features.reshape(1, -1)
        )
        > 0.99
    )


def test_the_saved_package_s_worst_frame(tiny_path, features):
    mel = mel_of(clip(TRAIN)).numpy()[None, :, None]
    found = Interpreter(tiny_path / "encoder-0.mlpackage").run({"input": mel})["output"]
    assert worst_cosine(found[0, :, 0].T, features) >= 0.99


@pytest.mark.parametrize(
    "encoder", ["cpu", "simulator", pytest.param("coreml", marks=pytest.mark.mac)]
)
@pytest.mark.parametrize("name", ["tiny", "base"])
def test_every_encoder_gives_the_same_words(name, encoder, request):
    units = {"cpu": "auto", "simulator": "cpu", "coreml": "ane"}[encoder]
    with load_model(request.getfixturevalue(f"{name}_path"), encoder, compute_units=units) as model:
        results = [model.transcribe(path) for path in (TRAIN, WEATHER)]
    assert [words(result.text) for result in results] == [TRAIN_WORDS, WEATHER_WORDS]
    assert results[0].compute_units == ([] if encoder == "cpu" else [units])


@pytest.mark.mac
@pytest.mark.parametrize("units", ["auto", "gpu", "cpu", "all"])
def test_real_core_ml_on_other_units(base_path, units, caplog):
    with load_model(base_path, compute_units=units) as model:
        result = model.transcribe(TRAIN)
    assert (result.encoder, words(result.text)) == ("coreml", TRAIN_WORDS)
    assert "WARNING" not in caplog.text


def test_whisper_cpp_s_encoder_beside_a_ggml_file_is_used(tiny_ggml, tmp_path, home):
    (tmp_path / "ggml-tiny-q5_0.bin").symlink_to(tiny_ggml)
    shutil.copytree(
        tiny_ggml.with_name("ggml-tiny-encoder.mlpackage"), tmp_path / "ggml-tiny-encoder.mlmodelc"
    )
    with load_model(tmp_path / "ggml-tiny-q5_0.bin", "simulator", compute_units="cpu") as model:
        assert words(model.transcribe(TRAIN).text) == TRAIN_WORDS
    assert not list(home.rglob("*.mlmodelc"))


@pytest.mark.skipif(sys.platform == "darwin", reason="Core ML is here")
def test_core_ml_elsewhere_names_the_other_encoders(mini_path):
    with pytest.raises(CoreMLError, match="only on macOS"):
        load_model(mini_path, "coreml")
