"""Whisper's audio encoder on the CPU."""

from array import array
from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whisper_ane.bundle.weights import Weights
from whisper_ane.common.control import Control
from whisper_ane.decoder.cache import EncodedWindow, Scratch
from whisper_ane.decoder.network import Block
from whisper_ane.encoder.base import Encoder, Pending
from whisper_ane.kernels.operands import Activation, Array, Floats, Linear

# Takes a layer's number, keys and values, and returns the packed window to attend to.
Pack = Callable[[int, Floats, Floats], Array]


class CrossProjection:
    """Features to each decoder layer's packed keys and values."""

    def __init__(self, weights: Weights) -> None:
        self._kernels, self._dims = weights.kernels, weights.file.dimensions
        names = (f"decoder.blocks.{layer}.cross_attn" for layer in range(self._dims.n_text_layer))
        self._layers = [weights.linear(f"{name}.key", f"{name}.value") for name in names]

    def __call__(self, features: Floats, control: Control) -> EncodedWindow:
        k, heads, packed = self._kernels, self._dims.text_heads, self.empty_layers()

        def pack(layer: int, keys: Floats, values: Floats) -> Array:
            return k.pack_window(keys, values, heads, packed[layer])

        return EncodedWindow(self.project(features, pack, control), k.name)

    def empty_layers(self) -> Array:
        size = self._kernels.window_bytes(self._dims.text_heads, self._dims.n_audio_ctx)
        return np.empty((len(self._layers), size), np.uint8)

    def project(self, features: Floats, pack: Pack, control: Control) -> tuple[Array, ...]:
        both = np.empty((len(features), 2 * self._dims.n_text_state), np.float32)
        keys, values = np.hsplit(both, 2)
        packed = []
        for index, layer in enumerate(self._layers):
            control.check()
            with control.timings.measure("encode"):
                self._kernels.linear(features, layer, both)
            with control.timings.measure("pack"):
                packed.append(pack(index, keys, values))
        return tuple(packed)


class CpuEncoder(Encoder):
    """Always computes the full window. `ShortWindowEncoder` adds the short ones."""

    name = "cpu"

    def __init__(self, weights: Weights) -> None:
        self._kernels, self._dims = weights.kernels, weights.file.dimensions
        self._conv1 = weights.linear("encoder.conv1", activation=Activation.GELU)
        self._conv2 = weights.linear("encoder.conv2", activation=Activation.GELU)
        self._positional_embedding = weights.floats("encoder.positional_embedding")
        layers = range(self._dims.n_audio_layer)
        self._blocks = [Block(weights, f"encoder.blocks.{layer}") for layer in layers]
        self._ln = weights.norm("encoder.ln_post")
        self.cross = CrossProjection(weights)

    def submit(self, mel: Floats, control: Control, frames: int | None = None) -> Pending:
        return lambda: self.cross(self.features(mel, control), control)

    def features(self, mel: Floats, control: Control) -> Floats:
        k, heads = self._kernels, self._dims.audio_heads
        packed = np.empty(k.window_bytes(heads, self._dims.n_audio_ctx), np.uint8)

        def pack(_: int, keys: Floats, values: Floats) -> Array:
            return k.pack_window(keys, values, heads, packed)

        with control.timings.measure("encode"):
            return self._transform(self._stem(mel) + self._positional_embedding, pack, control)

    def _stem(self, mel: Floats) -> Floats:
        return self._convolve(self._convolve(mel, self._conv1, 1), self._conv2, 2)

    def _convolve(self, x: Floats, layer: Linear, stride: int) -> Floats:
        taps = sliding_window_view(np.pad(x, [(1, 1), (0, 0)]), 3, axis=0)[::stride]
        return self._kernels.project(taps.reshape(len(taps), -1), layer)

    def _transform(
        self,
        x: Floats,
        pack: Pack,
        control: Control,
        on_attention: Callable[[Floats, Array], None] | None = None,
    ) -> Floats:
        """The blocks and the last norm, in place. `x` may hold only some of a window's frames.

        `on_attention` sees each layer's queries and packed window.
        """
        k, heads, frames = self._kernels, self._dims.audio_heads, self._dims.n_audio_ctx
        s, counts = Scratch(len(x), self._dims.n_audio_state), array("i", [len(x)])
        queries, keys, values = np.hsplit(s.qkv, 3)
        for layer, block in enumerate(self._blocks):
            control.check()
            k.linear(x, block.qkv, s.qkv, block.attn_ln)
            window = pack(layer, keys, values)
            k.attend_audio(s.qkv, (window,), counts, heads, frames, s.attended)
            k.linear(s.attended, block.attn_out, x, add=True)
            if on_attention:
                on_attention(queries, window)

            k.linear(x, block.mlp_in, s.hidden, block.mlp_ln)
            k.linear(s.hidden, block.mlp_out, x, add=True)
        return k.layer_norm(x, self._ln, x)
