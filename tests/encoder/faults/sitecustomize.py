"""On PYTHONPATH, this puts faults into the simulated Core ML of every child process.

$FAULTS/plan.json says what goes wrong, and $FAULTS/events records what happened.
"""

import contextlib
import ctypes
import json
import os
import signal
from pathlib import Path


def record(event, **details):
    with (FOLDER / "events").open("a") as file:
        file.write(json.dumps({"event": event, "pid": os.getpid(), **details}) + "\n")


def planned(key):
    with contextlib.suppress(FileNotFoundError):
        return json.loads((FOLDER / "plan.json").read_text()).get(key, ())
    return ()


def hold_the_gil(key):
    """In one unbroken call, until the plan no longer names `key`, or for two minutes."""
    if planned(key):
        record(key)
        wait = (
            f'for _ in $(seq 1200); do grep -q {key} "$FAULTS/plan.json" || break; sleep 0.1; done'
        )
        ctypes.PyDLL(None).system(wait.encode())


class PlanProxy:
    """Puts every operation on the Neural Engine, but for the kinds that the plan names."""

    def __init__(self, path):
        from coremltools.models import compute_plan as ct

        from whisper_ane.encoder.coreml.program import Program

        kinds = [op.kind for op in Program(Path(path)).operations]
        names = [kind if kind == "const" else f"ios17.{kind}" for kind in kinds]
        operations = [ct.MLModelStructureProgramOperation({}, name, [], [], None) for name in names]
        main = ct.MLModelStructureProgramFunction(
            [], ct.MLModelStructureProgramBlock([], operations, [])
        )
        self.model_structure = ct.MLModelStructure(
            None, ct.MLModelStructureProgram({"main": main}), None
        )

    def get_compute_device_usage_for_mlprogram_operation(self, operation):
        from coremltools.models import compute_device, compute_plan

        on_cpu = operation.operator_name.partition(".")[2] in planned("on_cpu")
        kind = (
            compute_device.MLCPUComputeDevice
            if on_cpu
            else compute_device.MLNeuralEngineComputeDevice
        )
        return compute_plan.MLComputePlanDeviceUsage(object.__new__(kind), [])


def install():
    from whisper_ane.encoder.coreml import simulator

    class FaultyProxy(simulator.ModelProxy):
        def __init__(self, path, units, *rest):
            # macOS remembers its work for the Neural Engine by the model's full path.
            remembered = FOLDER / "specialized" / path.strip("/")
            if units in planned("refuse"):
                raise RuntimeError("cannot load for these units")
            if units == "CPU_AND_NE" and not remembered.exists():
                hold_the_gil("slow_first_load")
                remembered.mkdir(parents=True, exist_ok=True)
                record("specialize", path=path)
            super().__init__(path, units, *rest)
            record("load", path=path, units=units)

        @staticmethod
        def compileModel(package):
            record("compile", package=package)
            return super(FaultyProxy, FaultyProxy).compileModel(package)

        @staticmethod
        def get_compute_plan(path, units):
            from coremltools.models import compute_plan

            assert path.endswith(".mlmodelc") and units == "CPU_AND_NE"
            compute_plan._MLComputePlanProxy = PlanProxy
            return compute_plan.MLComputePlan(PlanProxy(path))

        def predict(self, inputs, state):
            if self.units in planned("crash"):
                os.kill(os.getpid(), signal.SIGKILL)
            hold_the_gil("slow_predict")
            outputs = super().predict(inputs, state)
            for value in outputs.values() if self.units in planned("nan") else ():
                value.flat[7] = float("nan")
            record("predict", path=self.path, buffer=next(iter(inputs.values())).ctypes.data)
            return outputs

    simulator.ModelProxy = FaultyProxy


if "WHISPER_ANE_CHILD" in os.environ:
    FOLDER = Path(os.environ["FAULTS"])
    install()
