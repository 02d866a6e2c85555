"""Stands in for Apple's native library, underneath coremltools' real Python wrapper.

It proves the saved packages and the code around them. It says nothing about the speed of the
Neural Engine, or about what Core ML would place there.
"""

import shutil
import sys
import tempfile
import types
from pathlib import Path
from typing import Any

import numpy as np

from whisper_ane.encoder.coreml.interpreter import Interpreter
from whisper_ane.kernels.operands import Array, Floats

_MACOS_VERSION = (14, 4)


class ModelProxy:
    """The part of `libcoremlpython._MLModelProxy` that we use. "Compiling" is copying."""

    def __init__(self, path: str, units: str, function: str, hints: Any, asset: Any) -> None:
        if not (path.endswith(".mlmodelc") and any(Path(path).rglob("*.mlmodel"))):
            raise RuntimeError(f"{path} is not a model that the simulator compiled")
        self.path, self.units = path, units
        self._interpreter = Interpreter(Path(path))

    @staticmethod
    def compileModel(package: str) -> str:
        compiled = tempfile.mkdtemp(suffix=".mlmodelc")
        return shutil.copytree(package, compiled, copy_function=shutil.copyfile, dirs_exist_ok=True)

    def predict(self, inputs: dict[str, Array], state: None) -> dict[str, Floats]:
        expected = {item.name: item.shape for item in self._interpreter.program.inputs}
        given = {name: value.shape for name, value in inputs.items()}
        if given != expected:
            raise RuntimeError(f"the model takes {expected}, not {given}")
        outputs = self._interpreter.run(inputs)
        return {name: np.array(value, np.float32, order="C") for name, value in outputs.items()}


def install() -> Any:
    """Imports coremltools over the simulator, and returns it."""
    native = types.ModuleType("coremltools.libcoremlpython")
    native._MLModelProxy = ModelProxy  # type: ignore[attr-defined]
    sys.modules[native.__name__] = native
    import coremltools

    for module in (coremltools.models.utils, coremltools.models._compiled_model):
        module._macos_version = lambda: _MACOS_VERSION
    return coremltools
