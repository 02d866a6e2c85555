"""A window is labelled `ane` only if nothing shows that it ran elsewhere."""

import numpy as np
import pytest

from tests.encoder.helpers import ANE, GPU, encode, stages_of, warnings
from whisper_ane import load_model
from whisper_ane.common import machine
from whisper_ane.diagnosis import diagnose
from whisper_ane.encoder.coreml import placement
from whisper_ane.generator.probe import Probe


def self_check(path, folder):
    stage = stages_of(path)[0]

    def check():
        (outputs,) = probe.run(stage, [{"input": np.zeros((1, 80, 1, 3000), np.float32)}])
        assert outputs["output"].shape == (1, 64, 1, 1500)

    with Probe(folder) as probe:
        probe.simulated = True
        assert probe.check_on_any_units(check) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause"),
    [({"ane_compiler_fails": True}, "ANECCompile"), ({"on_cpu": "all"}, "only 0% of")],
)
def test_a_silent_move_to_the_cpu_is_noticed_and_said(faults, mini_path, caplog, fault, cause):
    faults.plan(**fault)
    assert encode(mini_path, "ane").compute_units == "gpu"
    # macOS has now cached the failure, and would print nothing.
    assert encode(mini_path, "auto").compute_units == "gpu"
    assert [cause in warning for warning in warnings(caplog)] == [True, True]
    (problem,) = diagnose(str(mini_path))["problems"]
    assert cause in problem


@pytest.mark.slow
def test_a_virtual_mac_is_asked_for_its_devices_before_any_load(faults, mini_path, caplog):
    faults.plan(virtual_machine=True, hang_in_load=[ANE, "ALL"])
    assert encode(mini_path, "ane").compute_units == "gpu"
    assert encode(mini_path, "all").compute_units == "all"
    (warning,) = warnings(caplog)
    assert "virtual machine" in warning and not faults.events("hang_in_load")
    assert not diagnose(str(mini_path))["problems"]


@pytest.mark.slow
def test_doctor_shows_a_few_operations_on_the_cpu(faults, mini_path):
    faults.plan(on_cpu=["einsum", "softmax"])
    assert encode(mini_path, "ane").compute_units == "ane"
    report = diagnose(str(mini_path))
    assert report["models"][str(mini_path)]["operations"]["cpu"] == 12
    assert "planned for the Neural Engine" in report["problems"][0]


def test_float32_is_seen_in_what_apple_s_compiler_writes(tmp_path):
    line = 'tensor<{0}, [1, 384, 3000]> var_1 = conv(weight = w, x = logmel_data)[name = "op_1"];'
    (tmp_path / "model.mil").write_text(line.format("fp32"))
    assert placement.computes_in_float32(tmp_path)
    (tmp_path / "model.mil").write_text(line.format("fp16"))
    assert not placement.computes_in_float32(tmp_path)


@pytest.mark.slow
def test_a_float32_encoder_from_whisper_cpp_is_not_labelled_ane(
    faults, tiny_ggml, tmp_path, caplog
):
    import coremltools as ct
    from coremltools.converters.mil import Builder as mb

    @mb.program(input_specs=[mb.TensorSpec((1, 80, 3000))], opset_version=ct.target.macOS14)
    def encoder(logmel_data):
        x = mb.expand_dims(x=logmel_data, axes=[2])
        x = mb.conv(x=x, weight=np.ones((384, 80, 1, 1), np.float32), strides=[1, 2])
        x = mb.mul(x=x, y=x)  # or the converter would make a 1-D convolution of it
        return mb.transpose(x=mb.squeeze(x=x, axes=[2]), perm=[0, 2, 1], name="output")

    target = {"minimum_deployment_target": ct.target.macOS14, "skip_model_load": True}
    model = ct.convert(encoder, compute_precision=ct.precision.FLOAT32, **target)
    model.save(str(tmp_path / "ggml-tiny-encoder.mlpackage"))
    (tmp_path / "ggml-tiny.bin").symlink_to(tiny_ggml)
    faults.plan(no_plan=True)
    assert encode(tmp_path / "ggml-tiny.bin", "ane").compute_units == "gpu"
    assert "computes in float32" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause"),
    [({"hang_in_predict": [ANE]}, "time limit"), ({"ane_compiler_fails": True}, "ANECCompile")],
)
def test_the_self_check_goes_on_with_the_next_units(
    faults, mini_path, tmp_path, caplog, fault, cause
):
    faults.plan(**fault)
    self_check(mini_path, tmp_path)
    assert [event["units"] for event in faults.events("predict")] == [GPU]
    (warning,) = warnings(caplog)
    assert cause in warning


@pytest.mark.slow
def test_a_compute_plan_that_never_comes_does_not_cost_the_ane(faults, mini_path, tmp_path, caplog):
    faults.plan(hang_in_plan=[ANE])
    self_check(mini_path, tmp_path)
    assert faults.events("hang_in_plan") and not warnings(caplog)
    assert [event["units"] for event in faults.events("predict")] == [ANE]


@pytest.mark.mac
def test_real_core_ml_gives_a_plan(base_en_path):
    with load_model(base_en_path, "coreml", compute_units="ane") as model:
        model.warm_up()
    if machine.macos_version() < (14, 4):
        pytest.skip("MLComputePlan needs macOS 14.4")
    (facts,) = diagnose(str(base_en_path))["models"].values()
    assert sum(facts["operations"].values()) > 100
