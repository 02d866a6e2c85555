"""Every kernel in plain float32 NumPy: the definition that the C form is tested against."""

import math
from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whisper_ane.kernels.operands import (
    BANNED_RANGES,
    LONGEST_RUN,
    Activation,
    Array,
    Floats,
    Heads,
    Linear,
    Masks,
    Norm,
    Sizes,
    Vocabulary,
    storage_of,
    widen,
    width_of,
)


def gelu(x: Floats) -> Floats:
    """Exact GELU. NumPy has no erf: this is Abramowitz and Stegun 7.1.26, good to 2e-7."""
    size = np.abs(x)
    t = 1 / (1 + 0.2316419 * size)
    tail = np.zeros_like(x)
    for coefficient in (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592):
        tail += coefficient
        tail *= t
    return np.maximum(x, 0) - 0.5 * size * tail * np.exp(-0.5 * np.minimum(size, 11) ** 2)


def softmax(x: Floats, axis: int = -1) -> Floats:
    e = x - x.max(axis, keepdims=True)
    np.exp(e, out=e)
    e /= e.sum(axis, keepdims=True)
    return e


def log_sum_exp(x: Floats) -> Floats:
    """Over the last axis, which is kept."""
    best = x.max(-1, keepdims=True)
    return best + np.log(np.exp(x - best).sum(-1, keepdims=True))


def log_sizes(sizes: Sizes) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(sizes, dtype=np.float32)


def product(a: Floats, b: Floats) -> Floats:
    with np.errstate(all="ignore"):  # some builds raise false warnings on the M4
        return a @ b


