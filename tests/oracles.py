"""Other people's Whispers, and small checkpoints made with them."""

import functools
from dataclasses import asdict
from pathlib import Path

import torch
import transformers
import whisper
from huggingface_hub import snapshot_download

_RENAMES = [
    ("model.", ""), ("layers", "blocks"), ("encoder_attn", "cross_attn"), ("self_attn", "attn"),
    ("final_layer_norm", "mlp_ln"), ("_layer_norm", "_ln"),
    ("encoder.layer_norm", "encoder.ln_post"),
    ("layer_norm", "ln"), ("q_proj", "query"), ("k_proj", "key"), ("v_proj", "value"),
    ("out_proj", "out"), ("fc1", "mlp.0"), ("fc2", "mlp.2"), ("embed_tokens", "token_embedding"),
    ("embed_positions.weight", "positional_embedding"),
]  # fmt: skip


@functools.cache
def tiny_folder():
    return Path(
        snapshot_download(
            "openai/whisper-tiny", allow_patterns=["*.json", "*.txt", "*.safetensors"]
        )
    )


def transformers_tiny():
    return transformers.WhisperForConditionalGeneration.from_pretrained(tiny_folder()).eval()


@functools.cache
def openai_tiny():
    model = whisper.Whisper(whisper.ModelDimensions(80, 1500, 384, 6, 4, 51865, 448, 384, 6, 4))
    state = transformers_tiny().model.state_dict()
    renamed = (functools.reduce(lambda n, pair: n.replace(*pair), _RENAMES, name) for name in state)
    model.load_state_dict(dict(zip(renamed, state.values(), strict=True)))
    model.set_alignment_heads(whisper._ALIGNMENT_HEADS["tiny"])
    return model.eval()


def save_pt(model, path):
    state = {name: tensor.half() for name, tensor in model.state_dict().items()}
    torch.save({"dims": asdict(model.dims), "model_state_dict": state}, path)
    return path


def random_model(seed=0, vocab_size=51865, mels=80, encoder_layers=1, decoder_layers=1, **settings):
    """64 wide, so that it converts and runs in moments."""
    torch.manual_seed(seed)
    config = transformers.WhisperConfig(
        vocab_size=vocab_size, num_mel_bins=mels, d_model=64, init_std=0.1,
        encoder_layers=encoder_layers, encoder_attention_heads=1, encoder_ffn_dim=256,
        decoder_layers=decoder_layers, decoder_attention_heads=1, decoder_ffn_dim=256, **settings,
    )  # fmt: skip
    model = transformers.WhisperForConditionalGeneration(config).eval()
    with torch.no_grad():
        for name, tensor in model.named_parameters():
            if name.endswith(".bias"):
                tensor.normal_(0, 0.1)
            tensor.copy_(tensor.half())  # so that f16 files hold it exactly
    return model


def mel_of(samples, bins=80):
    return whisper.log_mel_spectrogram(whisper.pad_or_trim(torch.tensor(samples)), bins)


@torch.no_grad()
def transformers_logits(model, samples, tokens):
    mel = mel_of(samples, model.config.num_mel_bins)[None]
    return model(input_features=mel, decoder_input_ids=torch.tensor([tokens])).logits[0].numpy()
