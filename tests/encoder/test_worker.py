"""The process that owns Core ML, and what happens when it fails."""

import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.encoder.helpers import ANE, CPU, GPU, mark_prepared, same, simulated, warnings
from tests.support import TRAIN, WEATHER, clip, is_alive, join, python, start, until
from whisper_ane import Cancelled, CoreMLError, OptionError, WhisperAneError
from whisper_ane.bundle import store
from whisper_ane.common.control import Control
from whisper_ane.encoder.coreml import limits
from whisper_ane.encoder.coreml.encoder import CoreMLEncoder
from whisper_ane.kernels import load_kernels

pytestmark = pytest.mark.slow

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
    "no_speech_threshold": None,
    "short_windows": False,
}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("nan", "NaN"),
        ("crash", "signal 9"),
        ("refuse", "cannot load"),
        ("hang_in_load", "load step passed its time limit"),
        ("hang_in_predict", "encode step passed its time limit"),
    ],
)
def test_the_gpu_takes_a_failed_window_and_the_ane_gets_another_try(
    faults, mini_path, fault, cause, caplog
):
    mark_prepared(faults, mini_path)
    faults.plan(**{fault: [ANE]})
    with simulated(mini_path, "ane") as model:
        rescued = model.encode(clip(TRAIN))
        faults.plan()
        faults.pass_time(11)
        later = model.encode(clip(TRAIN))
    assert (rescued.compute_units, later.compute_units) == ("gpu", "ane")
    assert same(rescued, later)
    (warning,) = warnings(caplog)
    assert cause in warning
    assert not faults.events("compile")  # a new copy would lose macOS's preparation


def test_when_every_unit_fails_the_error_has_a_cure_and_the_model_lives(faults, mini_path):
    faults.plan(nan=[CPU, GPU])
    with simulated(mini_path, "gpu") as model:
        with pytest.raises(CoreMLError, match=r"NaN.*whisper-ane doctor"):
            model.encode(clip(TRAIN))
        faults.plan()
        assert model.encode(clip(TRAIN)).compute_units == "gpu"


def test_the_cpu_encoder_is_the_last_resort_but_not_for_ever(faults, mini_path, caplog):
    faults.plan(crash=[GPU, CPU])
    bundle, kernels = store.open_bundle(mini_path), load_kernels(threads=1)
    encoder = CoreMLEncoder(bundle, kernels, "gpu", simulated=True, may_use_cpu=True)
    silence = np.zeros((3000, 80), np.float32)
    window = encoder.submit(silence, Control())()
    assert (window.encoder, window.compute_units) == ("cpu", None)
    assert encoder.name == "cpu" and "cpu encoder takes over" in caplog.text
    faults.plan()
    faults.pass_time(301)
    window = encoder.submit(silence, Control())()
    assert (window.encoder, window.compute_units) == ("simulator", "gpu")
    assert encoder.name == "simulator"
    encoder.close()


def test_a_result_names_every_encoder_that_ran(faults, mini_path):
    with simulated(mini_path, "cpu") as model:
        encoder = model.engine.encoder
        encoder._may_use_cpu = True  # as with encoder="auto" on a Mac
        submit = encoder.submit

        def fail_after_the_first(*arguments):
            window = submit(*arguments)()
            faults.plan(nan=[GPU, CPU])
            return lambda: window

        encoder.submit = fail_after_the_first
        result = model.transcribe(join(TRAIN, 40, WEATHER), vad=False, **QUICK)
    assert (result.encoder, result.compute_units) == ("simulator+cpu", ["cpu"])


def test_a_first_compile_for_the_gpu_that_takes_minutes_is_not_a_hang(faults, mini_path, caplog):
    faults.plan(slow_load=[GPU])
    with simulated(mini_path, "gpu") as model:
        until(lambda: len(faults.events("load")) == 2)
        faults.plan(slow_predict=[GPU])
        assert model.encode(clip(TRAIN)).compute_units == "gpu" and not warnings(caplog)
        faults.plan(hang_in_predict=[GPU])
        assert model.encode(clip(TRAIN)).compute_units == "cpu"


def test_a_killed_worker_loses_no_window(faults, mini_path):
    clips = [clip(TRAIN), clip(WEATHER), clip(TRAIN)[::-1]]
    with simulated(mini_path, "gpu") as model, ThreadPoolExecutor(3) as pool:
        expected = list(map(model.encode, clips))
        buffers = {(event["path"], *event["buffers"]) for event in faults.events("predict")}
        assert len(buffers) == 2  # each package keeps one, as Core ML releases its input late
        faults.plan(stall_predict=[GPU])
        found = pool.map(model.encode, clips)
        os.kill(until(lambda: faults.events("stall_predict"))[0]["pid"], signal.SIGKILL)
        assert all(map(same, found, expected))


def test_the_next_windows_are_encoded_while_the_caller_has_this_one(faults, mini_path):
    with simulated(mini_path, "cpu") as model:
        segments = model.segments(join(TRAIN, 28, WEATHER, 28, TRAIN), batch_size=1, **QUICK)
        next(segments)
        until(lambda: len(faults.events("predict")) >= 4)
        result = segments.result()
    assert result.segments[-1].end < 10
    assert (result.encoder, result.compute_units) == ("simulator", ["cpu"])


def test_cancel_does_not_wait_for_core_ml(faults, mini_path):
    faults.plan(stall_predict=[CPU])
    cancel = threading.Event()
    with simulated(mini_path, "cpu") as model, ThreadPoolExecutor(1) as pool:
        encoding = pool.submit(model.encode, clip(TRAIN), cancel=cancel)
        until(lambda: faults.events("stall_predict"))
        cancel.set()
        assert isinstance(encoding.exception(), Cancelled)
    assert not faults.events("predict")


def test_an_unguarded_script_s_worker_dies_with_it_while_core_ml_holds_the_gil(
    faults, mini_path, tmp_path
):
    faults.plan(stall_predict=[CPU])
    (tmp_path / "script.py").write_text(SCRIPT)
    with start(sys.executable, "-u", tmp_path / "script.py", mini_path) as parent:
        worker = until(lambda: faults.events("stall_predict"))[0]["pid"]
        parent.kill()
        assert parent.stdout.read() == "started\n"
    until(lambda: not is_alive(worker))
    assert not faults.events("predict")


def test_a_notebook_starts_it(mini_path):
    # No main file, no real stdout, and a running event loop.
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
        simulated(mini_path, "cpu")


@pytest.mark.parametrize("factor", ["soon", "0", "-1", "nan"])
def test_a_wrong_time_limit_factor_is_refused(mini_path, monkeypatch, factor):
    monkeypatch.setenv(limits.FACTOR_VARIABLE, factor)
    with pytest.raises(OptionError, match="a number above 0"):
        simulated(mini_path, "cpu")
