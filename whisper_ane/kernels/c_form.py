"""The kernels in C: int8 products, on a pool of threads.

A decoder step must make no NumPy call that gives up the GIL (most do, above 500 elements): beside
a busy thread each costs 5 ms. That is why index lists are `array`s.
"""

from array import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from whisper_ane.kernels.numpy_form import Kernels
from whisper_ane.kernels.operands import (
    ARRANGED,
    Q8_BLOCK,
    Q8_BYTES,
    Array,
    Floats,
    Heads,
    Linear,
    Masks,
    Norm,
    Sizes,
    Vocabulary,
    storage_of,
)

_PANEL, _LINE, _GATE_GROUP = 32, 64, 64
_STAGGERS = 4 * 17 * _LINE  # the bytes that arranging adds to a matrix
_COLUMN_SAMPLE = 2048  # tokens that the screen's column statistics are taken from


def supports(heads: Heads) -> bool:
    return heads.size % _PANEL == 0 and heads.size <= 128


def _padded(count: int, unit: int = _PANEL) -> int:
    return -(-count // unit) * unit


def _aligned(size: int) -> Array:
    """Bytes that begin at a cache line, so that no vector lies across two."""
    memory = np.empty(size + _LINE, np.uint8)
    return memory[-memory.ctypes.data % _LINE :][:size]


def _span(matrix: Floats) -> Floats:
    """The memory from a strided matrix's first element to its last."""
    last = sum((n - 1) * step for n, step in zip(matrix.shape, matrix.strides, strict=True))
    return np.lib.stride_tricks.as_strided(matrix, (last // 4 + 1,), (4,))


class CKernels(Kernels):
    cache_type = np.float16

    def __init__(self, name: str, threads: int, bound: Mapping[str, Callable[..., None]]) -> None:
        self.name, self.threads, self._c = name, threads, bound

    def matrix(self, weights: Array) -> Array:
        return np.ascontiguousarray(weights)

    def arranged(self, layer: Linear) -> Linear:
        if layer.parts[0].dtype != np.uint8 or len(layer.parts[0]) % _PANEL:
            return layer
        parts = tuple(_aligned(part.size + _STAGGERS) for part in layer.parts)
        for out, part in zip(parts, layer.parts, strict=True):
            self._c["arrange"](out, part, layer.width)
        return replace(layer, parts=parts, storage=ARRANGED)

    def vocabulary(self, weights: Array) -> Vocabulary:
        exact = self.layer(weights)
        stored = exact.parts[0], exact.storage, exact.width
        tokens = array("i", range(0, exact.outputs, max(1, exact.outputs // _COLUMN_SAMPLE)))
        sample = np.empty((len(tokens), exact.width), np.float32)
        self._c["embed"](sample, *stored, tokens, None, None)
        padded = _padded(exact.outputs, _LINE)
        screen = (
            _aligned(padded * exact.width // 4),
            np.empty((2, padded), np.float32),
            np.stack([sample.mean(0), sample.std(0) + 1e-8]),
        )
        self._c["build_screen"](*stored, *screen)
        return Vocabulary(exact, screen)

    def compact(self, weights: Array) -> Array:
        out = np.empty((len(weights), weights.shape[1] // Q8_BLOCK * Q8_BYTES), np.uint8)
        self._c["to_q8_0"](out, np.ascontiguousarray(weights), storage_of(weights))
        return out

    def linear(
        self,
        x: Floats,
        layer: Linear,
        out: Floats,
        norm: Norm | None = None,
        add: bool = False,
        rough: bool = False,
    ) -> Floats:
        gain, shift = norm or (None, None)
        self._c["linear"](
            out, x, layer.parts, layer.storage, layer.width, layer.bias, gain, shift,
            layer.activation, add, rough,
        )  # fmt: skip
        return out

    def layer_norm(self, x: Floats, norm: Norm, out: Floats) -> Floats:
        self._c["layer_norm"](out, x, *norm)
        return out

    def embed(
        self, table: Array, tokens: "array[int]", places: Floats, at: "array[int]", out: Floats
    ) -> Floats:
        self._c["embed"](out, table, storage_of(table), out.shape[1], tokens, places, at)
        return out

    def window_bytes(self, heads: Heads, positions: int) -> int:
        return heads.number * (_padded(positions) * (2 * heads.size + 12) + 8 * heads.size)

    def pack_window(
        self, keys: Floats, values: Floats, heads: Heads, out: Array, sizes: Sizes | None = None
    ) -> Array:
        if keys.strides != values.strides or min(keys.strides) != 4:
            keys, values = np.ascontiguousarray(keys), np.ascontiguousarray(values)
        steps = [stride // 4 for stride in keys.strides]
        self._c["pack_window"](out, _span(keys), _span(values), *heads, len(keys), *steps, sizes)
        return out

    def update_window(
        self,
        stored: Array,
        keys: Floats,
        values: Floats,
        positions: "array[int]",
        heads: Heads,
        out: Array,
        sizes: Sizes,
    ) -> Array:
        if keys.strides != values.strides or keys.strides[1] != 4:
            keys, values = np.ascontiguousarray(keys), np.ascontiguousarray(values)
        self._c["update_window"](
            out, stored, _span(keys), _span(values), positions, *heads, len(sizes),
            keys.strides[0] // 4, sizes,
        )  # fmt: skip
        return out

    def _biases(self, window: Array, heads: Heads) -> Floats:
        """They end each head, but for its mean key and value."""
        floats = window.view(np.float32).reshape(heads.number, -1)[:, : -2 * heads.size]
        return floats[:, -floats.shape[1] // (heads.size // 2 + 3) :]

    def attend_audio(
        self,
        queries: Floats,
        windows: tuple[Array, ...],
        counts: "array[int]",
        heads: Heads,
        out: Floats,
    ) -> Floats:
        self._c["attend_audio"](out, queries, windows, counts, *heads)
        return out

    def add_attention(
        self,
        queries: Floats,
        window: Array,
        heads: Heads,
        head: int,
        sizes: Sizes,
        skipped: int,
        out: Floats,
    ) -> Floats:
        self._c["add_attention"](out, queries, window, *heads, head, sizes, skipped)
        return out

    def _merge(
        self, x: Floats, gain: Floats, cost: float, fewest: int, longest: int
    ) -> tuple[Floats, Sizes]:
        means, joined = np.empty(x.shape, np.float32), np.empty(len(x), np.int32)
        x = np.ascontiguousarray(x)
        self._c["merge_frames"](means, joined, x, gain, cost, fewest, longest)
        joined = joined[joined > 0]
        return means[: len(joined)], joined

    def attend_text(
        self,
        qkv: Floats,
        cache: Array,
        rows: tuple["array[int]", ...],
        counts: "array[int]",
        heads: Heads,
        out: Floats,
    ) -> Floats:
        self._c["attend_text"](out, qkv, cache, rows, counts, *heads)
        return out

    def choose(
        self,
        x: Floats,
        vocabulary: Vocabulary,
        masks: Masks,
        count: int = 1,
        temperature: float = 0.0,
        draws: Sequence[float] = (),
    ) -> tuple[list[list[int]], list[list[float]]]:
        exact = vocabulary.exact
        tokens = np.empty((len(x), count), np.int32)
        logprobs = np.empty((len(x), count), np.float32)
        self._c["choose"](
            exact.parts[0], exact.storage, exact.width, *vocabulary.screen, tokens, logprobs, x,
            masks.suppressed, masks.banned, masks.timestamps.start,
            masks.timestamps.stop, temperature, array("f", draws),
        )  # fmt: skip
        return tokens.tolist(), logprobs.tolist()

    def recurrent(self, weights: Floats) -> Floats:
        groups = weights.reshape(len(weights), -1, _GATE_GROUP).transpose(1, 0, 2)
        out = _aligned(weights.nbytes).view(np.float32).reshape(groups.shape)
        out[:] = groups
        return out

    def lstm(self, gates: Floats, recurrent: Floats, state: Floats) -> Floats:
        out = np.empty((len(gates), state.shape[1]), np.float32)
        self._c["lstm"](out, gates, recurrent, state)
        return out

    def dtw(self, costs: Floats) -> list[int]:
        entries = np.empty(len(costs), np.int32)
        self._c["dtw"](entries, np.ascontiguousarray(costs))
        return entries.tolist()

    def power_spectra(self, samples: Floats, starts: Array, window: Floats, out: Floats) -> Floats:
        self._c["power_spectra"](out, samples, starts.astype(np.int32), window)
        return out

    def round_to_half(self, x: Floats) -> Floats:
        self._c["round_to_half"](x)
        return x
