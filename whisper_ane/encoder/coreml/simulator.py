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

from whisper_ane.common.errors import CoreMLError
from whisper_ane.encoder.coreml import arithmetic
from whisper_ane.encoder.coreml.program import Operation, Program
from whisper_ane.kernels.operands import Array, Floats

_MACOS_VERSION = (14, 4)
_ONLY_MOVES = {"concat", "expand_dims", "identity", "split", "squeeze", "transpose"}


class ModelProxy:
    """The part of `libcoremlpython._MLModelProxy` that we use. "Compiling" is copying."""

    def __init__(self, path: str, units: str, function: str, hints: Any, asset: Any) -> None:
        if not (path.endswith(".mlmodelc") and any(Path(path).rglob("*.mlmodel"))):
            raise RuntimeError(f"{path} is not a model that the simulator compiled")
        self.path, self.units = path, units
        self._interpreter = Interpreter(Path(path))
        self.program = self._interpreter.program

    @staticmethod
    def get_available_compute_devices() -> list[Any]:
        from coremltools.models.compute_device import MLNeuralEngineComputeDevice

        return [object.__new__(MLNeuralEngineComputeDevice)]  # its constructor wants a native one

    @staticmethod
    def compileModel(package: str) -> str:
        compiled = tempfile.mkdtemp(suffix=".mlmodelc")
        return shutil.copytree(package, compiled, copy_function=shutil.copyfile, dirs_exist_ok=True)

    def predict(self, inputs: dict[str, Array], state: None) -> dict[str, Floats]:
        expected = {item.name: item.shape for item in self.program.inputs}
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


