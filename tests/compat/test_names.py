"""The peers' names for models."""

import pytest
from faster_whisper.utils import _MODELS

from whisper_ane import ModelError
from whisper_ane.bundle.stock import stock_name
from whisper_ane.compat.names import resolve_model


def test_each_of_faster_whisper_s_names_means_the_original(loaded):
    for name, hub_id in _MODELS.items():
        original = stock_name(name) or f"distil-whisper/{name}"
        assert resolve_model(name) == resolve_model(hub_id) == original


@pytest.mark.parametrize(
    ("name", "original"),
    [
        ("mlx-community/whisper-base.en-mlx", "base.en"),
        ("mlx-community/whisper-large-v3-turbo-q4", "large-v3-turbo"),
        ("mlx-community/whisper-small-mlx-8bit", "small"),
        ("openai/whisper-large", "large-v1"),
        ("someone/whisper-small-hindi", "someone/whisper-small-hindi"),
    ],
)
def test_hub_ids(loaded, name, original):
    assert resolve_model(name) == original


@pytest.mark.parametrize(
    ("files", "kind"), [(["weights.npz"], "MLX"), (["model.bin", "vocabulary.txt"], "CTranslate2")]
)
def test_a_converted_folder_is_refused_with_the_cure(tmp_path, files, kind):
    for name in [*files, "config.json"]:
        (tmp_path / name).touch()
    with pytest.raises(ModelError, match=f"{kind}.*Name the model that it was made from"):
        resolve_model(tmp_path)


def test_checkpoints_of_one_name_become_different_models(home, tmp_path, monkeypatch):
    monkeypatch.setattr("whisper_ane.generator.generate", lambda source, name, **_: name)
    paths = [tmp_path / "base.pt", tmp_path / "tuned/base.pt"]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    assert len({"base", *map(resolve_model, paths)}) == 3
