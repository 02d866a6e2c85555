"""Models saved by transformers, and LoRA adapters for them."""

import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from whisper_ane.bundle.description import (
    OUTPUT_PROJECTION,
    TOKEN_EMBEDDING,
    Description,
    Dimensions,
)
from whisper_ane.bundle.languages import language_code
from whisper_ane.bundle.stock import default_alignment_heads
from whisper_ane.common.control import Control
from whisper_ane.common.errors import FormatError, ModelError, OptionError
from whisper_ane.generator.checkpoint import Checkpoint, LazyTensor
from whisper_ane.generator.hub import Repository
from whisper_ane.generator.readers.files import (
    Files,
    LocalFiles,
    read_json,
    read_weights,
    weight_files,
)
from whisper_ane.generator.readers.lora import merge_adapter
from whisper_ane.generator.readers.tokens import read_tokens
from whisper_ane.generator.sources import Source

# A part of a tensor's name in transformers, and in openai-whisper.
NAME_PARTS = {
    "layers": "blocks",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "final_layer_norm": "mlp_ln",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "embed_tokens": "token_embedding",
}
_NAME_STARTS = {
    "encoder.layer_norm.": "encoder.ln_post.",
    "decoder.layer_norm.": "decoder.ln.",
    "encoder.embed_positions.weight": "encoder.positional_embedding",
    "decoder.embed_positions.weight": "decoder.positional_embedding",
    "proj_out.": "decoder.proj_out.",
}
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_USE_THE_ORIGINAL = "Pass the Hugging Face or OpenAI checkpoint that it was made from."

log = logging.getLogger(__name__)


def openai_name(name: str) -> str:
    name = re.sub(r"^(base_model\.|model\.|module\.|_orig_mod\.)+", "", name)
    for start, replacement in _NAME_STARTS.items():
        if name.startswith(start):
            return replacement + name.removeprefix(start)
    return ".".join(NAME_PARTS.get(part, part) for part in name.split("."))


def _open(source: Source, control: Control) -> Files:
    return LocalFiles(Path(source.location)) if source.is_local else Repository(source, control)


def _renamed(tensors: dict[str, LazyTensor]) -> dict[str, LazyTensor]:
    return {openai_name(name): tensor for name, tensor in tensors.items()}


def read_huggingface(source: Source, control: Control) -> Checkpoint:
    places = [_open(source, control)]  # an adapter's own files come before its base model's
    adapter = read_json(places[0], "adapter_config.json")
    if adapter:
        places.append(_open(_base_of(adapter, source), control))
    config = read_json(places[-1], "config.json")
    _require_whisper(source, places[-1], config)
    tensors = _renamed(read_weights(places[-1], *_WEIGHT_FILES))
    if TOKEN_EMBEDDING not in tensors and OUTPUT_PROJECTION in tensors:
        tensors[TOKEN_EMBEDDING] = tensors[OUTPUT_PROJECTION]  # of tied tensors, either is saved
    if adapter:
        changes = read_weights(places[0], "adapter_model.safetensors", "adapter_model.bin")
        tensors = merge_adapter(tensors, changes, adapter, openai_name)
    dims = _dimensions(tensors, config)
    generation = next(filter(None, (read_json(p, "generation_config.json") for p in places)), {})
    vocabulary, special = read_tokens(places, dims.n_vocab, generation.get("is_multilingual"))
    description = Description(dims, special, default_alignment_heads(dims, source.stock or ""))
    if not source.stock:
        description = _with_own_settings(description, generation, config)
    return Checkpoint(description, _widen_narrow_mlps(tensors, dims.n_audio_state), vocabulary)


def _base_of(adapter: dict[str, Any], source: Source) -> Source:
    base = str(adapter.get("base_model_name_or_path") or "")
    beside = Path(source.location, base)
    try:
        if base and source.is_local and beside.is_dir():
            return Source.parse(beside)
        return Source.parse(base, adapter.get("revision"))
    except (ModelError, OptionError):
        raise ModelError(
            f"The adapter's base model {base!r} cannot be found. Set base_model_name_or_path in "
            "adapter_config.json to its folder or hub id."
        ) from None