class Interpreter:
    """Runs a saved ML Program in NumPy, with the Neural Engine's arithmetic.

    A method `op_NAME` is the operation NAME, with the arguments that Core ML gives it.
    """

    def __init__(self, package: Path) -> None:
        self.program = program = Program(package)
        self._constants: dict[str, Array] = {}
        for op in program.operations:
            if op.is_constant:
                stored = {k: program.value(v) for k, v in op.attributes.items() if k != "name"}
                self._constants[op.outputs[0].name] = self._method(op)(**stored)
        self._steps = [op for op in program.operations if not op.is_constant]
        self._last_use = {n: op for op in self._steps for ns in op.inputs.values() for n in ns}

    def run(self, inputs: dict[str, Array]) -> dict[str, Floats]:
        values = {**self._constants, **inputs}
        for op in self._steps:
            arguments: dict[str, Any] = {}
            for key, names in op.inputs.items():
                found = [_widened(values[name]) for name in names]
                arguments[key] = found if key == "values" else found[0]
            with np.errstate(all="ignore"):
                results = self._method(op)(**arguments)
            results = results if isinstance(results, list) else [results]
            for output, result in zip(op.outputs, results, strict=True):
                if result.shape != output.shape:
                    raise CoreMLError(f"{op.kind} gave {result.shape}, not {output.shape}")
                if output.dtype == "FLOAT16" and op.kind not in _ONLY_MOVES:
                    result = arithmetic.without_nan(arithmetic.round_to_half(result))
                values[output.name] = result
            for name in {name for names in op.inputs.values() for name in names}:
                if self._last_use[name] is op and name not in self.program.outputs:
                    del values[name]
        return {name: values[name] for name in self.program.outputs}

    def _method(self, op: Operation) -> Any:
        if not hasattr(self, f"op_{op.kind}"):
            raise CoreMLError(f"the simulator has no {op.kind} operation")
        return getattr(self, f"op_{op.kind}")

    def op_const(self, val: Array) -> Array:
        return val

    def op_constexpr_affine_dequantize(
        self, quantized_data: Array, zero_point: Array, scale: Array, axis: Array
    ) -> Array:
        along = [-1 if index == axis else 1 for index in range(quantized_data.ndim)]
        centred = quantized_data.astype(np.float32) - zero_point.reshape(along)
        return (centred * scale.reshape(along)).astype(np.float16)

    def op_constexpr_lut_to_dense(self, indices: Array, lut: Array, shape: Array) -> Array:
        width, count = len(lut).bit_length() - 1, int(shape.prod())
        bits = np.unpackbits(indices, bitorder="little")[: count * width].reshape(count, width)
        return lut[np.packbits(bits, axis=1, bitorder="little")].reshape(shape)

    def op_cast(self, x: Array, dtype: Array) -> Array:
        return x.astype(np.float32)

    def op_identity(self, x: Array) -> Array:
        return x

    def op_add(self, x: Array, y: Array) -> Array:
        return x + y

    def op_mul(self, x: Array, y: Array) -> Array:
        return x * y

    # A norm whose gains are all one stays in these parts: the converter does not fuse it.
    def op_sub(self, x: Array, y: Array) -> Array:
        return x - y

    def op_reduce_mean(self, x: Array, axes: Array, keep_dims: Array) -> Array:
        return x.mean(tuple(axes), keepdims=bool(keep_dims))

    def op_rsqrt(self, x: Array, epsilon: Array) -> Array:
        return 1 / np.sqrt(x + epsilon)

    def op_gelu(self, x: Array, mode: Array) -> Array:
        _require(mode == "EXACT", "an approximate gelu")
        return arithmetic.gelu(x)

    def op_tanh(self, x: Array) -> Array:
        return arithmetic.tanh(x)

    def op_softmax(self, x: Array, axis: Array) -> Array:
        return arithmetic.softmax(x, int(axis))

    def op_layer_norm(
        self, x: Array, axes: Array, epsilon: Array, gamma: Any = None, beta: Any = None
    ) -> Array:
        over = tuple(int(axis) % x.ndim for axis in axes)
        along = [size if index in over else 1 for index, size in enumerate(x.shape)]
        z = arithmetic.normalize(x, over, float(epsilon))
        z *= 1 if gamma is None else gamma.reshape(along)
        return z + (0 if beta is None else beta.reshape(along))

    def op_batch_norm(
        self, x: Array, mean: Array, variance: Array, gamma: Array, beta: Array, epsilon: Array
    ) -> Array:
        scale = gamma / np.sqrt(variance + epsilon)
        return x * scale[:, None, None] + (beta - mean * scale)[:, None, None]

    def op_conv(
        self, x: Array, weight: Array, strides: Array, pad: Array, bias: Any = None, **rest: Array
    ) -> Array:
        plain = (
            rest["groups"] == 1 and (rest["dilations"] == 1).all() and rest["pad_type"] != "same"
        )
        _require(plain and x.ndim == 4 and x.shape[::2] == (1, 1), "this kind of convolution")
        columns = np.pad(x[0, :, 0], [(0, 0), (pad[2], pad[3])]) if pad.any() else x[0, :, 0]
        taps = np.lib.stride_tricks.sliding_window_view(columns, weight.shape[3], axis=1)
        taps = taps[:, :: strides[1]].transpose(0, 2, 1)
        y = arithmetic.product(weight.reshape(len(weight), -1), taps.reshape(-1, taps.shape[2]))
        return (y if bias is None else y + bias[:, None])[None, :, None]

    def op_einsum(self, values: list[Array], equation: Array) -> Array:
        sides = str(equation).replace("->", ",").split(",")
        left, right, result = sides
        is_product = left[3] == right[1] and result == left[:3] + right[3]
        _require(is_product and values[0].shape[::2] == (1, 1), f"the einsum {equation}")
        return arithmetic.product(values[0][0, :, 0], values[1][0, :, 0])[None, :, None]

    def op_concat(self, values: list[Array], axis: Array, interleave: Array) -> Array:
        _require(not interleave, "an interleaved concat")
        return np.concatenate(values, int(axis))

    def op_split(self, x: Array, axis: Array, split_sizes: Array) -> list[Array]:
        first, *others = np.split(x, np.cumsum(split_sizes)[:-1], int(axis))
        if int(axis) % x.ndim == x.ndim - 1:
            others = [arithmetic.overflow_from(arithmetic.SLICE_LIMIT, part) for part in others]
        return [first, *others]

    def op_transpose(self, x: Array, perm: Array) -> Array:
        return x.transpose(perm)

    def op_expand_dims(self, x: Array, axes: Array) -> Array:
        return np.expand_dims(x, tuple(axes))

    def op_squeeze(self, x: Array, axes: Array) -> Array:
        return x.squeeze(tuple(axes))


def _widened(value: Array) -> Array:
    return value.astype(np.float32) if value.dtype == np.float16 else value


def _require(supported: object, what: str) -> None:
    if not supported:
        raise CoreMLError(f"the simulator cannot run {what}")
