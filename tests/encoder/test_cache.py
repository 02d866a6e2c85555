"""Compiling, and the first load for the Neural Engine, over the simulator."""

import json
import shutil
import signal
import sys

import pytest

from tests.support import COMMAND, TRAIN, TRAIN_WORDS, cli, clip, start, until, words
from whisper_ane import load_model

linux_only = pytest.mark.skipif(sys.platform == "darwin", reason="there the simulator avoids xcrun")


def encode(path, units="cpu"):
    with load_model(path, "simulator", compute_units=units) as model:
        return model.encode(clip(TRAIN))


def short_run(path):
    return [
        "run",
        TRAIN,
        "--model",
        path,
        "--encoder",
        "simulator",
        "--temperature-increment-on-fallback",
        "None",
    ]


def cache_state(path):
    return json.loads(cli("doctor", path, "--json").stdout)["models"][str(path)][
        "simulator's cache"
    ]


@linux_only
@pytest.mark.parametrize(
    ("xcrun", "compiler"), [("whole", "coremlc"), ("lacking", "compile"), (None, "compile")]
)
def test_it_compiles_once_with_or_without_xcode(faults, mini_path, xcrun, compiler):
    if xcrun:
        faults.add_xcrun(lacks_coremlc=xcrun == "lacking")
    encode(mini_path), encode(mini_path)
    compiles = [event["event"] for event in faults.events() if "package" in event]
    loads = [event["path"] for event in faults.events("load")]
    assert compiles == [compiler] * 2  # the encoder, and the cross K/V
    assert loads[:2] == loads[2:]


@linux_only
def test_two_processes_starting_together_compile_once(faults, mini_path):
    faults.add_xcrun()
    processes = [start(*COMMAND, *short_run(mini_path), "--compute-units", "cpu") for _ in range(2)]
    assert processes[0].communicate() == processes[1].communicate()
    assert (len(faults.events("load")), len(faults.events("coremlc"))) == (4, 2)


def test_a_damaged_copy_is_rebuilt(faults, mini_path, home):
    before = encode(mini_path)
    next(home.glob("compiled/*/*/*.mlmodelc/**/weight.bin")).write_bytes(b"cut")
    assert (encode(mini_path).layers[0] == before.layers[0]).all()
    assert len(faults.events("compile")) == 3


def test_a_copied_bundle_uses_the_same_compiled_path(faults, mini_path, tmp_path):
    encode(mini_path), encode(shutil.copytree(mini_path, tmp_path / "My App.app/model"))
    assert len(faults.events("compile")) == 2


def test_text_comes_while_the_first_load_holds_its_gil(faults, tiny_path):
    faults.plan(slow_first_load=True)
    done = cli(*short_run(tiny_path), "--timings")
    assert words(done.stdout) == TRAIN_WORDS
    assert not faults.events("specialize")
    assert "finishes even if this one ends" in done.stderr and "simulator gpu" in done.stderr
    assert cache_state(tiny_path).startswith("being prepared")


def test_two_short_runs_specialize_once_and_the_third_is_on_the_ane(faults, mini_path):
    faults.plan(slow_first_load=True)
    cli(*short_run(mini_path)), cli(*short_run(mini_path))
    faults.plan()
    until(lambda: cache_state(mini_path) == "compiled and prepared for the ANE")
    assert encode(mini_path, "auto").compute_units == "ane"
    assert len(faults.events("specialize")) == 2  # once for each package


def test_a_running_model_moves_to_the_ane(faults, mini_path):
    faults.plan(slow_first_load=True)
    with load_model(mini_path, "simulator") as model:
        assert model.encode(clip(TRAIN)).compute_units == "gpu"
        faults.plan()
        until(lambda: model.encode(clip(TRAIN)).compute_units == "ane")


def test_waiting_for_the_ane_shows_progress_and_takes_ctrl_c(faults, mini_path):
    faults.plan(slow_first_load=True)
    process = start(*COMMAND, *short_run(mini_path), "--compute-units", "ane")
    assert any("load: preparing the Neural Engine" in line for line in process.stderr)
    process.send_signal(signal.SIGINT)
    assert process.communicate()[1] == "error: Interrupted.\n"
    assert process.returncode == 130 and not faults.events("specialize")


def test_after_macos_drops_its_cache_the_text_still_does_not_wait(faults, mini_path):
    encode(mini_path, "ane")
    faults.evict()
    faults.plan(slow_first_load=True)
    assert encode(mini_path, "auto").compute_units == "gpu"
