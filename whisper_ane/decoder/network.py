"""Whisper's text decoder."""

from array import array
from collections.abc import Callable, Iterable, Sequence, Set
from itertools import chain

import numpy as np

from whisper_ane.bundle.description import OUTPUT_PROJECTION, TOKEN_EMBEDDING
from whisper_ane.bundle.weights import Weights
from whisper_ane.decoder.cache import Cache, EncodedWindow, Trace
from whisper_ane.kernels.operands import BANNED_RANGES, Activation, Floats, Linear, Masks


class Block:
    """The layers that an encoder's block and a decoder's block have in common."""

    def __init__(self, weights: Weights, name: str, linear: Callable[..., Linear]) -> None:
        self.attn_ln = weights.norm(f"{name}.attn_ln")
        self.qkv = linear(*(f"{name}.attn.{part}" for part in ("query", "key", "value")))
        self.attn_out = linear(f"{name}.attn.out")
        self.mlp_ln = weights.norm(f"{name}.mlp_ln")
        self.mlp_in = linear(f"{name}.mlp.0", activation=Activation.GELU)
        self.mlp_out = linear(f"{name}.mlp.2")


class DecoderBlock(Block):
    def __init__(self, weights: Weights, name: str) -> None:
        super().__init__(weights, name, weights.arranged)
        self.cross_ln = weights.norm(f"{name}.cross_attn_ln")
        self.cross_query = weights.arranged(f"{name}.cross_attn.query")
        self.cross_out = weights.arranged(f"{name}.cross_attn.out")


class Network:
    def __init__(self, weights: Weights) -> None:
        self.kernels, self.dims = weights.kernels, weights.file.dimensions
        self.embedding = weights.matrix(TOKEN_EMBEDDING)
        self.positional_embedding = weights.floats("decoder.positional_embedding")
        layers = range(self.dims.n_text_layer)
        self.blocks = [DecoderBlock(weights, f"decoder.blocks.{layer}") for layer in layers]
        self.ln = weights.norm("decoder.ln")
        tied = OUTPUT_PROJECTION not in weights.file.tensors
        projection = self.embedding if tied else weights.matrix(OUTPUT_PROJECTION)
        self.vocabulary = self.kernels.vocabulary(projection)

    def new_cache(
        self, windows: Sequence[EncodedWindow], slots: int, traced_layers: Iterable[int] = ()
    ) -> Cache:
        """An empty row per window, with room for `slots` tokens over all rows."""
        return Cache(self.dims, self.kernels.cache_type, windows, slots, traced_layers)

    def forward(self, tokens: Sequence[Sequence[int]], cache: Cache) -> Floats:
        """Appends any number of tokens to each row, in one pass.

        Returns their final states, row after row, valid until the cache's next pass.
        """
        x = self._run_blocks(tokens, cache, self.blocks)
        return self.kernels.layer_norm(x, self.ln, x)

    def trace(self, tokens: Sequence[int], window: EncodedWindow, layers: Set[int]) -> Trace:
        """For a text that no search has traced. No layer after those runs."""
        cache = self.new_cache([window], len(tokens), layers)
        self._run_blocks([tokens], cache, self.blocks[: max(layers) + 1])
        return Trace(tuple(tokens), cache.queries)

    def _run_blocks(
        self, tokens: Sequence[Sequence[int]], cache: Cache, blocks: list[DecoderBlock]
    ) -> Floats:
        k, heads = self.kernels, self.dims.text_heads
        counts = array("i", map(len, tokens))
        positions = cache.extend(tokens)
        rows, slots = tuple(cache.rows), slice(cache.used - len(positions), cache.used)
        audio, runs = cache.audio_runs(counts)
        s = cache.scratch(len(positions))

        x = k.embed(
            self.embedding, array("i", chain(*tokens)), self.positional_embedding, positions, s.x
        )
        for layer, block in enumerate(blocks):
            k.linear(x, block.qkv, s.qkv, block.attn_ln)
            k.attend_text(s.qkv, cache.layers[layer], rows, counts, heads, s.attended)
            k.linear(s.attended, block.attn_out, x, add=True)

            query = cache.queries[layer][slots] if layer in cache.queries else s.query
            k.linear(x, block.cross_query, query, block.cross_ln)
            k.attend_audio(query, audio[layer], runs, heads, s.attended)
            k.linear(s.attended, block.cross_out, x, add=True)

            k.linear(x, block.mlp_in, s.hidden, block.mlp_ln)
            k.linear(s.hidden, block.mlp_out, x, add=True)
        return x

    def logits(self, states: Floats) -> Floats:
        """Every token's exact score. A search uses `kernels.choose`, which reads far less."""
        return self.kernels.project(states, self.vocabulary.exact)

    def probabilities_of(self, states: Floats, token: int) -> list[float]:
        """One token's, after each state. It reads only as much as a search's step does."""
        nothing = Masks(array("i"), array("i", [0, 0] * BANNED_RANGES * len(states)), range(0))
        bests, logprobs = self.kernels.choose(states, self.vocabulary, nothing)
        logits = self.logits_of(states, [token, *chain(*bests)])
        return np.exp(logits[:, 0] - logits.diagonal(1) + np.ravel(logprobs)).tolist()

    def logits_of(self, states: Floats, tokens: Sequence[int]) -> Floats:
        """Only those tokens' exact scores."""
        (weights,) = self.vocabulary.exact.parts
        return self.kernels.project(states, self.kernels.layer(weights[list(tokens)]))
