"""models, doctor, bench, export and listen."""

import json
import sys
import types

import numpy as np
import pytest

from tests.support import TRAIN, TRAIN_WORDS, WEATHER, WEATHER_WORDS, cli, clip, join, words
from whisper_ane import AudioError, load_model
from whisper_ane.audio.microphone import Microphone


def test_models_list_path_verify_and_remove(mini_copy, home):
    assert cli("models").stdout.startswith("mini ")
    assert cli("models", "path", "mini").stdout == f"{mini_copy}\n"
    assert cli("models", "verify").stdout == "mini: ok\n"
    with load_model("mini", "simulator", compute_units="cpu") as model:
        model.warm_up()
    assert list(home.glob("compiled/*"))
    with (mini_copy / "decoder.ggml").open("r+b") as file:
        file.seek(-500, 2)
        file.write(b"rot")
    assert "decoder.ggml" in cli("models", "verify", "mini", status=1).stderr
    assert "damaged" in cli("export", "mini", "-o", home / "mini.zip", status=1).stderr
    cli("models", "remove", "mini")
    assert not list(home.glob("*/*"))
    assert "no generated model" in cli("models", "remove", "mini", status=1).stderr


def test_doctor(mini_copy):
    report = json.loads(cli("doctor", "--json").stdout)
    assert {"chip", "system", "python", "coremltools", "compiler", "kernels"} <= report.keys()
    assert report["models"]["mini"]["cache"].startswith("not compiled")
    (mini_copy / "decoder.ggml").unlink()
    assert "decoder.ggml is missing. Make it again" in cli("doctor", "mini", status=1).stdout


def test_bench(mini_path):
    (row, *_) = json.loads(cli("bench", mini_path, "--json", "--runs", "1").stdout)["results"]
    assert all(
        row[f"{stage}_ms"] > 0 for stage in ("load", "mel", "encode", "pack", "prompt", "per_token")
    )
    table = cli(
        "bench", mini_path, "--runs", "1", "--encoder", "simulator", "--compute-units", "gpu"
    ).stdout
    assert table.startswith("chip: ") and "| simulator gpu |" in table


def test_listen_to_pcm_on_stdin(tiny_ggml):
    pcm = (join(TRAIN, 2, WEATHER) * 32767).astype("<i2").tobytes()
    lines = cli("listen", "--model", tiny_ggml, input=pcm).stdout.decode().splitlines()
    assert list(map(words, lines)) == [TRAIN_WORDS, WEATHER_WORDS]


@pytest.fixture
def sounddevice(monkeypatch):
    """Its stream delivers `sounddevice.sound` at once."""

    class InputStream:
        def __init__(self, rate, callback, **_):
            self.start = lambda: callback(fake.sound[:, None], len(fake.sound), None, None)
            self.close = lambda: None

    def query_devices(device=None, kind=None):
        if device is not None:
            raise ValueError(device)
        own = {"name": "Built-in", "max_input_channels": 1, "default_samplerate": 16_000.0}
        return own if kind else [own]

    fake = types.SimpleNamespace(
        InputStream=InputStream, query_devices=query_devices, PortAudioError=OSError
    )
    monkeypatch.setitem(sys.modules, "sounddevice", fake)
    return fake


def test_a_missing_microphone_is_explained(sounddevice):
    with pytest.raises(AudioError, match=r"no microphone 'USB'\. Choose one of: Built-in"):
        Microphone("USB")
    assert "microphone" in cli("listen", "--device", "no such device", status=1).stderr


@pytest.mark.parametrize("allowed", [True, False])
def test_pure_silence_points_to_the_permission(sounddevice, caplog, allowed):
    sounddevice.sound, heard = clip(TRAIN) * allowed, []
    with Microphone().recording(heard.append):
        assert np.array_equal(heard[0], sounddevice.sound)
    assert ("Privacy & Security" in caplog.text) != allowed
