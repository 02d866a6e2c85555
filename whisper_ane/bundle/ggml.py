"""whisper.cpp's container: a header, mel filters, a vocabulary, then tensors to the end."""

import math
import mmap
import struct
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np

from whisper_ane.bundle.description import Dimensions, Shape
from whisper_ane.bundle.mel_filters import FREQUENCY_BINS
from whisper_ane.common.errors import FormatError
from whisper_ane.kernels.operands import Q8_BLOCK, Q8_BYTES, Array, Floats

MAGIC = b"lmgg"
F32, F16, Q8_0 = 0, 1, 8  # ggml's numbers for tensor types
FINGERPRINT = "whisper_ane.fingerprint"

_QUANTIZATION_VERSION = 2
_FILE_TYPES = {"f16": 1, "q8_0": 1000 * _QUANTIZATION_VERSION + 7}
_COMMON_BLOCKS = {F32: (1, 4), F16: (1, 2), Q8_0: (Q8_BLOCK, Q8_BYTES)}  # spares importing gguf


@dataclass(frozen=True)
class Tensor:
    kind: int
    shape: Shape
    data: Array  # uint8, a row of bytes per row of values

    def stored(self) -> Array:
        """A matrix in place, if it is of a type that the kernels read; else as float32."""
        rows = self.data.reshape(self.shape[0], -1)
        if self.kind in _COMMON_BLOCKS:
            return rows.view({F32: np.float32, F16: np.float16, Q8_0: np.uint8}[self.kind])
        return self.floats().reshape(self.shape[0], -1)

    def floats(self) -> Floats:
        if self.kind in (F32, F16):
            return self.stored().astype(np.float32).reshape(self.shape)
        import gguf

        try:
            with np.errstate(all="ignore"):
                values = gguf.quants.dequantize(self.data, gguf.GGMLQuantizationType(self.kind))
        except NotImplementedError:
            raise FormatError(f"its tensor type {self.kind} cannot be read") from None
        return values.reshape(self.shape)


@dataclass(frozen=True)
class GgmlFile:
    dimensions: Dimensions
    mel_filters: Floats
    vocabulary: list[bytes]
    tensors: dict[str, Tensor]
    data: memoryview = field(repr=False)

    def release_pages(self) -> None:
        """Gives back the memory of a mapped file. What is needed again is read again."""
        if isinstance(self.data.obj, mmap.mmap):
            self.data.obj.madvise(mmap.MADV_DONTNEED)

    @property
    def fingerprint(self) -> str | None:
        tensor = self.tensors.get(FINGERPRINT)
        return tensor.data.tobytes().hex() if tensor else None


class _Cursor:
    def __init__(self, data: memoryview) -> None:
        self.data, self.at = data, 0

    def take(self, size: int, what: str) -> memoryview:
        if not 0 <= size <= len(self.data) - self.at:
            raise FormatError(f"it ends in the middle of {what}, so it is cut short or padded")
        self.at += size
        return self.data[self.at - size : self.at]

    def integers(self, count: int, what: str) -> tuple[int, ...]:
        return struct.unpack(f"<{count}i", self.take(4 * count, what))


def map_file(path: Path) -> memoryview:
    with path.open("rb") as file:
        if not path.stat().st_size:
            return memoryview(b"")
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def read_ggml(data: memoryview) -> GgmlFile:
    """Indexes the file. Tensors stay in `data`, so no claimed size is ever allocated."""
    cursor = _Cursor(data)
    if cursor.take(4, "the header") != MAGIC:
        raise FormatError("it does not begin as a whisper.cpp ggml file does")
    *sizes, file_type = cursor.integers(11, "the header")
    dims = Dimensions(*sizes)
    if cursor.integers(2, "the mel filters") != (dims.n_mels, FREQUENCY_BINS):
        raise FormatError("its mel filters do not match its header")
    filters = np.frombuffer(cursor.take(4 * dims.n_mels * FREQUENCY_BINS, "the mel filters"), "<f4")
    vocabulary = _read_vocabulary(cursor, dims.n_vocab)
    tensors: dict[str, Tensor] = {}
    while cursor.at < len(data):
        name, tensor = _read_tensor(cursor)
        if name in tensors:
            raise FormatError(f"it holds the tensor {name} twice")
        if tensor.kind not in (F32, F16) and file_type // 1000 != _QUANTIZATION_VERSION:
            raise FormatError("its header does not name the current quantized format")
        tensors[name] = tensor
    return GgmlFile(dims, filters.reshape(dims.n_mels, -1).copy(), vocabulary, tensors, data)


