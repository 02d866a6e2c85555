"""Compiling, and the first load for the Neural Engine, over the simulator."""

import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.encoder.helpers import ANE, encode, mark_prepared, simulated, stages_of, warnings
from tests.support import COMMAND, TRAIN, cli, clip, start, until
from whisper_ane.diagnosis import diagnose

linux_only = pytest.mark.skipif(sys.platform == "darwin", reason="there the simulator avoids xcrun")


class FakeCoremltools:
    """Enough of it for the cache's own logic."""

    def __init__(self, failing_loads=0):
        self.compiled, self.failing_loads = [], failing_loads
        self.ComputeUnit = {ANE: ANE}
        self.utils = self.models = SimpleNamespace(
            compile_model=self.compile_model, CompiledMLModel=self.load
        )

    def compile_model(self, package, destination):
        self.compiled.append(package)
        shutil.copytree(package, destination)

    def load(self, path, units):
        self.failing_loads -= 1
        if self.failing_loads >= 0:
            raise RuntimeError("cannot load")
        return path


def short_run(path, *flags):
    one_attempt = ["--temperature-increment-on-fallback", "None", "--no-short-windows"]
    return ["run", TRAIN, "--model", path, "--encoder", "simulator", *one_attempt, *flags]


def cache_state(path):
    return diagnose(str(path))["models"][str(path)]["simulator's cache"]


@linux_only
@pytest.mark.parametrize("xcrun", ["whole", "lacking", None])
def test_two_callers_compile_once_with_or_without_xcode(faults, mini_path, xcrun):
    if xcrun:
        faults.add_xcrun(lacks_coremlc=xcrun == "lacking")
    coremltools, stage = FakeCoremltools(), stages_of(mini_path)[0]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(stage.compile, [coremltools] * 2))
    compiles = len(faults.events("coremlc")), len(coremltools.compiled)
    assert compiles == ((1, 0) if xcrun == "whole" else (0, 1))
    assert stage.is_compiled()


def test_a_copied_bundle_uses_the_same_compiled_path(home, mini_path, tmp_path):
    copy = shutil.copytree(mini_path, tmp_path / "My App.app/model")
    assert stages_of(copy)[0].compiled == stages_of(mini_path)[0].compiled


def test_a_load_that_fails_for_a_passing_reason_keeps_the_compiled_copy(home, mini_path):
    coremltools, stage = FakeCoremltools(failing_loads=1), stages_of(mini_path)[0]
    stage.compile(coremltools)
    with pytest.raises(RuntimeError):
        stage.load(coremltools, ANE)
    assert stage.load(coremltools, ANE) == str(stage.compiled)
    assert len(coremltools.compiled) == 1


@pytest.mark.parametrize("keeps_size_and_time", [False, True])
def test_a_damaged_copy_is_rebuilt(home, mini_path, keeps_size_and_time):
    coremltools, stage = FakeCoremltools(int(keeps_size_and_time)), stages_of(mini_path)[0]
    stage.compile(coremltools)
    (weights,) = stage.compiled.rglob("weight.bin")
    sound, status = weights.read_bytes(), weights.stat()
    weights.write_bytes(bytes(len(sound)) if keeps_size_and_time else b"cut")
    os.utime(weights, ns=(status.st_atime_ns, status.st_mtime_ns))
    stage.compile(coremltools)
    stage.load(coremltools, ANE)
    assert weights.read_bytes() == sound


@pytest.mark.slow
def test_short_runs_get_text_at_once_and_prepare_the_ane_once(faults, mini_path):
    faults.plan(stall_preparing=[ANE])
    done = cli(*short_run(mini_path, "--timings"))
    assert "finishes even if this one ends" in done.stderr and "simulator gpu" in done.stderr
    assert cache_state(mini_path).startswith("being prepared")
    with simulated(mini_path, "auto") as model:
        assert model.encode(clip(TRAIN)).compute_units == "gpu"
        faults.plan()
        until(lambda: cache_state(mini_path) == "compiled and prepared for the ANE")
        assert model.encode(clip(TRAIN)).compute_units == "ane"
    prepared = [event["path"] for event in faults.events("prepare")]
    assert len(prepared) == len(set(prepared)) == len(faults.events("compile"))


@pytest.mark.slow
def test_waiting_for_the_ane_shows_progress_and_takes_ctrl_c(faults, mini_path):
    faults.plan(stall_preparing=[ANE])
    process = start(*COMMAND, *short_run(mini_path, "--compute-units", "ane"))
    assert any("load: preparing the Neural Engine" in line for line in process.stderr)
    process.send_signal(signal.SIGINT)
    assert process.communicate()[1] == "error: Interrupted.\n"
    assert process.returncode == 130 and not faults.events("prepare")


@pytest.mark.slow
def test_a_first_load_that_never_returns_ends_on_the_gpu(faults, mini_path, caplog):
    faults.plan(hang_in_load=[ANE])
    assert encode(mini_path, "ane").compute_units == "gpu"
    (warning,) = warnings(caplog)
    assert "load step passed its time limit" in warning
    assert any("time limit" in problem for problem in diagnose(str(mini_path))["problems"])


@pytest.mark.slow
def test_after_an_eviction_the_gpu_stands_in_until_the_ane_is_back(faults, mini_path, caplog):
    mark_prepared(faults, mini_path)
    faults.evict()
    faults.plan(seconds_to_prepare=5, stall_preparing=[ANE])
    with simulated(mini_path, "auto") as model:
        assert model.encode(clip(TRAIN)).compute_units == "gpu"
        faults.plan()
        until(lambda: cache_state(mini_path) == "compiled and prepared for the ANE")
        assert model.encode(clip(TRAIN)).compute_units == "ane"
    assert not warnings(caplog) and not diagnose(str(mini_path))["problems"]


@pytest.mark.slow
def test_a_cache_that_never_hits_is_named_and_not_filled_again(faults, mini_path, caplog):
    mark_prepared(faults, mini_path)
    faults.plan(cache_never_hits=True, seconds_to_prepare=5)
    with simulated(mini_path, "auto") as model:
        model.encode(clip(TRAIN))
        until(lambda: cache_state(mini_path) == "compiled and prepared for the ANE")
        assert model.encode(clip(TRAIN)).compute_units == "gpu"
    assert cache_state(mini_path) == "compiled and prepared for the ANE"
    (warning,) = warnings(caplog)
    (problem,) = diagnose(str(mini_path))["problems"]
    assert "repeats it at every load" in warning and "repeats it at every load" in problem
