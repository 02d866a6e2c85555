"""When each token is spoken, from the cross-attention of the alignment heads.

Dynamic time warping (DTW) gives each token a span of frames. openai-whisper starts a token at its
span's edge, but attention is thin there, and the edge moves with the length of the token before.
The middle of a token's attention is much steadier: it lags the token's onset by a time that is
fixed for each head.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from whisper_ane.bundle.description import AUDIO_POSITIONS
from whisper_ane.decoder.cache import EncodedWindow, Trace
from whisper_ane.decoder.decoding import Decoder
from whisper_ane.decoder.tokenizer import SECONDS_PER_TIMESTAMP
from whisper_ane.kernels import Kernels
from whisper_ane.kernels.numpy_form import log_sum_exp
from whisper_ane.kernels.operands import Floats

_MARGIN_FRAMES = 6  # neighbouring tokens attend to some of the same frames
_LOGIT_ROWS = 64  # bounds the memory that probabilities take


class AlignmentHead(NamedTuple):
    layer: int
    head: int
    lag: int  # frames from a token's onset to the middle of this head's attention


def token_attention(
    decoder: Decoder,
    window: EncodedWindow,
    heads: Sequence[AlignmentHead],
    start_tokens: Sequence[int],
    text: Sequence[int],
    trace: Trace | None = None,
) -> Floats:
    """The heads' summed weights, less their lags, as [token, frame]. The last row is for the end.

    The decoder passes over the text again, unless `trace` holds it.
    """
    network, opening = decoder.network, decoder.tokenizer.special.no_timestamps
    # A token is heard while it is being predicted, so the rows begin one before the text.
    tokens, layers = (opening, *text), {head.layer for head in heads}
    first = trace.tokens.index(opening) if trace and opening in trace.tokens else 0
    is_traced = trace and trace.tokens[first:][: len(tokens)] == tokens
    if trace is None or not is_traced or not layers <= trace.queries.keys():
        trace, first = network.trace([*start_tokens, *tokens], window, layers), len(start_tokens)

    frames = max(1, int(window.duration / SECONDS_PER_TIMESTAMP + 1e-6))
    sizes = np.ones(AUDIO_POSITIONS, np.int32) if window.sizes is None else window.sizes
    total = np.zeros((len(tokens), frames), np.float32)
    for layer, head, lag in heads:
        queries = trace.queries[layer][first : first + len(tokens)]
        network.kernels.add_attention(
            queries, window.layers[layer], network.dims.text_heads, head, sizes, lag, total
        )
    return total


def cross_attention(
    decoder: Decoder,
    window: EncodedWindow,
    heads: Sequence[AlignmentHead],
    start_tokens: Sequence[int],
    text: Sequence[int],
) -> Iterator[tuple[AlignmentHead, Floats]]:
    """`token_attention` for each head by itself."""
    tokens = [*start_tokens, decoder.tokenizer.special.no_timestamps, *text]
    trace = decoder.network.trace(tokens, window, {head.layer for head in heads})
    for head in heads:
        yield head, token_attention(decoder, window, [head], start_tokens, text, trace)


def token_onsets(attention: Floats, kernels: Kernels) -> list[float]:
    """The second at which each row's token begins. Each is at least a frame after the last."""
    firsts, frames = kernels.dtw(-attention), attention.shape[1]
    # Squared, so that a little attention all through a long pause does not outweigh the peak.
    squares, ends = np.square(attention, dtype=np.float64), np.arange(1.0, frames + 1)
    middles = np.empty(len(firsts))
    for row, (first, last) in enumerate(pairwise([*firsts, frames])):
        span = slice(max(0, first - _MARGIN_FRAMES), last + _MARGIN_FRAMES + 1)
        mass = squares[row, span].cumsum()
        middles[row] = np.interp(mass[-1] / 2, mass, ends[span])
    rows = np.arange(len(middles))
    onsets = np.maximum.accumulate(middles - rows) + rows
    return (onsets * SECONDS_PER_TIMESTAMP).tolist()


def forced_logprobs(
    decoder: Decoder, window: EncodedWindow, start_tokens: Sequence[int], text: Sequence[int]
) -> list[float]:
    """How likely the model finds each token of a text that it did not choose."""
    network, special = decoder.network, decoder.tokenizer.special
    tokens = [*start_tokens, special.no_timestamps, *text]
    states = network.forward([tokens], network.new_cache([window], len(tokens)))
    states = states[len(start_tokens) :]
    logprobs: list[float] = []
    for first in range(0, len(text), _LOGIT_ROWS):
        part = text[first : first + _LOGIT_ROWS]
        logits = network.logits(states[first : first + len(part)])
        logits[:, special.end : special.timestamps.stop] = -np.inf
        chosen = logits[np.arange(len(part)), part]
        logprobs += (chosen - log_sum_exp(logits)[:, 0]).tolist()
    return logprobs
