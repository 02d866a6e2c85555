"""The decoder's memory of the text so far."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from whisper_ane.bundle.description import Dimensions
from whisper_ane.kernels.operands import Array, Floats, Sizes


@dataclass(frozen=True, eq=False)
class EncodedWindow:
    """Up to 30 s of audio as the decoder reads it: each layer's cross-attention keys and values."""

    layers: tuple[Array, ...] = field(repr=False)
    kernels: str  # whose layout they are in
    duration: float = 30.0
    encoder: str = "cpu"  # which made it: cpu, coreml or simulator
    compute_units: str | None = None
    is_short: bool = False  # its padding was taken from storage, not computed
    model: str | None = None  # the identity of the model that made it
    # The encoder's keys and values, with which live audio extends the window.
    self_attention: tuple[Array, ...] | None = field(default=None, repr=False)
    # How many frames of 20 ms each position takes, in order of time. None when each takes one.
    sizes: Sizes | None = field(default=None, repr=False)

    @property
    def is_exact(self) -> bool:
        return not self.is_short and self.sizes is None


@dataclass(frozen=True, eq=False)
class Trace:
    """What a text asked of its window. Word times come from it without a second pass."""

    tokens: tuple[int, ...]
    queries: dict[int, Floats] = field(repr=False)  # of the cross-attention, by layer


class Scratch:
    """The intermediate arrays of a pass over `tokens` tokens."""

    def __init__(self, tokens: int, width: int) -> None:
        def columns(multiple: int) -> Floats:
            return np.empty((tokens, multiple * width), np.float32)

        self.tokens = tokens
        self.x, self.query, self.attended = columns(1), columns(1), columns(1)
        self.qkv, self.hidden = columns(3), columns(4)


class Cache:
    """Rows of text, each over a window. It belongs to one call, so callers can be concurrent.

    Keys and values sit in slots that are never moved, and a row is a list of slots. Rows can so
    share a past, and reordering or truncating them copies only those lists.
    """

    def __init__(
        self,
        dims: Dimensions,
        dtype: type,
        windows: Sequence[EncodedWindow],
        slots: int,
        traced_layers: Iterable[int] = (),
    ) -> None:
        heads, size = dims.text_heads
        self.layers: list[Array] = [
            np.empty((heads, slots, 2, size), dtype) for _ in range(dims.n_text_layer)
        ]
        self.windows = list(windows)
        self.rows = [array("i") for _ in windows]
        self.used = 0  # slots
        self._width = dims.n_text_state
        self._scratch = Scratch(0, self._width)
        self.queries = {
            layer: np.empty((slots, self._width), np.float32) for layer in traced_layers
        }
        # A tree of all texts so far: from a node and a token to the first slot that held that text.
        self._children: dict[tuple[int, int], int] = {}
        self._nodes = array("i")  # by slot

    def extend(self, tokens: Sequence[Sequence[int]]) -> "array[int]":
        """Gives each row slots for more tokens, and returns those tokens' positions."""
        positions = array("i")
        for index, (row, added) in enumerate(zip(self.rows, tokens, strict=True)):
            node = self._nodes[row[-1]] if row else ~index
            for token in added:
                node = self._children.setdefault((node, token), self.used)
                self._nodes.append(node)
                positions.append(len(row))
                row.append(self.used)
                self.used += 1
        return positions

    def trace(self, index: int, tokens: Sequence[int]) -> Trace:
        """For as many of the tokens as have passed, in any row that stems from row `index`."""
        node, slots = ~index, []
        for token in tokens:
            if (node, token) not in self._children:
                break
            node = self._children[node, token]
            slots.append(node)
        queries = {layer: kept[slots] for layer, kept in self.queries.items()}
        return Trace(tuple(tokens[: len(slots)]), queries)

    def reorder(self, sources: Sequence[int]) -> None:
        """Row i becomes a copy of row sources[i]. Rows that are not named end."""
        self.rows = [self.rows[source][:] for source in sources]
        self.windows = [self.windows[source] for source in sources]

    def truncate(self, row: int, length: int) -> None:
        del self.rows[row][length:]

    def audio_runs(self, counts: Sequence[int]) -> tuple[list[tuple[Array, ...]], "array[int]"]:
        """For each layer the windows, and their tokens: neighbouring rows share one read."""
        windows, totals = [], array("i")
        for window, rows in groupby(zip(self.windows, counts, strict=True), lambda row: row[0]):
            windows.append(window.layers)
            totals.append(sum(count for _, count in rows))
        return list(zip(*windows, strict=True)), totals

    def scratch(self, tokens: int) -> Scratch:
        if self._scratch.tokens != tokens:
            self._scratch = Scratch(tokens, self._width)
        return self._scratch
