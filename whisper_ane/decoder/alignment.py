"""When each token is spoken, from the cross-attention of the alignment heads."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.decoder.decoding import Decoder
from whisper_ane.decoder.tokenizer import SECONDS_PER_TIMESTAMP
from whisper_ane.kernels.numpy_form import softmax
from whisper_ane.kernels.operands import Floats

# Thirteen exchanges that leave the median of seven values in the middle.
_MEDIAN_OF_SEVEN = "05 03 16 24 01 35 26 23 36 45 14 13 34"
_LOGIT_ROWS = 64  # bounds the memory that probabilities take


class Alignment(NamedTuple):
    edges: list[float]  # seconds into the window: each token's start, then the last one's end
    probabilities: list[float]


def align(
    decoder: Decoder, window: EncodedWindow, start_tokens: list[int], text: Sequence[int]
) -> Alignment:
    network, special = decoder.network, decoder.tokenizer.special
    tokens = [*start_tokens, special.no_timestamps, *text, special.end]
    frames = max(1, int(window.duration / SECONDS_PER_TIMESTAMP + 1e-6))
    chosen: list[Floats] = []

    def keep(layer: int, scores: Floats) -> None:
        heads = [head for at, head in decoder.description.alignment_heads if at == layer]
        if heads:
            chosen.append(scores[:, heads, :frames])

    states = network.forward([tokens], network.new_cache([window], len(tokens)), keep)
    weights = softmax(np.concatenate(chosen, axis=1))
    weights -= weights.mean(0)
    weights /= np.sqrt(np.square(weights).mean(0)) + 1e-20
    # A token is heard while it is being predicted, so the rows begin one before the text.
    spoken = slice(len(start_tokens), -1)
    costs = -median_filter(weights[spoken]).mean(1)
    first_frames = _entry_columns(network.kernels.path_costs(costs))

    probabilities: list[float] = []
    for first in range(0, len(text), _LOGIT_ROWS):
        part = text[first : first + _LOGIT_ROWS]
        logits = network.logits(states[spoken][first : first + len(part)])
        logits[:, special.end : special.timestamps.stop] = -np.inf
        probabilities += softmax(logits)[np.arange(len(part)), part].tolist()
    return Alignment([frame * SECONDS_PER_TIMESTAMP for frame in first_frames], probabilities)


def median_filter(x: Floats) -> Floats:
    """Over seven neighbours along the last axis, mirrored at the ends."""
    length = x.shape[-1]
    if length <= 3:
        return x
    padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(3, 3)], mode="reflect")
    taps = [padded[..., shift : shift + length] for shift in range(7)]
    for low, high in (map(int, pair) for pair in _MEDIAN_OF_SEVEN.split()):
        taps[low], taps[high] = np.minimum(taps[low], taps[high]), np.maximum(taps[low], taps[high])
    return taps[3]


def _entry_columns(totals: Floats) -> list[int]:
    """Walks the cheapest path backwards, noting where it enters each row."""
    row, column = totals.shape[0] - 1, totals.shape[1] - 1
    entries = [0] * len(totals)
    while row and column:
        entries[row] = column
        diagonal, up = totals.item(row - 1, column - 1), totals.item(row - 1, column)
        left = totals.item(row, column - 1)
        if left > min(diagonal, up):
            row, column = row - 1, column - (diagonal <= up)
        else:
            column -= 1
    entries[row] = 0
    return entries
