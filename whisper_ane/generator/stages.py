"""The encoder's half of a model, cut into the modules that become packages."""

import torch
from torch import Tensor, nn

from whisper_ane.generator.ane_layers import Block, Conv, LayerNorm
from whisper_ane.generator.checkpoint import Checkpoint

# Small stages bound the converter's memory, and shorten the first load on the Neural Engine.
_WHOLE_UP_TO, _LAYERS_PER_STAGE = 6, 4


def plan_stages(layers: int) -> list[range]:
    step = layers if layers <= _WHOLE_UP_TO else _LAYERS_PER_STAGE
    return [range(layers)[first : first + step] for first in range(0, layers, step)]


class Stem(nn.Module):
    def __init__(self, weights: Checkpoint) -> None:
        super().__init__()
        self.conv1, self.conv2 = Conv(weights, "encoder.conv1"), Conv(weights, "encoder.conv2", 2)
        places = torch.tensor(weights["encoder.positional_embedding"])
        self.register_buffer("places", places.T.contiguous()[None, :, None])

    def forward(self, mel: Tensor) -> Tensor:
        gelu = nn.functional.gelu
        return gelu(self.conv2(gelu(self.conv1(mel)))) + self.places


def encoder_stage(weights: Checkpoint, layers: range, shrinks: dict[str, float]) -> nn.Module:
    """The first stage takes mel frames, and the last gives features."""
    parts: list[nn.Module] = [Stem(weights)] if layers.start == 0 else []
    parts += [Block(weights, f"encoder.blocks.{layer}", shrinks) for layer in layers]
    if layers.stop == weights.description.dimensions.n_audio_layer:
        parts.append(LayerNorm(weights, "encoder.ln_post", shrinks["encoder.ln_post"]))
    return nn.Sequential(*parts)


class CrossStage(nn.Module):
    """Features to the cross-attention keys and values of some decoder layers."""

    def __init__(self, weights: Checkpoint, layers: range) -> None:
        super().__init__()
        pairs = [(part, layer) for layer in layers for part in ("key", "value")]
        self.output_names = [f"{part}_{layer}" for part, layer in pairs]
        self.projections = nn.ModuleList(
            Conv(weights, f"decoder.blocks.{layer}.cross_attn.{part}") for part, layer in pairs
        )

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        return tuple(project(features) for project in self.projections)


class WhisperCppEncoder(nn.Module):
    """The whole encoder, from (1, mels, 3000) to (1, 1500, width)."""

    def __init__(self, weights: Checkpoint, shrinks: dict[str, float]) -> None:
        super().__init__()
        layers = range(weights.description.dimensions.n_audio_layer)
        self.encoder = encoder_stage(weights, layers, shrinks)

    def forward(self, mel: Tensor) -> Tensor:
        return self.encoder(mel.unsqueeze(2)).squeeze(2).transpose(1, 2)
