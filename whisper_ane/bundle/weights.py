"""A ggml file's tensors as the layers that the kernels run."""

import numpy as np

from whisper_ane.bundle.ggml import GgmlFile
from whisper_ane.common.errors import FormatError, reading
from whisper_ane.kernels import Kernels
from whisper_ane.kernels.operands import ARRANGED, Q8_BYTES, Activation, Array, Floats, Linear, Norm


class Weights:
    """`foreign` files were not made by `generate`: they are checked and compacted as they load."""

    def __init__(self, file: GgmlFile, kernels: Kernels, foreign: str | None = None) -> None:
        self.file, self.kernels, self._foreign = file, kernels, foreign

    def floats(self, name: str) -> Floats:
        return self._checked(name, self.file.tensors[name].floats())

    def matrix(self, name: str) -> Array:
        tensor = self.file.tensors[name]
        matrix = self._checked(name, tensor.stored())
        if self._foreign and len(tensor.shape) == 2 and matrix.dtype != np.uint8:
            matrix = self.kernels.compact(matrix)
        return self.kernels.matrix(matrix)

    def norm(self, name: str) -> Norm:
        return Norm(self.floats(f"{name}.weight"), self.floats(f"{name}.bias"))

    def linear(self, *names: str, activation: Activation = Activation.NONE) -> Linear:
        parts = [self.matrix(f"{name}.weight") for name in names]
        biases = [
            self.floats(f"{name}.bias")
            if f"{name}.bias" in self.file.tensors
            else np.zeros(len(parts[0]), np.float32)
            for name in names
        ]
        return self.kernels.layer(*parts, bias=np.concatenate(biases), activation=activation)

    def arranged(self, *names: str, activation: Activation = Activation.NONE) -> Linear:
        """`linear` for a few tokens at a time. Its copy takes the place of the file's pages."""
        layer = self.kernels.arranged(self.linear(*names, activation=activation))
        if layer.storage == ARRANGED:
            self.file.release_pages()
        return layer

    def _checked(self, name: str, values: Array) -> Array:
        if self._foreign:
            with reading(self._foreign):
                require_finite(name, values)
        return values


def require_finite(name: str, values: Array) -> None:
    if values.dtype == np.uint8:
        values = values.reshape(-1, Q8_BYTES)[:, :2].copy().view(np.float16)  # the blocks' scales
    if values.dtype == np.float16:  # isfinite is slow on halves
        finite = (values.view(np.uint16) & 0x7FFF).max() < 0x7C00
    else:
        finite = np.isfinite(values).all()
    if not finite:
        raise FormatError(f"the tensor {name} holds NaN or infinite values")
