import os
import shutil
import threading
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import whisper_ane
from scripts import speech_set
from tests.mock_hub import TOKEN, MockHub
from whisper_ane.common import machine
from whisper_ane.common.control import Control
from whisper_ane.common.files import locked, replacing
from whisper_ane.generator.readers import read_checkpoint
from whisper_ane.generator.sources import Source
from whisper_ane.speakers import models

BUNDLES = {"mini_source", "tiny_path", "tiny_cpu_path", "base_path", "base_en_path"}

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads it once, when it is imported
os.environ["NUMBA_DISABLE_JIT"] = "1"  # openai-whisper's DTW takes longer to compile than to run
if "PYTEST_XDIST_WORKER" in os.environ:  # the other test process has the other core
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The quick subset makes no bundle, which alone takes from 10 s to a minute."""
    for item in items:
        if BUNDLES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def pytest_runtest_setup(item):
    if item.get_closest_marker("mac") and not machine.is_apple_silicon():
        pytest.skip("needs Apple Silicon")


@pytest.fixture(scope="session", autouse=True)
def shared_home(tmp_path_factory):
    """Models are generated once for all test processes. WHISPER_ANE_TEST_HOME keeps them."""
    base = tmp_path_factory.getbasetemp()
    default = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "home"
    folder = Path(os.environ.get("WHISPER_ANE_TEST_HOME", default))
    os.environ["WHISPER_ANE_HOME"] = str(folder)
    return folder


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty one, for this test alone."""
    monkeypatch.setenv("WHISPER_ANE_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def once(shared_home):
    """Makes a file or folder the first time that any test process asks for it."""

    def get(name, make):
        path = shared_home / "made" / name
        with locked(path.with_name(f"{name}.lock")):
            if not path.exists():
                make(path)
        return path

    return get


# A conversion to Core ML is the costliest thing that a test can ask for. Only `mini_path`,
# `tiny_path`, `base_en_path` and `whisper_cpp_folder` need one.


@pytest.fixture(scope="session")
def tiny_path():
    return whisper_ane.generate(
        "tiny", decoder_weights="f16", short_windows=False, merge_frames=False
    )


@pytest.fixture(scope="session")
def base_en_path():
    return whisper_ane.generate("base.en")


@pytest.fixture(scope="session")
def tiny_cpu_path():
    return whisper_ane.generate("tiny", "tiny-cpu", decoder_weights="f16", cpu_only=True)


@pytest.fixture(scope="session")
def base_path():
    return whisper_ane.generate("base", "base-cpu", cpu_only=True)


@pytest.fixture(scope="session")
def mini_source(once):
    def make(path):
        from tests.oracles import random_model

        random_model().save_pretrained(path)

    return once("mini", make)


@pytest.fixture(scope="session")
def mini_path(mini_source):
    """Random weights: quick, for tests that need no real text."""
    return whisper_ane.generate(
        mini_source, short_windows=False, merge_frames=False, skip_speech_check=True
    )


@pytest.fixture
def mini_copy(mini_path, home):
    return shutil.copytree(mini_path, home / "models/mini")


@pytest.fixture(scope="session")
def whisper_cpp_folder(once, tiny_cpu_path):
    """ggml-tiny-cpu.bin and its Core ML encoder."""
    return once("whisper.cpp", lambda path: whisper_ane.export(tiny_cpu_path, path, "whisper.cpp"))


@pytest.fixture(scope="session")
def tiny_ggml(once):
    """It runs on the q8_0 kernels, which makes it the quickest model that gives real text."""

    def make(path):
        checkpoint = read_checkpoint(Source.parse("tiny"), Control())
        with replacing(path) as draft:
            checkpoint.write_ggml(draft)

    return once("ggml-tiny.bin", make)


@pytest.fixture(scope="session")
def tiny(tiny_ggml):
    with whisper_ane.load_model(tiny_ggml, "cpu") as model:
        yield model


@pytest.fixture(scope="session")
def exact_tiny(tiny_cpu_path):
    """All arithmetic in float32."""
    with whisper_ane.load_model(tiny_cpu_path, "cpu", kernels="numpy") as model:
        yield model


@pytest.fixture(scope="session")
def base(base_path):
    with whisper_ane.load_model(base_path, "cpu", threads=1) as model:
        yield model


@pytest.fixture(scope="session")
def speaker_model():
    """The hub's own, unless the environment names a copy or one lies beside the speech set."""
    copy = speech_set.FOLDER.parent / "speakers/campplus.onnx"
    if copy.exists():
        os.environ.setdefault(models.MODEL_VARIABLE, str(copy))
    return models.find_embedding_model(None, Control())


@pytest.fixture
def mock_hub(tmp_path, monkeypatch):
    """For child processes: the hub's client reads its settings once."""
    with MockHub() as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        monkeypatch.delenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", raising=False)
        yield hub
        hub.shutdown()
