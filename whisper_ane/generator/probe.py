"""Lints and runs saved packages: through Core ML on a Mac, else through the simulator."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from whisper_ane.bundle.bundle import Package
from whisper_ane.common import machine
from whisper_ane.common.errors import CoreMLError
from whisper_ane.common.files import remove, writing
from whisper_ane.encoder.coreml import limits, placement
from whisper_ane.encoder.coreml.cache import Stage
from whisper_ane.encoder.coreml.fallback import FALLBACK_ORDER
from whisper_ane.encoder.coreml.program import Program
from whisper_ane.encoder.coreml.runtime import runtime_problem
from whisper_ane.encoder.coreml.session import NotOnAne, Session
from whisper_ane.generator.check import CheckFailed
from whisper_ane.kernels.operands import Floats

# What Apple's reference transformer for the ANE, and its compressed weights, convert to.
KNOWN_OPERATIONS = frozenset(
    {"add", "batch_norm", "concat", "conv", "einsum", "gelu", "layer_norm", "mul", "softmax"}
    | {"reduce_mean", "rsqrt", "sub", "split", "tanh", "transpose", "expand_dims", "squeeze"}
    | {"constexpr_affine_dequantize", "constexpr_lut_to_dense"}
)
MAX_SPATIAL_SIZE, MAX_CHANNELS = 16_384, 65_536

Tensors = dict[str, Floats]  # a package's inputs or outputs

log = logging.getLogger(__name__)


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


def require_lint(package: Path) -> None:
    if problems := lint(package):
        raise CheckFailed(f"{package.name} does not suit the Neural Engine, as {problems[0]}")


class Probe:
    """Runs packages one at a time. On the Neural Engine, that also prepares them."""

    def __init__(self, folder: Path) -> None:
        self.simulated = not machine.is_apple_silicon() or bool(runtime_problem(simulated=False))
        self._folder = folder
        self._session = Session(FALLBACK_ORDER[0], self.simulated)
        self._placements: list[placement.Placement] = []

    def stage(self, package: Package) -> Stage:
        """On a Mac the cache's own entry, so that checking also compiles and warms it."""
        if self.simulated:
            return Stage(package.path, self._folder / "compiled", simulated=True)
        return Stage.of(package, simulated=False)

    def check_on_any_units(self, check: Callable[[], None]) -> list[str]:
        """Stays with the first units that pass. Returns those whose numbers were wrong."""
        wrong: dict[str, CheckFailed] = {}
        reasons: dict[str, str] = {}
        for units in FALLBACK_ORDER:
            self._session.close()
            self._session = Session(units, self.simulated)
            try:
                self.check(check)
            except CheckFailed as error:
                wrong[units], reasons[units] = error, error.reason
            except CoreMLError as error:
                reasons[units] = str(error)
            else:
                for failed, reason in reasons.items():
                    message = "The self-check failed on the %s units: %s. It passed on the %s."
                    log.warning(message, failed, reason, units)
                return list(wrong)
        if wrong:
            raise next(iter(wrong.values()))
        raise CoreMLError(
            f"The self-check failed on every unit: {'; '.join(dict.fromkeys(reasons.values()))}. "
            "Restart the computer, and try again."
        )

    def check(self, check: Callable[[], None]) -> None:
        """`check` runs the stages of one model, and raises if their numbers are wrong."""
        self._placements = []
        check()
        # A small stage may be planned for the CPU in a sound model, so they are judged together.
        if reason := placement.why_not_on_ane(placement.combine(self._placements)):
            raise NotOnAne(reason)

    def run(self, stage: Stage, inputs: Sequence[Tensors]) -> list[Tensors]:
        session = self._session
        try:
            session.load(stage)
            results = [self._predict(stage, each) for each in inputs]
            if session.units == "ane":
                self._placements.append(session.finish_preparing(stage))
            else:
                session.call("unload", limits.START.seconds())
        finally:
            if self.simulated:
                remove(stage.folder)
        return results

    def _predict(self, stage: Stage, inputs: Tensors) -> Tensors:
        source, target = self._folder / "inputs.npz", self._folder / "outputs.npz"
        with writing(source):
            np.savez(source, **inputs)  # type: ignore[arg-type]
        seconds = self._session.predict_seconds([stage], is_first=True)
        files = {"source": str(source), "target": str(target)}
        self._session.call("predict", seconds, stage=stage.to_message(), **files)
        with np.load(target) as outputs:
            return dict(outputs)

    def __enter__(self) -> "Probe":
        return self

    def __exit__(self, *_: object) -> None:
        self._session.close()
