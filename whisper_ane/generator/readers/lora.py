"""Merging a PEFT LoRA adapter into its base model."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from whisper_ane.bundle.description import OUTPUT_PROJECTION, TOKEN_EMBEDDING
from whisper_ane.common.errors import FormatError, ModelError
from whisper_ane.generator.checkpoint import LazyTensor
from whisper_ane.kernels.operands import Floats

_PART = re.compile(r"(.+)\.lora_(?:embedding_)?(A|B|magnitude_vector)(?:\.default)?(?:\.weight)?")


def merge_adapter(
    base: dict[str, LazyTensor],
    changes: dict[str, LazyTensor],
    config: dict[str, Any],
    rename: Callable[[str], str],
) -> dict[str, LazyTensor]:
    rewrites_base = str(config.get("init_lora_weights")).startswith(("pissa", "olora", "corda"))
    if config.get("peft_type", "LORA") != "LORA" or rewrites_base:
        raise ModelError(
            "Only plain LoRA and DoRA adapters can be merged here. Merge this one with PEFT's "
            "merge_and_unload(), save the model, and pass that folder."
        )
    merged, modules = dict(base), dict[str, dict[str, LazyTensor]]()
    if TOKEN_EMBEDDING in base:  # an adapter may change one of the tied pair
        merged.setdefault(OUTPUT_PROJECTION, base[TOKEN_EMBEDDING])
    for name, tensor in changes.items():
        if match := _PART.fullmatch(name):
            modules.setdefault(match[1], {})[match[2]] = tensor
        else:  # a module that was trained whole
            merged[rename(re.sub(r"\.(base_layer|modules_to_save(\.default)?)", "", name))] = tensor
    for module, parts in modules.items():
        name = rename(f"{module}.weight")
        if name not in merged or not {"A", "B"} <= parts.keys():
            raise FormatError(
                f"its adapter for {module} is incomplete, or fits nothing in the base model"
            )
        rank = parts["A"].shape[0]
        patterns = (config.get("alpha_pattern") or {}).items()
        alphas = (alpha for key, alpha in patterns if re.fullmatch(rf"(.*\.)?({key})", module))
        scale = next(alphas, config.get("lora_alpha", 8))
        scale /= rank**0.5 if config.get("use_rslora") else rank
        merged[name] = LazyTensor(
            merged[name].shape, partial(_merge, name, merged[name], parts, scale)
        )
    return merged


def _merge(name: str, base: LazyTensor, parts: dict[str, LazyTensor], scale: float) -> Floats:
    down, up = (parts[key].load().reshape(parts[key].shape[0], -1) for key in "AB")
    weight = base.load()
    # PEFT keeps an embedding's factors transposed.
    rows = weight.T if name == TOKEN_EMBEDDING else weight.reshape(len(weight), -1)
    if up.shape[1] != len(down) or (len(up), down.shape[1]) != rows.shape:
        raise FormatError(f"its adapter for {name} was trained on a model of another size")
    rows = rows + scale * (up @ down)
    if "magnitude_vector" in parts:
        lengths = np.linalg.norm(rows, axis=1, keepdims=True)
        rows *= parts["magnitude_vector"].load().reshape(-1, 1) / lengths
    return np.ascontiguousarray(rows.T) if name == TOKEN_EMBEDDING else rows.reshape(weight.shape)