class Kernels:
    """The operations that the networks are written in. Each writes to `out` and returns it."""

    name = "numpy"
    threads: int | None = None  # BLAS decides
    cache_type: type[np.floating[Any]] = np.float32

    def matrix(self, weights: Array) -> Array:
        """Weights in the form that these kernels read."""
        return widen(weights)

    def layer(
        self, *parts: Array, bias: Floats | None = None, activation: Activation = Activation.NONE
    ) -> Linear:
        parts = tuple(self.matrix(part) for part in parts)
        outputs = len(parts) * len(parts[0])
        return Linear(parts, storage_of(parts[0]), width_of(parts[0]), outputs, bias, activation)

    def arranged(self, layer: Linear) -> Linear:
        """The same layer, perhaps as a copy that is quicker for a few tokens at a time."""
        return layer

    def vocabulary(self, weights: Array) -> Vocabulary:
        return Vocabulary(self.layer(weights))

    def compact(self, weights: Array) -> Array:
        """Foreign float weights, in the type that these kernels are quickest with."""
        return widen(weights)

    def linear(
        self,
        x: Floats,
        layer: Linear,
        out: Floats,
        norm: Norm | None = None,
        add: bool = False,
        rough: bool = False,
    ) -> Floats:
        """activation(norm(x) @ weights.T + bias), stored in `out` or added to it.

        With `rough`, a form may round the inputs to one bit less, where that is quicker.
        """
        if norm:
            x = self.layer_norm(x, norm, np.empty_like(x))
        y = np.concatenate([product(x, part.T) for part in layer.parts], axis=1)
        if layer.bias is not None:
            y += layer.bias
        if layer.activation:
            y = gelu(y) if layer.activation == Activation.GELU else np.maximum(y, 0)
        out[:] = out + y if add else y
        return out

    def project(self, x: Floats, layer: Linear) -> Floats:
        """`linear`, into a new array."""
        out = np.empty((len(x), layer.outputs), np.float32)
        return self.linear(np.ascontiguousarray(x), layer, out)

    def layer_norm(self, x: Floats, norm: Norm, out: Floats) -> Floats:
        z = x - x.mean(-1, keepdims=True)
        out[:] = z / np.sqrt((z * z).mean(-1, keepdims=True) + 1e-5) * norm.gain + norm.bias
        return out

    def embed(
        self, table: Array, tokens: "array[int]", places: Floats, at: "array[int]", out: Floats
    ) -> Floats:
        out[:] = table[tokens.tolist()] + places[at.tolist()]
        return out

    def window_bytes(self, heads: Heads, positions: int) -> int:
        return positions * (2 * heads.number * heads.size + 1) * 4

    def pack_window(
        self, keys: Floats, values: Floats, heads: Heads, out: Array, sizes: Sizes | None = None
    ) -> Array:
        """Stores [position, channel] keys and values as the bytes that `attend_audio` reads.

        A position weighs in attention as if it stood there `sizes` times, which may be 0.
        """
        halves, biases = _unpack(out, heads)
        halves[:] = np.stack([keys, values]).reshape(2, -1, *heads).transpose(0, 2, 1, 3)
        biases[:] = 0 if sizes is None else log_sizes(sizes)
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
        """Copies a packed window, with other keys and values at `positions`: one row for each.

        The copy has the given `sizes`, and is cut or lengthened to their number.
        """
        halves, biases = _unpack(out, heads)
        copied = _unpack(stored, heads)[0][:, :, : len(sizes)]
        halves[:, :, : copied.shape[2]], halves[:, :, copied.shape[2] :] = copied, 0
        for half, source in zip(halves, (keys, values), strict=True):
            half[:, positions.tolist()] = source.reshape(-1, *heads).transpose(1, 0, 2)
        biases[:] = log_sizes(sizes)
        return out

    def reweighed(self, window: Array, heads: Heads, factors: Floats) -> Array:
        """A copy of a packed window, whose first positions weigh so many times as much."""
        out = window.copy()
        self._biases(out, heads)[..., : len(factors)] += np.log(factors)
        return out

    def _biases(self, window: Array, heads: Heads) -> Floats:
        return _unpack(window, heads)[1]

    def attend_audio(
        self,
        queries: Floats,
        windows: tuple[Array, ...],
        counts: "array[int]",
        heads: Heads,
        out: Floats,
    ) -> Floats:
        """Runs of `counts` queries (each row's first columns) attend to one window each."""
        first = 0
        for window, count in zip(windows, counts, strict=True):
            (keys, values), biases = _unpack(window, heads)
            run = slice(first, first + count)
            for head in range(heads.number):
                columns = slice(head * heads.size, (head + 1) * heads.size)
                found = product(queries[run, columns] * heads.size**-0.5, keys[head].T)
                found += biases
                out[run, columns] = product(softmax(found), values[head])
            first += count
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
        """Adds one head's attention weights to `out`, as [query, frame].

        The window's first positions stand for `sizes` frames each. The first `skipped` frames
        have no column, and the frames after the last column are left out of the softmax too.
        """
        (keys, _), _ = _unpack(window, heads)
        columns = slice(head * heads.size, (head + 1) * heads.size)
        scores = product(queries[:, columns] * heads.size**-0.5, keys[head, : len(sizes)].T)
        weights = softmax(np.repeat(scores, sizes, 1)[:, : skipped + out.shape[1]])[:, skipped:]
        out[:, : weights.shape[1]] += weights
        return out

    def merge_frames(
        self,
        x: Floats,
        cost: float,
        fewest: int = 1,
        gain: Sequence[float] | None = None,
        longest: int = LONGEST_RUN,
    ) -> tuple[Floats, Sizes]:
        """Joins neighbouring frames that are alike. Returns the runs' means and their sizes.

        The cheapest join by Ward's method comes first, until one costs more than `cost` or only
        `fewest` runs are left. Frames are compared by their direction, as a layer norm with that
        `gain` gives it.
        """
        gains = np.ones(x.shape[1], np.float32) if gain is None else np.array(gain, np.float32)
        return self._merge(x, gains, cost, fewest, longest)

    def _merge(
        self, x: Floats, gain: Floats, cost: float, fewest: int, longest: int
    ) -> tuple[Floats, Sizes]:
        centres = (x - x.mean(1, keepdims=True)) * gain
        centres /= np.maximum(np.linalg.norm(centres, axis=1, keepdims=True), 1e-30)
        firsts, joined = list(range(len(x))), [1] * len(x)

        def price(run: int) -> float:
            """Of joining a run to the next."""
            if run + 1 == len(firsts) or (size := joined[run] + joined[run + 1]) > longest:
                return math.inf
            distance = np.square(centres[firsts[run]] - centres[firsts[run + 1]]).sum()
            return float(distance * joined[run] * joined[run + 1] / size)

        prices = [price(run) for run in firsts]
        while len(firsts) > fewest and (lowest := min(prices)) <= cost and lowest < math.inf:
            run = prices.index(lowest)
            centre, other, size = centres[firsts[run]], firsts.pop(run + 1), joined.pop(run + 1)
            joined[run] += size
            centre += (centres[other] - centre) * size / joined[run]
            prices[run : run + 2] = [price(run)]
            if run:
                prices[run - 1] = price(run - 1)
        means = np.add.reduceat(x, firsts) / np.array(joined)[:, None]
        return means.astype(np.float32), np.array(joined, np.int32)

    def attend_text(
        self,
        qkv: Floats,
        cache: Array,
        rows: tuple["array[int]", ...],
        counts: "array[int]",
        heads: Heads,
        out: Floats,
    ) -> Floats:
        """Causal attention. A row lists its slots in `cache`; the last `count` are filled here."""
        first = 0
        for row, count in zip(rows, counts, strict=True):
            slots, run = np.array(row), slice(first, first + count)
            q, k, v = qkv[run].reshape(count, 3, *heads).transpose(1, 2, 0, 3)
            cache[:, slots[-count:], 0], cache[:, slots[-count:], 1] = k, v
            past = cache[:, slots]
            found = product(q * heads.size**-0.5, past[:, :, 0].transpose(0, 2, 1))
            found[:, ~np.tri(count, len(slots), len(slots) - count, dtype=bool)] = -np.inf
            out[run] = product(softmax(found), past[:, :, 1]).transpose(1, 0, 2).reshape(count, -1)
            first += count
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
        """Each row's `count` best tokens with their log-probabilities.

        With a temperature, the first is instead the token that the row's draw from [0, 1) lands on.
        """
        logits = self.project(x, vocabulary.exact)
        logits[:, masks.suppressed.tolist()] = -np.inf
        tokens, logprobs = [], []
        for row, ranges in enumerate(np.reshape(masks.banned, (-1, BANNED_RANGES, 2))):
            scores = logits[row]
            for begin, end in ranges:
                scores[begin:end] = -np.inf
            _prefer_timestamps(scores, masks.timestamps)
            best = np.argpartition(-scores, count - 1)[:count] if count > 1 else [scores.argmax()]
            best = sorted(map(int, best), key=lambda token: (-scores[token], token))
            if np.isfinite(scores[best[0]]):
                scores -= log_sum_exp(scores)
                if temperature > 0:
                    ladder = np.cumsum(softmax(scores / temperature), dtype=np.float64)
                    best[0] = int(np.searchsorted(ladder, draws[row] * ladder[-1], side="right"))
            tokens.append(best)
            logprobs.append(scores[best].tolist())
        return tokens, logprobs

    def recurrent(self, weights: Floats) -> Floats:
        """An LSTM's [hidden, gate] weights, in the form that `lstm` reads."""
        return weights

    def lstm(self, gates: Floats, recurrent: Floats, state: Floats) -> Floats:
        """Hidden states, given the inputs' part of each step's gates. Updates `state`."""
        hidden, cell = state
        out = np.empty((len(gates), len(hidden)), np.float32)
        for step, from_input in enumerate(gates):
            total = (from_input + product(hidden, recurrent)).reshape(4, -1)
            admit, keep, _, emit = 0.5 + 0.5 * np.tanh(0.5 * total)
            cell[:] = keep * cell + admit * np.tanh(total[2])
            out[step] = hidden[:] = emit * np.tanh(cell)
        return out

    def dtw(self, costs: Floats) -> list[int]:
        """The column at which the cheapest path from corner to corner enters each row.

        It moves right, down or both.
        """
        sums = np.cumsum(costs, axis=1, dtype=np.float64)
        totals = sums.copy()
        for row in range(1, len(costs)):
            above = totals[row - 1]
            entry = np.minimum(above, np.r_[np.inf, above[:-1]])
            totals[row] += np.minimum.accumulate(entry + costs[row] - sums[row])
        entries, row, column = [0] * len(costs), len(costs) - 1, costs.shape[1] - 1
        while row and column:
            diagonal, above = totals.item(row - 1, column - 1), totals.item(row - 1, column)
            if totals.item(row, column - 1) <= min(diagonal, above):
                column -= 1
            else:
                entries[row] = column
                row, column = row - 1, column - (diagonal <= above)
        return entries

    def power_spectra(self, samples: Floats, starts: Array, window: Floats, out: Floats) -> Floats:
        """Of the frames that begin at `starts`, into the first columns of `out`.

        The window has 256 or 400 samples.
        """
        spectra = np.fft.rfft(sliding_window_view(samples, len(window))[starts] * window)
        out[:, : spectra.shape[1]] = spectra.real**2 + spectra.imag**2
        return out

    def round_to_half(self, x: Floats) -> Floats:
        """In place."""
        with np.errstate(over="ignore"):
            x[...] = x.astype(np.float16)
        return x


def _unpack(window: Array, heads: Heads) -> tuple[Floats, Floats]:
    """Views of the keys and values, as [2, head, position, channel], and of the biases."""
    floats = window.view(np.float32)
    positions = len(floats) // (2 * heads.number * heads.size + 1)
    return floats[positions:].reshape(2, heads.number, positions, heads.size), floats[:positions]


def _prefer_timestamps(scores: Floats, timestamps: range) -> None:
    before, times, after = np.split(scores, [timestamps.start, timestamps.stop])
    if times.max(initial=-np.inf) == -np.inf:
        return
    if log_sum_exp(times)[0] > max(before.max(initial=-np.inf), after.max(initial=-np.inf)):
        before[:] = after[:] = -np.inf
