"""More than one worker on the same queue: `ane+gpu`, and a second one for the Neural Engine."""

import os
import signal
from types import SimpleNamespace

import numpy as np
import pytest

from tests.encoder.helpers import ANE, GPU, mark_prepared, same, simulated, warnings
from tests.support import is_alive, until
from whisper_ane.common.control import Control
from whisper_ane.encoder.coreml import loaded_worker, supervisor

pytestmark = pytest.mark.slow

MELS = np.random.default_rng(0).standard_normal((4, 3000, 80), np.float32)


def submit_all(model):
    return [model.engine.encoder.submit(mel, Control()) for mel in MELS]


def loaded_workers(faults, units):
    """The processes that have loaded both of the model's packages."""
    loads = [event["pid"] for event in faults.events("load") if event["units"] == units]
    return [pid for pid in dict.fromkeys(loads) if loads.count(pid) == 2]


def test_both_engines_take_what_they_can_and_the_results_keep_their_order(
    faults, mini_path, caplog
):
    mark_prepared(faults, mini_path)
    with simulated(mini_path, "ane+gpu") as model:
        expected = [model.engine.encoder.submit(mel, Control())() for mel in MELS]
        (gpu_worker,) = until(lambda: loaded_workers(faults, GPU))

        for busy, name_of_free in [(ANE, "gpu"), (GPU, "ane")]:
            done_before = len(faults.events("predict"))
            faults.plan(stall_predict=[busy])
            pending = submit_all(model)
            until(lambda: len(faults.events("predict")) == done_before + 6)  # noqa: B023
            faults.plan()
            windows = [finish() for finish in pending]
            assert [window.compute_units for window in windows].count(name_of_free) == 3
            assert all(map(same, windows, expected))
        assert not warnings(caplog)

        stalls = len(faults.events("stall_predict"))
        faults.plan(stall_predict=[GPU])
        pending = submit_all(model)
        until(lambda: len(faults.events("stall_predict")) > stalls)
        os.kill(gpu_worker, signal.SIGKILL)
        windows = [finish() for finish in pending]
        assert {window.compute_units for window in windows} == {"ane"}
        assert all(map(same, windows, expected))
        assert "extra worker on the gpu failed" in caplog.text


def test_a_second_worker_comes_for_a_backlog_and_goes_when_idle(faults, mini_path, monkeypatch):
    monkeypatch.setattr(supervisor, "LOST_SECONDS", 1e-9)
    monkeypatch.setattr(supervisor, "IDLE_SECONDS", 2)
    mark_prepared(faults, mini_path)
    with simulated(mini_path, "ane") as model:
        expected = [model.engine.encoder.submit(mel, Control())() for mel in MELS]
        assert len(loaded_workers(faults, ANE)) == 1  # one window at a time needs no second

        assert all(map(same, [finish() for finish in submit_all(model)], expected))
        until(lambda: len(loaded_workers(faults, ANE)) == 2)
        first, second = loaded_workers(faults, ANE)
        faults.plan(stall_predict=[ANE])
        pending = submit_all(model)
        until(lambda: {event["pid"] for event in faults.events("stall_predict")} == {first, second})
        faults.plan()
        assert all(map(same, [finish() for finish in pending], expected))

        until(lambda: not is_alive(second))
        assert is_alive(first)


def test_windows_start_one_quickest_encoding_apart(monkeypatch):
    waits, pacer = [], loaded_worker.Pacer()
    monkeypatch.setattr(
        loaded_worker, "time", SimpleNamespace(monotonic=lambda: 5.0, sleep=waits.append)
    )
    for kind, seconds in [("full", 0.06), ("full", 0.11), ("short", 0.02)]:
        pacer.record(kind, seconds)
    for kind in ("full", "short", "full"):
        pacer.wait_for_turn(kind)
    assert waits == pytest.approx([0, 0.06, 0.08])
