"""Transformer layers as the Neural Engine likes them.

Every tensor is (1, channels, 1, positions): the last axis is the one that the hardware pads and
streams along. Sizes are Python ints, as the converter cannot follow a traced shape.
"""

import torch
from torch import Tensor, nn

from whisper_ane.generator.checkpoint import Checkpoint
from whisper_ane.kernels.operands import Array, Floats, Heads

QUERY_CHUNK, MERGED_QUERY_CHUNK = 375, 384
_SMALLEST_FP16 = 2.0**-24


def gelu_by_tanh(x: Tensor) -> Tensor:
    """For where the ANE's own GELU, a coarse table that misses zero, is not good enough.

    The terms are not in their usual order, which the converter would fuse back into a GELU.
    """
    half = x * 0.5
    return half + half * (x * (x * x * 0.035677408 + 0.797884561)).tanh()


class Conv(nn.Module):
    """A linear layer or a 1-D convolution, as the 2-D convolution that the ANE is built for."""

    def __init__(self, weights: Checkpoint, name: str, stride: int = 1, scale: float = 1) -> None:
        super().__init__()
        weight = torch.tensor(weights[f"{name}.weight"]) * scale
        has_bias = f"{name}.bias" in weights.tensors
        self.register_buffer("weight", weight.reshape(*weight.shape[:2], 1, -1))
        self.register_buffer(
            "bias", torch.tensor(weights[f"{name}.bias"]) * scale if has_bias else None
        )
        self.stride, self.padding = (1, stride), (0, self.weight.shape[3] // 2)

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.conv2d(x, self.weight, self.bias, self.stride, self.padding)


class LayerNorm(nn.Module):
    """Over the channels. `scale` shrinks the input where its squares would overflow fp16."""

    def __init__(self, weights: Checkpoint, name: str, scale: float = 1) -> None:
        super().__init__()
        for part in ("weight", "bias"):
            self.register_buffer(part, torch.tensor(weights[f"{name}.{part}"]).reshape(1, -1, 1, 1))
        self.scale, self.eps = scale, max(1e-5 * scale**2, _SMALLEST_FP16)

    def forward(self, x: Tensor) -> Tensor:
        if self.scale != 1:
            x = x * self.scale
        z = x - x.mean(1, keepdim=True)
        z = z * ((z * z).mean(1, keepdim=True) + self.eps).rsqrt()  # this form fuses into one op
        return z * self.weight + self.bias  # gain first: real gains are too small to divide by


class Attention(nn.Module):
    """Head by head and in chunks of queries, so that each product fits the ANE's cache.

    The ANE's products drop attention weights under 2**-14, and those add up. Little goes with
    them if the values are centred, so `mean_value` moves from their bias to the output's.

    `padding` has the keys and values of the frames that a short window does not compute.
    `log_sizes` lets a merged frame weigh as much as the frames that it stands for.
    """

    def __init__(
        self,
        weights: Checkpoint,
        name: str,
        heads: Heads,
        mean_value: Floats,
        padding: tuple[Array, Array] | None = None,
    ) -> None:
        super().__init__()
        self.size = heads.size
        self.query = Conv(weights, f"{name}.query", scale=heads.size**-0.5)
        self.key, self.value = Conv(weights, f"{name}.key"), Conv(weights, f"{name}.value")
        self.out = Conv(weights, f"{name}.out")
        mean = torch.tensor(mean_value)
        self.value.bias -= mean
        self.out.bias += self.out.weight[:, :, 0, 0] @ mean
        if padding:
            padding = padding[0], padding[1] - mean_value[:, None, None]
        for buffer, stored in zip(
            ("stored_keys", "stored_values"), padding or (None, None), strict=True
        ):
            self.register_buffer(buffer, None if stored is None else torch.tensor(stored).float())

    def forward(self, x: Tensor, log_sizes: Tensor | None = None) -> Tensor:
        keys, values, queries = self.key(x), self.value(x), self.query(x)
        if self.stored_keys is None:
            query_chunks = queries.split(
                QUERY_CHUNK if log_sizes is None else MERGED_QUERY_CHUNK, 3
            )
        else:
            keys = torch.cat([keys, self.stored_keys], 3)
            values = torch.cat([values, self.stored_values], 3)
            query_chunks = [queries]  # they are few
        keys = keys.transpose(1, 3).split(self.size, 3)  # the only transpose: each is a copy
        values = values.split(self.size, 1)
        chunks = []
        for chunk in query_chunks:
            heads = []
            for q, k, v in zip(chunk.split(self.size, 1), keys, values, strict=True):
                scores = torch.einsum("bchq,bkhc->bkhq", q, k)
                weights = (scores if log_sizes is None else scores + log_sizes).softmax(1)
                heads.append(torch.einsum("bkhq,bchk->bchq", weights, v))
            chunks.append(torch.cat(heads, 1))
        return self.out(torch.cat(chunks, 3))


class Block(nn.Module):
    def __init__(
        self,
        weights: Checkpoint,
        name: str,
        norm_scales: dict[str, float],
        mean_value: Floats,
        padding: tuple[Array, Array] | None = None,
    ) -> None:
        super().__init__()
        heads = weights.description.dimensions.audio_heads
        self.attn_ln = LayerNorm(weights, f"{name}.attn_ln", norm_scales[f"{name}.attn_ln"])
        self.attn = Attention(weights, f"{name}.attn", heads, mean_value, padding)
        self.mlp_ln = LayerNorm(weights, f"{name}.mlp_ln", norm_scales[f"{name}.mlp_ln"])
        self.mlp_in, self.mlp_out = Conv(weights, f"{name}.mlp.0"), Conv(weights, f"{name}.mlp.2")
        # Later blocks magnify the first one's errors.
        self.gelu = gelu_by_tanh if name == "encoder.blocks.0" else nn.functional.gelu

    def forward(self, x: Tensor, log_sizes: Tensor | None = None) -> Tensor:
        x = x + self.attn(self.attn_ln(x), log_sizes)
        return x + self.mlp_out(self.gelu(self.mlp_in(self.mlp_ln(x))))
