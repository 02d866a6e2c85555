"""The file formats that checkpoints come in. Nothing here runs code from a file."""

import json
import pickle
import zipfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import safetensors
import torch

from whisper_ane.common.errors import FormatError
from whisper_ane.generator.checkpoint import LazyTensor
from whisper_ane.kernels.operands import Floats


class Files(Protocol):
    """A local folder, or a repository on the hub."""

    names: list[str]

    def path(self, name: str) -> Path: ...


class LocalFiles:
    def __init__(self, folder: Path) -> None:
        self._folder, self.names = folder, sorted(path.name for path in folder.iterdir())

    def path(self, name: str) -> Path:
        return self._folder / name


def read_json(files: Files, name: str) -> dict[str, Any]:
    """Empty when the file is absent. Given bytes, `json` copes with UTF-16 and byte-order marks."""
    if name not in files.names:
        return {}
    try:
        content = json.loads(files.path(name).read_bytes())
    except ValueError as error:
        raise FormatError(f"{name} is not valid JSON ({error})") from None
    if not isinstance(content, dict):
        raise FormatError(f"{name} does not hold a JSON object")
    return content


def read_pickle(path: Path) -> Any:
    try:
        return torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except Exception as error:
        if isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error):
            raise FormatError(
                f"{path.name} holds code beside its weights, and that is never run"
            ) from None
        raise FormatError(f"{path.name} is cut short, or is not a PyTorch or ggml file") from None


def _widen(name: str, tensor: torch.Tensor) -> Floats:
    if not tensor.is_floating_point():
        raise FormatError(f"the tensor {name} is {tensor.dtype}, so this is a quantized export")
    return tensor.detach().float().numpy()


def lazy_state(state: object, origin: str) -> dict[str, LazyTensor]:
    if not isinstance(state, Mapping) or not all(map(torch.is_tensor, state.values())):
        raise FormatError(f"{origin} does not hold a model's tensors")
    return {name: LazyTensor(tuple(t.shape), partial(_widen, name, t)) for name, t in state.items()}


def _read_safetensors(path: Path) -> dict[str, LazyTensor]:
    def load(name: str) -> Floats:
        with safetensors.safe_open(path, "pt") as file:
            return _widen(name, file.get_tensor(name))

    try:
        with safetensors.safe_open(path, "pt") as file:
            shapes = {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise FormatError(
            f"{path.name} is cut short, padded or not safetensors ({error})"
        ) from None
    return {name: LazyTensor(shape, partial(load, name)) for name, shape in shapes.items()}


def read_weights(files: Files, *candidates: str) -> dict[str, LazyTensor]:
    """The first of these files that is there, whole or in shards."""
    for name in candidates:
        index = {} if name in files.names else read_json(files, f"{name}.index.json")
        shards = (
            [name] if name in files.names else sorted(set(index.get("weight_map", {}).values()))
        )
        tensors: dict[str, LazyTensor] = {}
        for shard in shards:
            if shard not in files.names:
                raise FormatError(f"the shard {shard} is missing")
            path = files.path(shard)
            is_safe = shard.endswith(".safetensors")
            tensors |= _read_safetensors(path) if is_safe else lazy_state(read_pickle(path), shard)
        if tensors:
            return tensors
    raise FormatError(f"it has no {' or '.join(candidates)}")
