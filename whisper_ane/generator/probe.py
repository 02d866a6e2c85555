"""Lints and runs saved packages: through Core ML on a Mac, else through the simulator."""

from collections.abc import Sequence
from pathlib import Path

from whisper_ane.bundle.bundle import Package
from whisper_ane.common import machine
from whisper_ane.common.files import remove
from whisper_ane.encoder.coreml.cache import Stage
from whisper_ane.encoder.coreml.probe import Probe
from whisper_ane.encoder.coreml.program import Program
from whisper_ane.encoder.coreml.runtime import runtime_problem
from whisper_ane.encoder.coreml.worker import INPUT
from whisper_ane.generator.check import CheckFailed
from whisper_ane.kernels.operands import Floats

# What Apple's reference transformer for the ANE, and its compressed weights, convert to.
KNOWN_OPERATIONS = frozenset(
    {"add", "batch_norm", "concat", "conv", "einsum", "gelu", "layer_norm", "mul", "softmax"}
    | {"reduce_mean", "rsqrt", "sub", "split", "tanh", "transpose", "expand_dims", "squeeze"}
    | {"constexpr_affine_dequantize", "constexpr_lut_to_dense"}
)
MAX_SPATIAL_SIZE, MAX_CHANNELS = 16_384, 65_536


def lint(package: Path) -> list[str]:
    """Where a saved program breaks the Neural Engine's published rules."""
    program = Program(package)
    inputs = {item.name for item in program.inputs}
    problems = [f"the input {i.name} has no fixed shape" for i in program.inputs if None in i.shape]
    for op in program.operations:
        if op.kind == "const":
            continue
        name = op.outputs[0].name
        at_edge = op.kind == "cast" and (op.inputs["x"][0] in inputs or name in program.outputs)
        if not at_edge and op.kind not in KNOWN_OPERATIONS:
            problems.append(f"{name} is a {op.kind}, which is not known to run there")
        for output in op.outputs:
            if not at_edge and output.dtype != "FLOAT16":
                problems.append(f"{output.name} is {output.dtype}, not fp16")
            sizes = [size for size in output.shape if size is not None]
            if len(sizes) != len(output.shape):
                problems.append(f"{output.name} has no fixed shape")
            elif (
                len(sizes) > 4
                or max(sizes[-2:], default=0) > MAX_SPATIAL_SIZE
                or max(sizes, default=0) > MAX_CHANNELS
            ):
                problems.append(f"{output.name} has the shape {output.shape}, beyond the limits")
    return problems


class Prober:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.simulated = not machine.is_apple_silicon() or bool(runtime_problem(simulated=False))
        self._probe = Probe(folder, self.simulated)

    def stage(self, package: Package) -> Stage:
        """On a Mac the cache's own entry, so that checking also compiles and warms it."""
        if self.simulated:
            return Stage(package.path, self._folder / "compiled", simulated=True)
        return Stage.of(package, simulated=False)

    def run(
        self, stage: Stage, inputs: Sequence[Floats], input_name: str = INPUT
    ) -> list[dict[str, Floats]]:
        if problems := lint(stage.package):
            name = stage.package.name
            raise CheckFailed(f"{name} does not suit the Neural Engine, as {problems[0]}")
        outputs = self._probe.run(stage, inputs, input_name)
        if self.simulated:
            remove(stage.folder)
        return outputs

    def __enter__(self) -> "Prober":
        return self

    def __exit__(self, *_: object) -> None:
        self._probe.close()
