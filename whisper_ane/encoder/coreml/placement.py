"""Where Core ML plans to run each operation."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from whisper_ane.common.processes import Channel, ChildProcess
from whisper_ane.encoder.coreml.cache import Stage
from whisper_ane.encoder.coreml.runtime import import_coremltools

_DEVICES = {
    "MLNeuralEngineComputeDevice": "ane",
    "MLGPUComputeDevice": "gpu",
    "MLCPUComputeDevice": "cpu",
}


def placement(stages: Sequence[Stage]) -> dict[str, int]:
    """Operations per device, from MLComputePlan. It needs macOS 14.4."""
    arguments = {"stages": [stage.to_message() for stage in stages]}
    with ChildProcess(f"{__name__}:serve", arguments) as child:
        return child.receive() or {}


def serve(channel: Channel, stages: list[list[Any]]) -> None:
    entries = [Stage.from_message(stage) for stage in stages]
    coremltools = import_coremltools(entries[0].simulated)
    from coremltools.models.compute_plan import MLComputePlan

    counts: Counter[str] = Counter()
    for stage in entries:
        stage.compile(coremltools)  # given an .mlpackage, the call below aborts the process
        plan = MLComputePlan.load_from_path(str(stage.compiled), coremltools.ComputeUnit.CPU_AND_NE)
        for op in plan.model_structure.program.functions["main"].block.operations:
            if op.operator_name.rpartition(".")[2].startswith("const"):
                continue
            usage = plan.get_compute_device_usage_for_mlprogram_operation(op)
            device = type(usage.preferred_compute_device).__name__ if usage else ""
            counts[_DEVICES.get(device, "unknown")] += 1
    channel.send(**counts)
