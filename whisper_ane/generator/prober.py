"""Lints and runs saved packages: through Core ML on a Mac, else through the simulator."""

from collections.abc import Sequence
from pathlib import Path

from whisper_ane.bundle.bundle import Package
from whisper_ane.common import machine
from whisper_ane.common.files import remove
from whisper_ane.encoder.coreml.cache import Stage
from whisper_ane.encoder.coreml.probe import Probe
from whisper_ane.encoder.coreml.runtime import runtime_problem
from whisper_ane.encoder.coreml.worker import INPUT
from whisper_ane.generator.check import CheckFailed
from whisper_ane.generator.lint import lint
from whisper_ane.kernels.operands import Floats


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
