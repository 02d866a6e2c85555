"""openai-whisper's own float32 model over a checkpoint, holding one block's weights at a time."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from whisper.model import AudioEncoder, TextDecoder

from whisper_ane.bundle.description import OUTPUT_PROJECTION
from whisper_ane.generator.checkpoint import Checkpoint
from whisper_ane.kernels.operands import Array, Floats

# A LayerNorm squares its deviations. In fp16 that overflows from 256, and gives zero below 1/128.
_SAFE_DEVIATION = 64  # it leaves room for other audio
_LARGEST_DEVIATION = 170  # allowed where the usual frames would else come too close to zero
_SMALLEST_SPREAD = 0.1  # a usual frame's standard deviation

# One window's key_N and value_N for every layer N, in the ANE's layout.
KeysAndValues = dict[str, Array]


def to_ane_layout(x: Array) -> Array:
    """From [position, channel] to (1, channels, 1, positions)."""
    return np.ascontiguousarray(x.T)[None, :, None]


def norm_scale(largest: float, spread: float) -> float:
    """A power of two, which scales without rounding.

    A few frames have huge values: turbo's are 5,000 times its usual spread. Both must fit.
    """
    if not _SAFE_DEVIATION < largest < math.inf:
        return 1.0
    scale = 2.0 ** -math.ceil(math.log2(largest / _SAFE_DEVIATION))
    while (
        scale < 1
        and spread * scale < _SMALLEST_SPREAD
        and 2 * scale * largest <= _LARGEST_DEVIATION
    ):
        scale *= 2
    return scale


def _add_windows(
    make: Callable[[Floats], Floats], module: nn.Module, inputs: tuple[Tensor]
) -> Tensor:
    return torch.cat([inputs[0], torch.tensor(make(inputs[0].numpy()))])


class Reference:
    """Some windows, through the encoder. Arrays are in the ANE's layout.

    `states[n]` has each window after n blocks: for 0, where the first block begins, and for each
    n in `keep`. After the last block come the features. `norm_scales` has the input scale that
    keeps each LayerNorm within fp16. `self_attention` is the first window's, and
    `mean_values` has each layer's mean over all of them.

    `merge` has a layer and a function, which takes the windows at that layer, as [window,
    position, channel], and returns more of them. Those then follow the others.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        mels: Sequence[Floats],
        keep: Collection[int] = (),
        merge: tuple[int, Callable[[Floats], Floats]] | None = None,
    ) -> None:
        self._checkpoint = checkpoint
        dims = self._dims = checkpoint.description.dimensions
        self.states: dict[int, list[Floats]] = {}
        self.norm_scales: dict[str, float] = {}
        self.mean_values: list[Floats] = []
        self.self_attention: KeysAndValues = {}
        with torch.device("meta"):
            encoder = AudioEncoder(
                dims.n_mels, dims.n_audio_ctx, dims.n_audio_state, dims.n_audio_head,
                dims.n_audio_layer,
            )  # fmt: skip
        for name, module in encoder.named_modules(prefix="encoder"):
            if isinstance(module, nn.LayerNorm):
                module.register_forward_pre_hook(partial(self._calibrate, name))
        for layer, block in enumerate(encoder.blocks):
            if layer == 0 or layer in keep:
                block.register_forward_pre_hook(partial(self._keep_state, layer))
            block.attn.key.register_forward_hook(partial(self._keep_attention, f"key_{layer}"))
            block.attn.value.register_forward_hook(partial(self._keep_attention, f"value_{layer}"))
            block.attn.value.register_forward_hook(self._keep_mean_value)
        if merge:
            encoder.blocks[merge[0]].register_forward_pre_hook(partial(_add_windows, merge[1]))
        with self._streaming(encoder, "encoder"):
            self._features = encoder(torch.tensor(np.stack(mels)).transpose(1, 2))
        self.states[dims.n_audio_layer] = [to_ane_layout(x) for x in self._features.numpy()]

    def _calibrate(self, name: str, module: nn.Module, inputs: tuple[Tensor]) -> None:
        deviations = inputs[0] - inputs[0].mean(-1, keepdim=True)
        largest, spread = deviations.abs().max().item(), deviations.std(-1).median().item()
        self.norm_scales[name] = norm_scale(largest, spread)

    def _keep_state(self, blocks_done: int, module: nn.Module, inputs: tuple[Tensor]) -> None:
        self.states[blocks_done] = [to_ane_layout(x) for x in inputs[0].numpy()]

    def _keep_attention(self, name: str, module: nn.Module, inputs: object, output: Tensor) -> None:
        self.self_attention[name] = to_ane_layout(output[0].half().numpy())

    def _keep_mean_value(self, module: nn.Module, inputs: object, output: Tensor) -> None:
        self.mean_values.append(output.mean((0, 1)).numpy())

    def _load(self, module: nn.Module, prefix: str) -> None:
        names = [name for name in module.state_dict() if not name.startswith("blocks.")]
        state = {name: torch.tensor(self._checkpoint[f"{prefix}.{name}"]) for name in names}
        module.load_state_dict(state, strict=False, assign=True)

    @contextmanager
    def _streaming(self, half: nn.Module, prefix: str) -> Iterator[None]:
        def load(name: str, block: nn.Module, *_: object) -> None:
            self._load(block, name)

        def free(block: nn.Module, *_: object) -> None:
            block.to("meta")

        self._load(half, prefix)
        for index, block in enumerate(half.blocks):
            block.register_forward_pre_hook(partial(load, f"{prefix}.blocks.{index}"))
            block.register_forward_hook(free)
        with torch.no_grad():
            yield

    def cross_attention(self, features: Floats) -> KeysAndValues:
        """Of one window's features, as [position, channel]."""
        found = {}
        for layer in range(self._dims.n_text_layer):
            name, weights = f"decoder.blocks.{layer}.cross_attn", self._checkpoint
            found[f"key_{layer}"] = features @ weights[f"{name}.key.weight"].T
            values = features @ weights[f"{name}.value.weight"].T
            found[f"value_{layer}"] = values + weights[f"{name}.value.bias"]
        return {name: to_ane_layout(x.astype(np.float16)) for name, x in found.items()}

    def logprobs(self, tokens: list[int], windows: Sequence[KeysAndValues] = ()) -> Floats:
        """[window, position, token], over its own windows or over the cross-attention given."""
        dims, weights = self._dims, self._checkpoint
        with torch.device("meta"):
            decoder = TextDecoder(
                dims.n_vocab, dims.n_text_ctx, dims.n_text_state, dims.n_text_head,
                dims.n_text_layer,
            )  # fmt: skip
        decoder.mask = torch.full((dims.n_text_ctx,) * 2, -math.inf).triu(1)

        def given(name: str, *_: object) -> Tensor:
            return torch.tensor(np.stack([each[name][0, :, 0].T for each in windows])).float()

        features = self._features
        if windows:
            features = torch.zeros(len(windows), 1, dims.n_text_state)  # the hooks replace its use
            for layer, block in enumerate(decoder.blocks):
                block.cross_attn.key.register_forward_hook(partial(given, f"key_{layer}"))
                block.cross_attn.value.register_forward_hook(partial(given, f"value_{layer}"))
        states: list[Tensor] = []  # openai-whisper has no projection apart from the embedding
        decoder.ln.register_forward_hook(lambda module, inputs, output: states.append(output))
        with self._streaming(decoder, "decoder"):
            logits = decoder(torch.tensor([tokens] * len(features)), features)
        if OUTPUT_PROJECTION in weights.tensors:
            logits = states[0] @ torch.tensor(weights[OUTPUT_PROJECTION]).T
        return logits.log_softmax(-1).numpy()
