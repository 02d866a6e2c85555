"""Whether a package that was loaded for the Neural Engine runs there.

Core ML moves what it cannot place to the CPU, and raises no error. Three things give it away: a
line that its compiler prints, a program in float32, and the compute plan.
"""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from whisper_ane.encoder.coreml.cache import Stage

COMPILER_FAILURES = ("ANECCompile() FAILED", "MILCompilerForANE error")
NO_ANE = "this Mac offers none, as in a virtual machine"
MIN_SHARE_ON_ANE = 0.5  # below it, "ane" would be a false label
_REFUSAL_LIFETIME_SECONDS = 24 * 3600  # the compiler is reported to fail only now and then
_DEVICES = {
    "MLNeuralEngineComputeDevice": "ane",
    "MLGPUComputeDevice": "gpu",
    "MLCPUComputeDevice": "cpu",
}


@dataclass(frozen=True)
class Placement:
    """What came of preparing one stage for the Neural Engine."""

    operations: dict[str, int] = field(default_factory=dict)  # per device; empty without a plan
    refusal: str | None = None  # why it cannot run there at all


def remember(stage: Stage, placement: Placement) -> None:
    """A later load may come from macOS's cache, and then does not print the failure again."""
    stamp = None if placement.refusal else stage.stamp()
    note = {"stamp": stamp, "time": time.time(), "placement": asdict(placement)}
    stage.note("placement").write(note)


def recall(stage: Stage) -> Placement | None:
    """None unless macOS has refused this package or prepared this very copy, as far as we know."""
    note = stage.note("placement").read()
    if not note:
        return None
    placement = Placement(**note["placement"])
    if placement.refusal:
        return placement if time.time() - note["time"] <= _REFUSAL_LIFETIME_SECONDS else None
    return placement if stage.is_compiled() and note["stamp"] == stage.stamp() else None


def forget(stage: Stage) -> None:
    stage.note("placement").erase()


def recall_all(stages: Iterable[Stage]) -> Placement | None:
    """For stages that run as one model. None while one of them is still to be prepared."""
    placements = [recall(stage) for stage in stages]
    known = combine(placement for placement in placements if placement)
    return known if known.refusal or all(placements) else None


def combine(placements: Iterable[Placement]) -> Placement:
    operations: Counter[str] = Counter()
    refusal = None
    for placement in placements:
        operations.update(placement.operations)
        refusal = refusal or placement.refusal
    return Placement(dict(operations), refusal)


def share_on_ane(placement: Placement) -> float | None:
    total = sum(placement.operations.values())
    return placement.operations.get("ane", 0) / total if total else None


def why_not_on_ane(placement: Placement) -> str | None:
    share = share_on_ane(placement)
    if not placement.refusal and share is not None and share < MIN_SHARE_ON_ANE:
        return f"only {share:.0%} of its operations are planned for the Neural Engine"
    return placement.refusal


def has_neural_engine(coremltools: Any) -> bool:
    """Where there is none, a load for it is reported to hang."""
    try:
        devices = coremltools.models.MLModel.get_available_compute_devices()
    except Exception:  # then the load itself has to show it
        return True
    return any(_DEVICES.get(type(device).__name__) == "ane" for device in devices)


def computes_in_float32(compiled: Path) -> bool:
    """True for an ML Program without one fp16 value, which whisper.cpp's script can make."""
    if (text := compiled / "model.mil").exists():
        return b"tensor<fp16" not in text.read_bytes()
    if any(compiled.rglob("*.mlmodel")):  # the simulator's compiled form
        from whisper_ane.encoder.coreml.program import Program

        outputs = [output for op in Program(compiled).operations for output in op.outputs]
        return all(output.dtype != "FLOAT16" for output in outputs)
    return False


def count_operations(compiled: Path, coremltools: Any) -> dict[str, int]:
    """Per device, from MLComputePlan. Given an .mlpackage, that would abort the process."""
    from coremltools.models.compute_plan import MLComputePlan

    try:
        plan = MLComputePlan.load_from_path(str(compiled), coremltools.ComputeUnit.CPU_AND_NE)
    except Exception:  # before macOS 14.4, and in the simulator
        return {}
    structure = plan.model_structure
    if structure.program:
        operations = structure.program.functions["main"].block.operations
        usages = [
            plan.get_compute_device_usage_for_mlprogram_operation(op)
            for op in operations
            if not op.operator_name.rpartition(".")[2].startswith("const")
        ]
    else:  # whisper.cpp's older encoders
        layers = structure.neuralnetwork.layers if structure.neuralnetwork else []
        usages = [plan.get_compute_device_usage_for_neuralnetwork_layer(each) for each in layers]
    devices = [type(usage.preferred_compute_device).__name__ for usage in usages if usage]
    return dict(Counter(_DEVICES.get(device, "other") for device in devices))
