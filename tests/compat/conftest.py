import importlib.metadata
import re
import warnings

import pytest

from tests.support import TRAIN, ffmpeg
from whisper_ane.compat import adapting, names
from whisper_ane.compat.mlx_whisper.transcribe import ModelHolder


@pytest.fixture(autouse=True)
def fresh_warnings():
    adapting.warn_unused.cache_clear()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* has no effect in whisper-ane")
        yield


@pytest.fixture
def loaded(tiny, home, monkeypatch, request):
    """The arguments of each `load_model`. It gives tiny, or base for the READMEs' large models."""
    calls, model = [], request.getfixturevalue("base") if "base" in request.fixturenames else tiny

    def load_model(name, **settings):
        calls.append((name, settings))
        return model

    monkeypatch.setattr(adapting, "load_model", load_model)
    monkeypatch.setattr(names, "_generate", lambda source, *_: source)
    monkeypatch.setattr(ModelHolder, "model", None)
    return calls


@pytest.fixture
def run_readme(base, loaded, tmp_path, monkeypatch):
    """Runs the Python in an installed package's README, with only its imports changed."""

    def run(distribution, module, until=None, **variables):
        readme = importlib.metadata.metadata(distribution).json["description"]
        for block in re.findall(r"```python\n(.*?)```", readme.partition(until or "\0")[0], re.S):
            block = block.replace(f"from {module} ", f"from whisper_ane.compat.{module} ")
            block = block.replace(f"import {module}", f"from whisper_ane.compat import {module}")
            exec(block, variables)
        return variables

    monkeypatch.chdir(tmp_path)
    ffmpeg("-i", TRAIN, tmp_path / "audio.mp3")
    return run
