"""The encoder's half of a model, cut into the modules that become packages."""

from dataclasses import dataclass
from itertools import count

import numpy as np
import torch
from torch import Tensor, nn

from whisper_ane.encoder.short import ExtraFrames
from whisper_ane.generator.ane_layers import Block, Conv, LayerNorm, gelu_by_tanh
from whisper_ane.generator.checkpoint import Checkpoint
from whisper_ane.generator.reference import Reference, to_ane_layout
from whisper_ane.kernels.operands import Floats

# Small stages bound the converter's memory, and shorten the first load on the Neural Engine.
_WHOLE_UP_TO, _LAYERS_PER_STAGE = 6, 4
_PARTS = ("key", "value")


# 8 s holds most dictated sentences. Each further length would be one more slow first load.
SHORT_FRAMES = 400
# The frames that the packages for merged windows take. Each count is one more slow first load too.
MERGED_COUNTS = (960, 1152)
_ROW = 32  # the ANE pads the last axis to 64 bytes, so frames up to a multiple of this are free


@dataclass(frozen=True)
class ShortShape:
    frames: int  # the most that may hold audio
    leading: int  # those and the margin after them
    sinks: list[int]

    @classmethod
    def of(cls, extra: ExtraFrames) -> "ShortShape":
        frames = next(n for n in count(SHORT_FRAMES) if len(extra.positions(n)) % _ROW == 0)
        leading = frames + extra.margin
        return cls(frames, leading, extra.positions(frames)[leading:].tolist())

    @property
    def positions(self) -> list[int]:
        return [*range(self.leading), *self.sinks]

    @property
    def mel_frames(self) -> int:
        """The convolutions look one frame ahead."""
        return 2 * (self.leading + 1)


def plan_stages(layers: range) -> list[range]:
    step = _WHOLE_UP_TO if len(layers) <= _WHOLE_UP_TO else _LAYERS_PER_STAGE
    return [layers[first : first + step] for first in range(0, len(layers), step)]


class Stem(nn.Module):
    """Its outputs are small, so the error of the ANE's GELU would swamp them."""

    def __init__(self, weights: Checkpoint, frames: int | None = None) -> None:
        super().__init__()
        self.conv1, self.conv2 = Conv(weights, "encoder.conv1"), Conv(weights, "encoder.conv2", 2)
        embedding = to_ane_layout(weights["encoder.positional_embedding"][:frames])
        self.register_buffer("positional_embedding", torch.tensor(embedding))

    def forward(self, mel: Tensor) -> Tensor:
        x = gelu_by_tanh(self.conv1(mel))
        return gelu_by_tanh(self.conv2(x)) + self.positional_embedding


class ShortStem(nn.Module):
    """A window's leading frames, then its attention sinks, which begin alike in every window."""

    def __init__(self, weights: Checkpoint, shape: ShortShape, stored_state: Floats) -> None:
        super().__init__()
        self.leading, self.stem = shape.leading, Stem(weights, shape.mel_frames // 2)
        self.register_buffer("sinks", torch.tensor(stored_state[..., shape.sinks]))

    def forward(self, mel: Tensor) -> Tensor:
        # The last frame has seen the zeros that the convolutions pad with.
        leading, _ = self.stem(mel).split(self.leading, 3)
        return torch.cat([leading, self.sinks], 3)


class MergedStage(nn.Module):
    """A stage of `encoder_stage`, for merged frames."""

    def __init__(self, stage: nn.Sequential) -> None:
        super().__init__()
        self.parts = stage

    def forward(self, x: Tensor, log_sizes: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x, log_sizes) if isinstance(part, Block) else part(x)
        return x


def encoder_stage(
    weights: Checkpoint, layers: range, reference: Reference, short: ShortShape | None = None
) -> nn.Sequential:
    """The first stage takes mel frames, and the last gives features.

    A short window's padding is that of the reference's first window.
    """
    parts: list[nn.Module] = []
    if layers.start == 0:
        parts.append(ShortStem(weights, short, reference.states[0][0]) if short else Stem(weights))
    for layer in layers:
        padding = None
        if short:
            keys, values = (reference.self_attention[f"{part}_{layer}"] for part in _PARTS)
            padding = np.delete(keys, short.positions, 3), np.delete(values, short.positions, 3)
        name, mean_value = f"encoder.blocks.{layer}", reference.mean_values[layer]
        parts.append(Block(weights, name, reference.norm_scales, mean_value, padding))
    if layers.stop == weights.description.dimensions.n_audio_layer:
        name = "encoder.ln_post"
        parts.append(LayerNorm(weights, name, reference.norm_scales[name]))
    return nn.Sequential(*parts)


class CrossStage(nn.Module):
    """Features to the cross-attention keys and values of some decoder layers."""

    def __init__(self, weights: Checkpoint, layers: range) -> None:
        super().__init__()
        self.projections = nn.ModuleList(
            Conv(weights, f"decoder.blocks.{layer}.cross_attn.{part}")
            for layer in layers
            for part in _PARTS
        )

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        return tuple(project(features) for project in self.projections)


def cross_outputs(layers: range) -> list[str]:
    return [f"{part}_{layer}" for layer in layers for part in _PARTS]


class WhisperCppEncoder(nn.Module):
    """The whole encoder, from (1, mels, 3000) to (1, 1500, width)."""

    def __init__(self, weights: Checkpoint, reference: Reference) -> None:
        super().__init__()
        layers = range(weights.description.dimensions.n_audio_layer)
        self.encoder = encoder_stage(weights, layers, reference)

    def forward(self, mel: Tensor) -> Tensor:
        return self.encoder(mel.unsqueeze(2)).squeeze(2).transpose(1, 2)
