"""On PYTHONPATH, this puts faults into the simulated Core ML of every child process.

$FAULTS/plan.json says what goes wrong, and $FAULTS/events records what happened. Most faults name
the compute units that they strike. $FAULTS/clock is added to the time, so tests need not wait.
"""

import ctypes
import json
import os
import signal
import sys
import time
from pathlib import Path

ANE_COMPILER_FAILURE = (
    b"E5RT encountered an STL exception. msg = MILCompilerForANE error: failed to compile ANE "
    b"model using ANEF. Error=_ANECompiler : ANECCompile() FAILED."
)
LIBC = ctypes.PyDLL(None)  # its calls hold the GIL, as Core ML's do


def record(event, **details):
    with (FOLDER / "events").open("a") as file:
        file.write(json.dumps({"event": event, "pid": os.getpid(), **details}) + "\n")


def planned(fault):
    return json.loads((FOLDER / "plan.json").read_text()).get(fault, ())


def clock_offset():
    return sum(map(float, (FOLDER / "clock").read_text().split()))


def pass_time(seconds):
    with (FOLDER / "clock").open("a") as file:
        file.write(f"{seconds}\n")


def stall(fault, units):
    """In one unbroken call, until the plan no longer names `fault`, or for two minutes."""
    if units in planned(fault):
        record(fault)
        still_planned = f'grep -q {fault} "$FAULTS/plan.json"'
        LIBC.system(f"for _ in $(seq 600); do {still_planned} || break; sleep 0.2; done".encode())


def hang(fault, units):
    if units in planned(fault):
        record(fault)
        pass_time(3600)
        LIBC.pause()


def take_minutes(fault, units):
    """As long as the slowest first load that is reported for a GPU."""
    if units in planned(fault):
        pass_time(529)
        time.sleep(0.2)  # for the parent to look at its clock


class PlanProxy:
    """Puts every operation on the Neural Engine, but for the kinds that the plan names."""

    def __init__(self, path):
        from coremltools.models import compute_plan as ct

        from whisper_ane.encoder.coreml.program import Program

        kinds = [op.kind for op in Program(Path(path)).operations]
        names = [kind if kind == "const" else f"ios17.{kind}" for kind in kinds]
        operations = [ct.MLModelStructureProgramOperation({}, name, [], [], None) for name in names]
        block = ct.MLModelStructureProgramBlock([], operations, [])
        program = ct.MLModelStructureProgram(
            {"main": ct.MLModelStructureProgramFunction([], block)}
        )
        self.model_structure = ct.MLModelStructure(None, program, None)
        self.on_cpu = planned("on_cpu")

    def get_compute_device_usage_for_mlprogram_operation(self, operation):
        from coremltools.models import compute_device, compute_plan

        device = compute_device.MLNeuralEngineComputeDevice
        if self.on_cpu == "all" or operation.operator_name.partition(".")[2] in self.on_cpu:
            device = compute_device.MLCPUComputeDevice
        return compute_plan.MLComputePlanDeviceUsage(object.__new__(device), [])


def prepare_for_ane(path):
    """macOS remembers this work, even when it failed, by the model's full path."""
    remembered = FOLDER / "prepared" / path.strip("/")
    if remembered.exists() and not planned("cache_never_hits"):
        return
    pass_time(planned("seconds_to_prepare") or 0)
    stall("stall_preparing", "CPU_AND_NE")
    if planned("ane_compiler_fails"):
        LIBC.printf(ANE_COMPILER_FAILURE)  # it stays in C's buffer
    time.sleep(0.2 if planned("seconds_to_prepare") else 0)  # for the parent to look at its clock
    remembered.mkdir(parents=True, exist_ok=True)
    record("prepare", path=path)


def faulty(proxy):
    class FaultyProxy(proxy):
        def __init__(self, path, units, *rest):
            hang("hang_in_load", units)
            take_minutes("slow_load", units)
            if units in planned("refuse"):
                raise RuntimeError("cannot load for these units")
            if units == "CPU_AND_NE":
                prepare_for_ane(path)
            # Every unit gets the same arithmetic, so that answers can be compared exactly.
            super().__init__(path, "CPU_ONLY", *rest)
            self.path, self.asked_units = path, units
            if self.program.inputs[0].shape[-1] in planned("refuse_lengths"):
                raise RuntimeError("cannot load this package")
            record("load", path=path, units=units)

        @staticmethod
        def compileModel(package):
            record("compile", package=package)
            if Path(package).name.startswith(tuple(planned("uncompilable"))):
                raise RuntimeError("the compiler gave up")
            return proxy.compileModel(package)

        @staticmethod
        def get_available_compute_devices():
            return [] if planned("virtual_machine") else proxy.get_available_compute_devices()

        @staticmethod
        def get_compute_plan(path, units):
            from coremltools.models import compute_plan

            hang("hang_in_plan", units)
            if planned("no_plan") or not path.endswith(".mlmodelc"):
                raise RuntimeError("MLComputePlan needs macOS 14.4")
            compute_plan._MLComputePlanProxy = PlanProxy
            return compute_plan.MLComputePlan(PlanProxy(path))

        def predict(self, inputs, state):
            units = self.asked_units
            if units in planned("crash"):
                os.kill(os.getpid(), signal.SIGKILL)
            hang("hang_in_predict", units)
            stall("stall_predict", units)
            if self.program.outputs == ["output"]:  # those minutes were for a whole model
                take_minutes("slow_predict", units)
            if inputs.keys() & planned("broken_inputs"):
                raise RuntimeError("this package cannot run")
            outputs = super().predict(inputs, state)
            if units in planned("nan"):
                for value in outputs.values():
                    value.flat[7] = float("nan")
            if units in planned("wrong_numbers"):
                outputs = {name: 30 * value[:, ::-1] for name, value in outputs.items()}
            buffers = [buffer.ctypes.data for buffer in inputs.values()]
            length = self.program.inputs[0].shape[-1]
            record("predict", path=self.path, units=units, buffers=buffers, length=length)
            return outputs

    return FaultyProxy


def install():
    real_clock = time.monotonic
    time.monotonic = lambda: real_clock() + clock_offset()
    if "worker:serve" in os.environ["WHISPER_ANE_CHILD"]:
        sys.path[:] = json.loads(os.environ["WHISPER_ANE_CHILD"])["path"]
        from whisper_ane.encoder.coreml import simulator

        simulator.ModelProxy = faulty(simulator.ModelProxy)


if "WHISPER_ANE_CHILD" in os.environ:
    FOLDER = Path(os.environ["FAULTS"])
    install()