def _read_vocabulary(cursor: _Cursor, limit: int) -> list[bytes]:
    (count,) = cursor.integers(1, "the vocabulary")
    if not 256 <= count <= limit:
        raise FormatError(f"its vocabulary claims {count} tokens where the header has {limit}")
    # One copy and no calls per token: this loop is most of a model's loading time.
    block = bytes(cursor.data[cursor.at : cursor.at + 64 * count])
    tokens, at, length_at = [], 0, struct.Struct("<I").unpack_from
    try:
        for _ in range(count):
            begin = at + 4
            at = begin + length_at(block, at)[0]
            tokens.append(block[begin:at])
    except struct.error:
        at = -1
    cursor.take(at if at <= len(block) else -1, "the vocabulary")
    return tokens


def _read_tensor(cursor: _Cursor) -> tuple[str, Tensor]:
    rank, name_length, kind = cursor.integers(3, "a tensor's header")
    if not (1 <= rank <= 4 and 1 <= name_length <= 256):
        raise FormatError(f"no tensor begins at byte {cursor.at - 12}, so it is padded or damaged")
    shape = cursor.integers(rank, "a tensor's header")[::-1]
    name = bytes(cursor.take(name_length, "a tensor's name")).decode("ascii", "replace")
    values, size = _block_size(kind, name)
    if min(shape) < 1 or shape[-1] % values:
        raise FormatError(f"the tensor {name} has the impossible shape {shape}")
    row = shape[-1] // values * size
    data = np.frombuffer(cursor.take(math.prod(shape[:-1]) * row, f"the tensor {name}"), np.uint8)
    if name.endswith(".bias"):  # a convolution's is stored as a column
        shape = (math.prod(shape),)
    return name, Tensor(kind, shape, data.reshape(-1, row))


def _block_size(kind: int, name: str) -> tuple[int, int]:
    if kind in _COMMON_BLOCKS:
        return _COMMON_BLOCKS[kind]
    import gguf

    try:
        return gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType(kind)]
    except (KeyError, ValueError):
        raise FormatError(f"the tensor {name} has the unknown type {kind}") from None


def write_ggml(
    path: Path,
    dims: Dimensions,
    mel_filters: Floats,
    vocabulary: Sequence[bytes],
    tensors: Iterable[tuple[str, Floats]],
    weights: str,
    fingerprint: str | None = None,
) -> None:
    """Writes matrices as `weights` (f16 or q8_0), and the rest as whisper.cpp wants it."""
    with path.open("wb") as file:
        file.write(MAGIC + struct.pack("<11i", *astuple(dims), _FILE_TYPES[weights]))
        file.write(struct.pack("<2i", *mel_filters.shape) + mel_filters.astype("<f4").tobytes())
        file.write(struct.pack("<i", len(vocabulary)))
        file.writelines(struct.pack("<i", len(token)) + token for token in vocabulary)
        for name, values in tensors:
            if name.startswith("encoder.conv") and values.ndim == 1:
                values = values[:, None]
            _write_tensor(file, name, values.shape, *_encode(name, values, weights))
        if fingerprint:
            digest = bytes.fromhex(fingerprint)
            _write_tensor(file, FINGERPRINT, (len(digest) // 4,), F32, digest)


def _encode(name: str, values: Floats, weights: str) -> tuple[int, bytes]:
    if values.ndim == 1 or not name.endswith(".weight"):
        return F32, values.astype("<f4").tobytes()
    if weights == "f16" or values.ndim == 3 or values.shape[1] % Q8_BLOCK:
        return F16, values.astype("<f2").tobytes()
    import gguf

    return Q8_0, gguf.quants.quantize(values, gguf.GGMLQuantizationType.Q8_0).tobytes()


def _write_tensor(file: BinaryIO, name: str, shape: Shape, kind: int, data: bytes) -> None:
    file.write(struct.pack(f"<{3 + len(shape)}i", len(shape), len(name), kind, *shape[::-1]))
    file.write(name.encode())
    file.write(data)
