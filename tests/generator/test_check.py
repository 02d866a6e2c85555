"""The self-check must catch each way in which a conversion goes wrong in silence."""

import coremltools as ct
import numpy as np
import pytest
import torch
from ane_transformers.reference.layer_norm import LayerNormANE
from ane_transformers.reference.multihead_attention import SelfAttention

from whisper_ane import ModelError
from whisper_ane.common.control import Control
from whisper_ane.generator import ane_layers, reference
from whisper_ane.generator.build import build
from whisper_ane.generator.probe import lint
from whisper_ane.generator.readers import huggingface, read_checkpoint
from whisper_ane.generator.sources import Source

pytestmark = pytest.mark.slow


def build_tiny(folder, encoder_weights="f16"):
    options = {"decoder_weights": "q8_0", "encoder_weights": encoder_weights, "cpu_encoder": False}
    options |= {"short_windows": False, "merge_frames": False}
    build(folder, Control(), Source.parse("tiny").to_record(), options, speech_check=True)


def test_swapped_attention_names_fail_the_speech_test(tmp_path, monkeypatch):
    rename = huggingface.openai_name

    def swapped(name):
        name = rename(name)
        other = (
            name.replace(".attn", ".cross_attn") if ".attn" in name else name.replace("cross_", "")
        )
        return other if name.startswith("decoder") else name

    monkeypatch.setattr(huggingface, "openai_name", swapped)
    with pytest.raises(ModelError, match="hears no speech"):
        build_tiny(tmp_path)


def test_an_overflowing_norm_is_caught(tmp_path, monkeypatch):
    monkeypatch.setattr(reference, "norm_scale", lambda largest, spread: 1.0)
    monkeypatch.setattr("whisper_ane.common.machine.is_apple_silicon", lambda: False)
    monkeypatch.setattr("whisper_ane.generator.probe.FALLBACK_ORDER", ["cpu"])  # for time
    with pytest.raises(ModelError, match="overflow fp16"):
        build_tiny(tmp_path)


@pytest.mark.lengthy
def test_a_compression_that_ruins_the_transcript_is_refused(tmp_path):
    with pytest.raises(ModelError, match="2bit weights ruin the transcript"):
        build_tiny(tmp_path, "2bit")


@pytest.mark.parametrize(
    ("function", "length", "precision", "problem"),
    [
        (lambda x: x + 1, 8, ct.precision.FLOAT32, "not fp16"),
        (lambda x: x + 1, ct.RangeDim(1, 9, default=8), ct.precision.FLOAT16, "no fixed shape"),
        (lambda x: x + 1, 20_000, ct.precision.FLOAT16, "beyond the limits"),
        (lambda x: x.cumsum(3), 8, ct.precision.FLOAT16, "cumsum, which is not known"),
    ],
)
def test_the_lint(tmp_path, function, length, precision, problem):
    module = type("Module", (torch.nn.Module,), {"forward": staticmethod(function)})().eval()
    traced, inputs = (
        torch.jit.trace(module, torch.zeros(1, 2, 1, 8)),
        [ct.TensorType("x", (1, 2, 1, length))],
    )
    ct.convert(traced, inputs=inputs, compute_precision=precision, skip_model_load=True).save(
        str(tmp_path / "a.mlpackage")
    )
    assert any(problem in found for found in lint(tmp_path / "a.mlpackage"))


@torch.no_grad()
def test_our_layers_equal_apple_s_reference_layers():
    weights, name = read_checkpoint(Source.parse("tiny"), Control()), "encoder.blocks.1.attn"
    x = torch.randn(1, 384, 1, 800, generator=torch.manual_seed(0))
    theirs = SelfAttention(384, n_head=6).eval()
    for part, layer in zip(
        ("query", "key", "value", "out"),
        (theirs.q_proj, theirs.k_proj, theirs.v_proj, theirs.out_proj),
        strict=True,
    ):
        layer.weight.copy_(torch.tensor(weights[f"{name}.{part}.weight"])[..., None, None])
        layer.bias.copy_(
            torch.zeros(384) if part == "key" else torch.tensor(weights[f"{name}.{part}.bias"])
        )
    ours = ane_layers.Attention(
        weights, name, weights.description.dimensions.audio_heads, x[0, :, 0, 0].numpy()
    )
    np.testing.assert_allclose(ours(x), theirs(x, return_weights=False)[0], atol=1e-4)

    norm, gain = LayerNormANE(384), torch.tensor(weights[f"{name}_ln.weight"])
    norm.weight.copy_(gain), norm.bias.copy_(torch.tensor(weights[f"{name}_ln.bias"]) / gain)
    for scale in (1, 1 / 8):
        np.testing.assert_allclose(
            ane_layers.LayerNorm(weights, f"{name}_ln", scale)(x), norm(x), atol=1e-4
        )
