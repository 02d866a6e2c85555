"""openai-whisper's own model over a checkpoint, holding one block's weights at a time."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import astuple
from functools import partial

import numpy as np
import torch
import whisper
from torch import Tensor, nn
from whisper.model import AudioEncoder, TextDecoder

from whisper_ane.audio.sample import sample_audio
from whisper_ane.bundle.description import OUTPUT_PROJECTION, TOKEN_EMBEDDING
from whisper_ane.generator.checkpoint import Checkpoint
from whisper_ane.kernels.operands import Floats

SPEECH, SILENCE = 0, 1  # rows of the batch
_SAFE_DEVIATION = 64  # its square is a sixteenth of fp16's range: other audio may be louder


def _ane_layout(x: Tensor) -> Floats:
    return np.ascontiguousarray(x.numpy().T)[None, :, None]


class Reference:
    """The sample clip and silence, through the float32 encoder.

    `states[n]` is the clip after n blocks, for each n in `keep`, in the ANE's layout: first the
    mel frames, last the features. `shrinks` has each LayerNorm's safe input scale.
    """

    def __init__(self, checkpoint: Checkpoint, keep: Collection[int] = ()) -> None:
        self._checkpoint = checkpoint
        dims = self._dims = checkpoint.description.dimensions
        clip = torch.tensor(whisper.pad_or_trim(sample_audio()))
        mels = torch.stack([whisper.log_mel_spectrogram(x, dims.n_mels) for x in (clip, clip * 0)])
        self.states = {0: _ane_layout(mels[SPEECH].T)}
        self.shrinks: dict[str, float] = {}
        with torch.device("meta"):
            encoder = AudioEncoder(dims.n_mels, *astuple(dims)[1:5])
        for name, module in encoder.named_modules(prefix="encoder"):
            if isinstance(module, nn.LayerNorm):
                module.register_forward_pre_hook(partial(self._calibrate, name))
        for done, block in enumerate(encoder.blocks, 1):
            if done in keep:
                block.register_forward_hook(partial(self._keep, done))
        with self._streaming(encoder, "encoder"):
            self.features = encoder(mels)
        self.states[dims.n_audio_layer] = _ane_layout(self.features[SPEECH])

    def _calibrate(self, name: str, module: nn.Module, inputs: tuple[Tensor]) -> None:
        deviation = (inputs[0] - inputs[0].mean(-1, keepdim=True)).abs().max().item()
        excess = deviation / _SAFE_DEVIATION
        self.shrinks[name] = 2.0 ** -math.ceil(math.log2(excess)) if 1 < excess < math.inf else 1

    def _keep(self, done: int, module: nn.Module, inputs: object, output: Tensor) -> None:
        self.states[done] = _ane_layout(output[SPEECH])

    def _fill(self, module: nn.Module, prefix: str, skip: str = "\0") -> None:
        names = [name for name in module.state_dict() if not name.startswith(skip)]
        state = {name: torch.tensor(self._checkpoint[f"{prefix}.{name}"]) for name in names}
        module.load_state_dict(state, strict=False, assign=True)

    @contextmanager
    def _streaming(self, half: nn.Module, prefix: str) -> Iterator[None]:
        def free(block: nn.Module, *_: object) -> None:
            block.to("meta")

        self._fill(half, prefix, skip="blocks.")
        for index, block in enumerate(half.blocks):
            name = f"{prefix}.blocks.{index}"
            block.register_forward_pre_hook(lambda block, _, name=name: self._fill(block, name))
            block.register_forward_hook(free)
        with torch.no_grad():
            yield

    def cross(self, name: str) -> Floats:
        """The clip's key_N or value_N."""
        part, layer = name.split("_")
        prefix, weights = f"decoder.blocks.{layer}.cross_attn.{part}", self._checkpoint
        x = self.features[SPEECH] @ torch.tensor(weights[f"{prefix}.weight"]).T
        return _ane_layout(x + torch.tensor(weights[f"{prefix}.bias"]) if part == "value" else x)

    def logprobs(self, tokens: list[int]) -> Floats:
        """[SPEECH or SILENCE, position, token]."""
        dims, weights = self._dims, self._checkpoint
        with torch.device("meta"):
            decoder = TextDecoder(dims.n_vocab, *astuple(dims)[5:9])
        decoder.mask = torch.full((dims.n_text_ctx,) * 2, -math.inf).triu(1)
        states: list[Tensor] = []  # openai-whisper has no projection apart from the embedding
        decoder.ln.register_forward_hook(lambda module, inputs, output: states.append(output))
        with self._streaming(decoder, "decoder"):
            decoder(torch.tensor([tokens, tokens]), self.features)
        projection = OUTPUT_PROJECTION if OUTPUT_PROJECTION in weights.tensors else TOKEN_EMBEDDING
        return (states[0] @ torch.tensor(weights[projection]).T).log_softmax(-1).numpy()
