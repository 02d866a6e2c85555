"""What the kernels work on."""

from array import array
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float32]
Sizes = NDArray[np.int32]  # how many of the encoder's frames each position stands for

Q8_BLOCK, Q8_BYTES = 32, 34
ARRANGED = 3  # the storage of q8_0 weights that the C form has put in its own order
BANNED_RANGES = 4  # per row of Masks
MAX_CHOICES = 65
LONGEST_RUN = 8  # frames that `merge_frames` may join into one


class Activation(IntEnum):
    NONE = 0
    GELU = 1
    RELU = 2


class Norm(NamedTuple):
    gain: Floats
    bias: Floats


@dataclass(frozen=True, slots=True)
class Linear:
    """Matrices of equal shape, stacked: rows of q8_0 blocks (as uint8), float16 or float32."""

    parts: tuple[Array, ...]
    storage: int
    width: int
    outputs: int
    bias: Floats | None
    activation: int


@dataclass(frozen=True, slots=True)
class Vocabulary:
    """The projection to logits, and the C form's 2-bit screen of it."""

    exact: Linear
    screen: tuple[Array, ...] = ()


class Heads(NamedTuple):
    number: int
    size: int


class Masks(NamedTuple):
    """The token rules for one step."""

    suppressed: "array[int]"  # tokens banned in every row
    banned: "array[int]"  # per row, BANNED_RANGES pairs of begin and end
    timestamps: range  # forced when together they outweigh the best other token


def storage_of(matrix: Array) -> int:
    """The C form's code for a matrix's type."""
    return {1: 0, 2: 1, 4: 2}[matrix.itemsize]


def width_of(matrix: Array) -> int:
    return matrix.shape[1] // Q8_BYTES * Q8_BLOCK if matrix.dtype == np.uint8 else matrix.shape[1]


def widen(matrix: Array) -> Floats:
    if matrix.dtype != np.uint8:
        return np.require(matrix, np.float32, ["C", "A"])
    import gguf

    return gguf.quants.dequantize(matrix, gguf.GGMLQuantizationType.Q8_0)
