"""The Neural Engine's arithmetic, which is not IEEE fp16.

It follows one author's measurements on an M1, the strictest chip that they cover: the chapter
"Numerics" of github.com/sbryngelson/ane-guide. Apple documents none of it. Values are held in
float32, rounded to what fp16 can hold.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from whisper_ane.kernels import Kernels, instruction_sets, load_kernels, numpy_form
from whisper_ane.kernels.operands import Array, Floats

SMALLEST_NORMAL = 2.0**-14  # inside a sum of products, anything smaller counts as zero
PRODUCT_LIMIT = 32768  # a sum of products overflows from here
SLICE_LIMIT = 4096  # so does a value in a slice that begins part-way along the last axis

_KNOTS = 33
_GELU_AT_ZERO = -0.000543
_UNUSED_BITS = 13  # the low bits of a float32 that are zero when it holds an fp16 value


@cache
def _kernels() -> Kernels:
    return load_kernels(threads=1) if instruction_sets() else Kernels()


def round_to_half(x: Array) -> Floats:
    """In place where it can be."""
    return _kernels().round_to_half(np.require(x, np.float32, ["C", "W"]))


def without_nan(x: Floats) -> Floats:
    """In place. Where IEEE gives NaN, as for infinity less infinity, the Neural Engine gives 0."""
    if np.isnan(x.max()):
        x[np.isnan(x)] = 0
    return x


def overflow_from(limit: float, x: Floats) -> Floats:
    if -limit < x.min() and x.max() < limit:
        return x
    return np.where(np.abs(x) >= limit, np.copysign(np.inf, x), x)


def flush_subnormals(x: Floats) -> Floats:
    return x * (np.abs(x) >= SMALLEST_NORMAL)


def product(a: Floats, b: Floats) -> Floats:
    """A matrix product. The sum is kept in a wide register, so only its result is rounded."""
    return overflow_from(PRODUCT_LIMIT, flush_subnormals(a) @ flush_subnormals(b))


def softmax(x: Floats, axis: int) -> Floats:
    largest = x.max(axis, keepdims=True)
    weights = x - largest
    if not np.isfinite(largest).all():
        without_nan(weights)  # an infinite score takes all of the weight
    np.exp(weights, out=weights)
    weights *= 1 / weights.sum(axis, keepdims=True)
    return weights


def normalize(x: Floats, axes: tuple[int, ...], epsilon: float) -> Floats:
    """The squares are rounded to fp16. Where one overflows, its whole frame comes out as zero."""
    deviations = round_to_half(x - x.mean(axes, keepdims=True))
    squares = flush_subnormals(round_to_half(deviations * deviations))
    return deviations / np.sqrt(squares.mean(axes, keepdims=True) + epsilon)


def gelu(x: Floats) -> Floats:
    return _look_up(_gelu_lines, x)


def tanh(x: Floats) -> Floats:
    return _look_up(_tanh_lines, x)


def _gelu_lines(x: Floats) -> Array:
    knots = np.linspace(-4, 4, _KNOTS, dtype=np.float32)
    values = np.where(knots == 0, _GELU_AT_ZERO, numpy_form.gelu(knots))
    return np.where(x > knots[-1], x, np.interp(x, knots, values, left=0))


def _tanh_lines(x: Floats) -> Array:
    # The report gives this table's error, 0.0017, but not its range. This range has that error.
    knots = np.linspace(0, 4, _KNOTS)
    return np.sign(x) * np.interp(np.abs(x), knots, np.tanh(knots), right=1)


def _look_up(function: Callable[[Floats], Array], x: Floats) -> Floats:
    return _table(function).take(x.view(np.uint32) >> _UNUSED_BITS)


@cache
def _table(function: Callable[[Floats], Array]) -> Floats:
    """The function at every fp16 value, which is quicker than interpolating each time."""
    patterns = np.arange(1 << (32 - _UNUSED_BITS), dtype=np.uint32) << _UNUSED_BITS
    with np.errstate(all="ignore"):
        return function(patterns.view(np.float32)).astype(np.float32)
