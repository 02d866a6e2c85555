"""Whisper's audio encoder on the CPU."""

from array import array

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whisper_ane.bundle.weights import Weights
from whisper_ane.common.control import Control
from whisper_ane.decoder.cache import EncodedWindow, Scratch
from whisper_ane.decoder.network import Block
from whisper_ane.encoder.base import Encoder, Pending
from whisper_ane.kernels.operands import Activation, Floats, Linear


class CrossProjection:
    """Features to each decoder layer's packed keys and values."""

    def __init__(self, weights: Weights) -> None:
        self._kernels, self._dims = weights.kernels, weights.file.dimensions
        names = (f"decoder.blocks.{layer}.cross_attn" for layer in range(self._dims.n_text_layer))
        self._layers = [weights.linear(f"{name}.key", f"{name}.value") for name in names]

    def __call__(self, features: Floats, control: Control) -> EncodedWindow:
        k, heads = self._kernels, self._dims.text_heads
        both = np.empty((len(features), 2 * self._dims.n_text_state), np.float32)
        packed = np.empty((len(self._layers), k.window_bytes(heads, len(features))), np.uint8)
        for layer, out in zip(self._layers, packed, strict=True):
            control.check()
            with control.timings.measure("encode"):
                keys, values = np.hsplit(k.linear(features, layer, both), 2)
            with control.timings.measure("pack"):
                k.pack_window(keys, values, heads, out)
        return EncodedWindow(tuple(packed), k.name)


class CpuEncoder(Encoder):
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
        k, heads, frames = self._kernels, self._dims.audio_heads, self._dims.n_audio_ctx
        with control.timings.measure("encode"):
            x = self._convolve(self._convolve(mel, self._conv1, 1), self._conv2, 2)
            x += self._positional_embedding
            s = Scratch(frames, self._dims.n_audio_state)
            _, keys, values = np.hsplit(s.qkv, 3)
            packed = np.empty(k.window_bytes(heads, frames), np.uint8)
            for block in self._blocks:
                control.check()
                k.linear(x, block.qkv, s.qkv, block.attn_ln)
                k.pack_window(keys, values, heads, packed)
                k.attend_audio(s.qkv, (packed,), array("i", [frames]), heads, frames, s.attended)
                k.linear(s.attended, block.attn_out, x, add=True)

                k.linear(x, block.mlp_in, s.hidden, block.mlp_ln)
                k.linear(s.hidden, block.mlp_out, x, add=True)
            return k.layer_norm(x, self._ln, x)

    def _convolve(self, x: Floats, layer: Linear, stride: int) -> Floats:
        taps = sliding_window_view(np.pad(x, [(1, 1), (0, 0)]), 3, axis=0)[::stride]
        return self._kernels.project(taps.reshape(len(taps), -1), layer)
