"""The process that owns Core ML, and what happens when it fails."""

import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support import TRAIN, WEATHER, clip, is_alive, join, python, run, start, until
from whisper_ane import Cancelled, CoreMLError, WhisperAneError, load_model

SCRIPT = """
import sys, whisper_ane
print("started")
model = whisper_ane.load_model(sys.argv[1], "simulator", compute_units="cpu")
print(model.encode([0.0, 0.1]).compute_units)
"""
QUICK = {
    "language": "en",
    "temperature": 0,
    "sample_len": 4,
    "without_timestamps": True,
    "vad": False,
    "no_speech_threshold": None,
}


def same(a, b):
    return all(map(np.array_equal, a.layers, b.layers))


@pytest.fixture(scope="module")
def expected(mini_path):
    with load_model(mini_path, "simulator", compute_units="cpu") as model:
        return model.encode(clip(TRAIN))


@pytest.mark.parametrize("fault", ["nan", "crash", "refuse"])
def test_a_failed_window_is_done_again_on_other_units(expected, faults, mini_path, fault, caplog):
    faults.plan(**{fault: ["CPU_AND_NE"]})
    with load_model(mini_path, "simulator", compute_units="ane") as model:
        window = model.encode(clip(TRAIN))
    assert window.compute_units == "gpu" and same(window, expected)
    assert [record.levelname for record in caplog.records].count("WARNING") == 1


def test_when_every_unit_fails_the_error_has_a_cure_and_the_model_lives(
    expected, faults, mini_path
):
    faults.plan(nan=["CPU_AND_GPU", "CPU_ONLY"])
    with load_model(mini_path, "simulator", compute_units="gpu") as model:
        with pytest.raises(CoreMLError, match=r"NaN.*whisper-ane doctor"):
            model.encode(clip(TRAIN))
        faults.plan()
        assert same(model.encode(clip(TRAIN)), expected)


def test_a_killed_worker_loses_no_window(faults, mini_path):
    clips = [clip(TRAIN), clip(WEATHER), clip(TRAIN)[::-1], clip(WEATHER)[::2]]
    with (
        load_model(mini_path, "simulator", compute_units="gpu") as model,
        ThreadPoolExecutor(4) as pool,
    ):
        expected = list(map(model.encode, clips))
        faults.plan(slow_predict=True)
        found = pool.map(model.encode, clips)
        os.kill(until(lambda: faults.events("slow_predict"))[0]["pid"], signal.SIGKILL)
        faults.plan()
        assert all(map(same, found, expected))


def test_each_package_keeps_one_input_buffer(faults, mini_path):
    with load_model(mini_path, "simulator", compute_units="cpu") as model:
        result = model.transcribe(join(TRAIN, 28, WEATHER, 28, TRAIN), **QUICK)
    predictions = [(event["path"], event["buffer"]) for event in faults.events("predict")]
    assert len(predictions) >= 6 and len(set(predictions)) == 2
    assert (result.encoder, result.compute_units) == ("simulator", ["cpu"])


def test_the_next_windows_are_encoded_while_the_caller_has_this_one(faults, mini_path):
    with load_model(mini_path, "simulator", compute_units="cpu") as model:
        segments = model.segments(join(TRAIN, 5, WEATHER, 5, TRAIN), **{**QUICK, "vad": True})
        next(segments)
        until(lambda: len(faults.events("predict")) >= 6)
        assert segments.result().segments[-1].end < 10


def test_cancel_does_not_wait_for_core_ml(faults, mini_path):
    faults.plan(slow_predict=True)
    cancel = threading.Event()
    with (
        load_model(mini_path, "simulator", compute_units="cpu") as model,
        ThreadPoolExecutor(1) as pool,
    ):
        encoding = pool.submit(model.encode, clip(TRAIN), cancel=cancel)
        until(lambda: faults.events("slow_predict"))
        cancel.set()
        assert isinstance(encoding.exception(), Cancelled)
    assert not faults.events("predict")


def test_the_worker_dies_with_its_parent_even_while_core_ml_holds_the_gil(faults, mini_path):
    faults.plan(slow_predict=True)
    with start(sys.executable, "-c", SCRIPT, mini_path) as parent:
        worker = until(lambda: faults.events("slow_predict"))[0]["pid"]
        parent.kill()
    until(lambda: not is_alive(worker))
    assert not faults.events("predict")


def test_an_unguarded_script_and_a_notebook_start_it(mini_path, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    assert run(sys.executable, tmp_path / "script.py", mini_path).stdout == "started\ncpu\n"
    # Like a notebook: no main file, no real stdout, and a running event loop.
    notebook = f"""
import asyncio, io, sys
sys.stdout = shown = io.StringIO()
async def cell(): exec({SCRIPT!r})
asyncio.run(cell())
sys.__stdout__.write(shown.getvalue())"""
    assert python(notebook, mini_path).stdout == "started\ncpu\n"


def test_a_frozen_app_that_forgets_freeze_support_is_told(mini_path, monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    with pytest.raises(WhisperAneError, match=r"Call whisper_ane.freeze_support\(\)"):
        load_model(mini_path, "simulator")
