"""A saved ML Program as plain operations, for the simulator and the lint."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from whisper_ane.kernels.operands import Array

_TYPES = {"FLOAT16": "<f2", "FLOAT32": "<f4", "INT8": "i1", "UINT8": "u1", "UINT32": "<u4"}


@dataclass(frozen=True)
class Variable:
    name: str
    dtype: str
    shape: tuple[int | None, ...]  # None for a size that is not fixed


@dataclass(frozen=True)
class Operation:
    kind: str
    inputs: dict[str, list[str]]
    outputs: list[Variable]
    attributes: Any

    @property
    def is_constant(self) -> bool:
        return self.kind.startswith("const")


class Program:
    def __init__(self, package: Path) -> None:
        from coremltools.proto import Model_pb2

        self._file = next(package.rglob("*.mlmodel"))
        self._readers: dict[str, Any] = {}
        self._spec = Model_pb2.Model.FromString(self._file.read_bytes())
        main = self._spec.mlProgram.functions["main"]
        block = main.block_specializations[main.opset]
        self.inputs = [self._variable(item.name, item.type) for item in main.inputs]
        self.outputs = list(block.outputs)
        self.operations = [
            Operation(
                op.type,
                {
                    key: [bound.name for bound in value.arguments]
                    for key, value in op.inputs.items()
                },
                [self._variable(item.name, item.type) for item in op.outputs],
                op.attributes,
            )
            for op in block.operations
        ]

    def multiply_adds(self) -> int:
        """Of one run, in its convolutions and matrix products."""
        variables = [*self.inputs, *(output for op in self.operations for output in op.outputs)]
        shapes = {each.name: [size or 0 for size in each.shape] for each in variables}
        total = 0
        for op in self.operations:
            results = math.prod(shapes[op.outputs[0].name])
            if op.kind == "conv":
                total += results * math.prod(shapes[op.inputs["weight"][0]][1:])
            elif op.kind == "einsum":
                total += results * shapes[op.inputs["values"][0]][-1]
        return total

    def _variable(self, name: str, kind: Any) -> Variable:
        sizes = kind.tensorType.dimensions
        shape = tuple(size.constant.size if size.HasField("constant") else None for size in sizes)
        return Variable(name, _type_name(kind), shape)

    def value(self, stored: Any) -> Array:
        """One of a constant's attributes."""
        variable = self._variable("", stored.type)
        if stored.HasField("blobFileValue"):
            flat = self.read_blob(stored).view(_TYPES[variable.dtype])
        else:
            tensor = stored.immediateValue.tensor
            items = getattr(tensor, tensor.WhichOneof("value")).values
            is_raw = isinstance(items, bytes)
            flat = np.frombuffer(items, _TYPES[variable.dtype]) if is_raw else np.array(list(items))
        return flat.reshape([size or 0 for size in variable.shape])

    def read_blob(self, stored: Any) -> Array:
        """An attribute that lies in the weights file, as coremltools' writer takes it."""
        from coremltools.libmilstoragepython import _BlobStorageReader

        blob = stored.blobFileValue
        if blob.fileName not in self._readers:
            path = blob.fileName.replace("@model_path", str(self._file.parent))
            self._readers[blob.fileName] = _BlobStorageReader(path)
        read = getattr(self._readers[blob.fileName], f"read_{blob_kind(stored)}_data")
        return np.asarray(read(blob.offset))

    def save(self) -> None:
        """Keeps the changes that were made to its operations' attributes."""
        self._file.write_bytes(self._spec.SerializeToString())


def blob_kind(stored: Any) -> str:
    """An attribute's type, as in the names of the blob reader's and writer's methods."""
    name = _type_name(stored.type)
    return {"FLOAT16": "fp16", "FLOAT32": "float"}.get(name, name.lower())


def _type_name(kind: Any) -> str:
    from coremltools.proto import MIL_pb2

    return MIL_pb2.DataType.Name(kind.tensorType.dataType)
