"""Whisper's audio encoder on the CPU."""

from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from whisper_ane.bundle.weights import Weights
from whisper_ane.common.control import Control
from whisper_ane.decoder.cache import EncodedWindow, Scratch
from whisper_ane.decoder.network import Block
from whisper_ane.kernels import Kernels
from whisper_ane.kernels.operands import Activation, Array, Floats, Heads, Linear, Sizes

# Takes a layer's number, keys and values, and returns the packed window to attend to.
Pack = Callable[[int, Floats, Floats], Array]


@dataclass(frozen=True)
class Merging:
    """Where a model joins the frames that repeat their neighbours, and how readily."""

    layer: int  # the first block that gets merged frames
    cost: float  # of the dearest join, as `Kernels.merge_frames` counts it
    gain: tuple[float, ...] | None = field(default=None, repr=False)  # of that block's first norm


def packer(kernels: Kernels, heads: Heads, sizes: Sizes | None = None) -> Pack:
    """For a window of which every frame is computed."""

    def pack(_: int, keys: Floats, values: Floats) -> Array:
        out = np.empty(kernels.window_bytes(heads, len(keys)), np.uint8)
        return kernels.pack_window(keys, values, heads, out, sizes)

    return pack


class CrossProjection:
    """Features to each decoder layer's packed keys and values."""

    def __init__(self, weights: Weights) -> None:
        self._kernels, self._dims = weights.kernels, weights.file.dimensions
        names = (f"decoder.blocks.{layer}.cross_attn" for layer in range(self._dims.n_text_layer))
        self._layers = [weights.linear(f"{name}.key", f"{name}.value") for name in names]

    def __call__(
        self, features: Floats, control: Control, sizes: Sizes | None = None
    ) -> EncodedWindow:
        pack = packer(self._kernels, self._dims.text_heads, sizes)
        layers = self.project(features, pack, control, rough=sizes is not None)
        return EncodedWindow(layers, self._kernels.name, sizes=sizes)

    def project(
        self, features: Floats, pack: Pack, control: Control, rough: bool = False
    ) -> tuple[Array, ...]:
        both = np.empty((len(features), 2 * self._dims.n_text_state), np.float32)
        keys, values = np.hsplit(both, 2)
        packed = []
        for index, layer in enumerate(self._layers):
            control.check()
            with control.timings.measure("encode"):
                self._kernels.linear(features, layer, both, rough=rough)
            with control.timings.measure("pack"):
                packed.append(pack(index, keys, values))
        return tuple(packed)


class AudioNetwork:
    """`rough` allows coarser arithmetic, whose error is small beside that of merging frames."""

    def __init__(self, weights: Weights) -> None:
        self.kernels, self.dims = weights.kernels, weights.file.dimensions
        self._conv1 = weights.linear("encoder.conv1", activation=Activation.GELU)
        self._conv2 = weights.linear("encoder.conv2", activation=Activation.GELU)
        self.positional_embedding = weights.floats("encoder.positional_embedding")
        self.layers = range(self.dims.n_audio_layer)
        self._blocks = [Block(weights, f"encoder.blocks.{n}", weights.linear) for n in self.layers]
        self._ln = weights.norm("encoder.ln_post")
        self.cross = CrossProjection(weights)

    def encode(
        self, mel: Floats, control: Control, merging: Merging | None = None
    ) -> EncodedWindow:
        """A full window. Without `merging`, exactly as Whisper computes it."""
        k, heads, sizes = self.kernels, self.dims.audio_heads, None
        first, rough = merging.layer if merging else len(self.layers), merging is not None
        with control.timings.measure("encode"):
            x = self.stem(mel, rough) + self.positional_embedding
            self.run_blocks(x, self.layers[:first], packer(k, heads), control, rough=rough)
            if merging:
                x, sizes = k.merge_frames(x, merging.cost, gain=merging.gain)
                self.run_blocks(
                    x, self.layers[first:], packer(k, heads, sizes), control, rough=True
                )
        return self.cross(self.norm(x), control, sizes)

    def gain(self, layer: int) -> tuple[float, ...]:
        return tuple(self._blocks[layer].attn_ln.gain.tolist())

    def stem(self, mel: Floats, rough: bool = False) -> Floats:
        conv2 = self._compact_conv2 if rough else self._conv2
        return self._convolve(self._convolve(mel, self._conv1, 1), conv2, 2)

    @cached_property
    def _compact_conv2(self) -> Linear:
        weights = self.kernels.compact(self._conv2.parts[0])
        return self.kernels.layer(weights, bias=self._conv2.bias, activation=Activation.GELU)

    def _convolve(self, x: Floats, layer: Linear, stride: int) -> Floats:
        padded = np.pad(x, [(1, 1), (0, 0)])
        taps = np.stack([padded[tap : tap + len(x) : stride] for tap in range(3)], axis=2)
        return self.kernels.project(taps.reshape(len(taps), -1), layer)

    def run_blocks(
        self,
        x: Floats,
        layers: range,
        pack: Pack,
        control: Control,
        on_attention: Callable[[Floats, Array], None] | None = None,
        rough: bool = False,
    ) -> Floats:
        """In place. `x` may hold only some of a window's frames.

        `on_attention` sees each layer's queries and packed window.
        """
        k, heads = self.kernels, self.dims.audio_heads
        s, counts = Scratch(len(x), self.dims.n_audio_state), array("i", [len(x)])
        queries, keys, values = np.hsplit(s.qkv, 3)
        for layer in layers:
            control.check()
            block = self._blocks[layer]
            k.linear(x, block.qkv, s.qkv, block.attn_ln, rough=rough)
            window = pack(layer, keys, values)
            k.attend_audio(s.qkv, (window,), counts, heads, s.attended)
            k.linear(s.attended, block.attn_out, x, add=True, rough=rough)
            if on_attention:
                on_attention(queries, window)

            k.linear(x, block.mlp_in, s.hidden, block.mlp_ln, rough=rough)
            k.linear(s.hidden, block.mlp_out, x, add=True, rough=rough)
        return x

    def norm(self, x: Floats) -> Floats:
        """The last layer norm, in place."""
        return self.kernels.layer_norm(x, self._ln, x)