def _require_whisper(source: Source, files: Files, config: dict[str, Any]) -> None:
    names, kind = files.names, config.get("model_type")
    # Fine-tunes are often published with their conversions beside them.
    has_original = bool(weight_files(files, *_WEIGHT_FILES))
    has_mlx_weights = "weights.npz" in names or "weights.safetensors" in names
    if "model.bin" in names and not has_original:
        what = f"a CTranslate2 (faster-whisper) model. {_USE_THE_ORIGINAL}"
    elif "n_audio_state" in config or (has_mlx_weights and not has_original):
        what = f"an MLX model. {_USE_THE_ORIGINAL}"
    elif "decoder.ggml" in names:
        what = "already a whisper-ane bundle. Pass it to `run --model`."
    elif source.location.endswith((".mlmodelc", ".mlpackage")):
        what = f"a Core ML model. {_USE_THE_ORIGINAL}"
    elif kind not in (None, "whisper"):
        what = f"a {kind} model, not Whisper. Pass a Whisper checkpoint."
    elif str(config.get("activation_function") or "gelu").strip().lower() != "gelu":
        what = f"a variant with {config['activation_function']} for GELU. Pass a plain Whisper."
    else:
        return
    raise ModelError(f"{source.location} is {what}")


def _dimensions(tensors: dict[str, LazyTensor], config: dict[str, Any]) -> Dimensions:
    """From the tensors: of the configuration, only the number of heads can be trusted."""

    def shape(name: str, rank: int) -> tuple[int, ...]:
        if name not in tensors or len(tensors[name].shape) != rank:
            raise FormatError(f"the tensor {name} is missing or misshapen")
        return tensors[name].shape

    def setting(key: str, default: int) -> int:
        if not (given := str(config.get(key) or default).strip().removesuffix(".0")).isdecimal():
            raise FormatError(f"{key} in config.json is {config[key]!r}, not a whole number")
        return int(given)

    def layers(half: str) -> int:
        found = (re.match(rf"{half}\.blocks\.(\d+)\.", name) for name in tensors)
        count = max((int(match[1]) + 1 for match in found if match), default=0)
        if (claimed := setting(f"{half}_layers", count)) != count:
            raise FormatError(f"it has {count} {half} layers, where config.json says {claimed}")
        return count

    width, mels, _ = shape("encoder.conv1.weight", 3)
    n_vocab, text_width = shape(TOKEN_EMBEDDING, 2)
    return Dimensions(
        n_vocab=n_vocab,
        n_audio_ctx=shape("encoder.positional_embedding", 2)[0],
        n_audio_state=width,
        n_audio_head=setting("encoder_attention_heads", width // 64),
        n_audio_layer=layers("encoder"),
        n_text_ctx=shape("decoder.positional_embedding", 2)[0],
        n_text_state=text_width,
        n_text_head=setting("decoder_attention_heads", text_width // 64),
        n_text_layer=layers("decoder"),
        n_mels=mels,
    )


def _widen_narrow_mlps(tensors: dict[str, LazyTensor], width: int) -> dict[str, LazyTensor]:
    """Pruned models have fewer than 4 x width hidden units. Units of zeros change nothing."""

    def padded(tensor: LazyTensor, axis: int) -> LazyTensor:
        shape = tuple(4 * width if i == axis else size for i, size in enumerate(tensor.shape))
        margins = [(0, new - old) for new, old in zip(shape, tensor.shape, strict=True)]
        return LazyTensor(shape, lambda: np.pad(tensor.load(), margins))

    for block in [name.removesuffix("0.bias") for name in tensors if name.endswith(".mlp.0.bias")]:
        axes = {f"{block}0.bias": 0, f"{block}0.weight": 0, f"{block}2.weight": 1}
        sizes = {tensors[n].shape[a : a + 1] if n in tensors else () for n, a in axes.items()}
        if len(sizes) == 1 and sizes.pop() < (4 * width,):
            tensors |= {name: padded(tensors[name], axis) for name, axis in axes.items()}
    return tensors


def _with_own_settings(
    description: Description, generation: dict[str, Any], config: dict[str, Any]
) -> Description:
    special, settings = description.special_tokens, generation or config
    pairs = settings.get("forced_decoder_ids")
    forced = (
        [p[1] for p in pairs if isinstance(p, list) and len(p) == 2]
        if isinstance(pairs, list)
        else []
    )
    language = next((code for code, token in special.languages.items() if token in forced), None)
    if language == "en" and not generation:
        language = None  # every stock config.json forces English, and fine-tunes inherit that
    own: dict[str, Any] = {
        "language": settings.get("language") or language,
        "task": settings.get("task") or ("translate" if special.translate in forced else None),
        "suppress_tokens": settings.get("suppress_tokens"),
        "alignment_heads": settings.get("alignment_heads"),
    }
    if not special.languages:
        del own["language"], own["task"]
    for key, value in own.items():
        try:
            if value is not None:
                if key == "language":
                    own[key] = language_code(str(value).strip("<|>"))
                description = replace(description, **{key: own[key]})
        except (FormatError, OptionError, TypeError):
            log.warning("The checkpoint's %s does not fit it, so the default is used.", key)
    return description
