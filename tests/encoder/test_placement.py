"""`doctor` on a pretend Mac: Apple's MLComputePlan wrapper over a made-up plan."""

import pytest

from tests.support import TRAIN, clip
from whisper_ane import load_model
from whisper_ane.cli import diagnosis
from whisper_ane.common import machine
from whisper_ane.encoder.coreml.cache import Stage


@pytest.mark.parametrize("on_cpu", [[], ["einsum"]])
def test_the_share_of_operations_on_the_ane(faults, mini_path, monkeypatch, on_cpu):
    faults.plan(on_cpu=on_cpu)
    with load_model(mini_path, "simulator", compute_units="ane") as model:
        model.encode(clip(TRAIN))
    of = Stage.of
    monkeypatch.setattr(Stage, "of", lambda package, simulated: of(package, True))
    monkeypatch.setattr(diagnosis, "runtime_problem", lambda _: None)
    monkeypatch.setattr(machine, "is_apple_silicon", lambda: True)
    monkeypatch.setattr(machine, "macos_version", lambda: (14, 4))
    report = diagnosis.diagnose(str(mini_path))
    assert report["models"][str(mini_path)]["operations"].get("cpu", 0) == 8 * len(on_cpu)
    assert any(
        "planned for the Neural Engine" in problem for problem in report["problems"]
    ) == bool(on_cpu)


@pytest.mark.mac
def test_real_core_ml_gives_a_plan(base_path):
    with load_model(base_path, "coreml", compute_units="ane") as model:
        model.warm_up()
    if machine.macos_version() < (14, 4):
        pytest.skip("MLComputePlan needs macOS 14.4")
    assert sum(diagnosis.diagnose("base")["models"]["base"]["operations"].values()) > 100
