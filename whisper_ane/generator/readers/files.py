"""The file formats that checkpoints come in. Nothing here runs code from a file."""

import importlib.util
import json
import pickle
import zipfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import ml_dtypes
import numpy as np
import safetensors

from whisper_ane.common.errors import FormatError, ModelError
from whisper_ane.generator.checkpoint import LazyTensor
from whisper_ane.kernels.operands import Floats

# Importing ml_dtypes teaches NumPy, and so safetensors, the type bfloat16.
_FLOAT_TYPES = {"F64": np.float64, "F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}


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
    if importlib.util.find_spec("torch") is None:
        raise ModelError(
            f"Reading {path.name} as a PyTorch file needs the [generate] extra. Install that, or "
            "pass a model in safetensors."
        )
    import torch

    try:
        return torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except Exception as error:
        if isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error):
            raise FormatError(
                f"{path.name} holds code beside its weights, and that is never run"
            ) from None
        raise FormatError(f"{path.name} is cut short, or is not a PyTorch or ggml file") from None


def _quantized_error(name: str, dtype: object) -> FormatError:
    return FormatError(f"the tensor {name} is {dtype}, so this is a quantized export")


def lazy_state(state: object, origin: str) -> dict[str, LazyTensor]:
    """The tensors of a state dict that `read_pickle` gave."""
    import torch

    def load(name: str, tensor: torch.Tensor) -> Floats:
        if not tensor.is_floating_point():
            raise _quantized_error(name, tensor.dtype)
        return tensor.detach().float().numpy()

    if not isinstance(state, Mapping) or not all(map(torch.is_tensor, state.values())):
        raise FormatError(f"{origin} does not hold a model's tensors")
    return {name: LazyTensor(tuple(t.shape), partial(load, name, t)) for name, t in state.items()}


def _read_safetensors(path: Path) -> dict[str, LazyTensor]:
    def load(name: str) -> Floats:
        # Opened anew each time, so that the pages of the tensors read so far leave memory.
        with safetensors.safe_open(path, "numpy") as file:
            dtype = file.get_slice(name).get_dtype()
            if dtype not in _FLOAT_TYPES:
                raise _quantized_error(name, dtype)
            return file.get_tensor(name).astype(np.float32, copy=False)

    try:
        with safetensors.safe_open(path, "numpy") as file:
            names = file.keys()
            shapes = {name: tuple(file.get_slice(name).get_shape()) for name in names}
    except safetensors.SafetensorError as error:
        raise FormatError(
            f"{path.name} is cut short, padded or not safetensors ({error})"
        ) from None
    return {name: LazyTensor(shape, partial(load, name)) for name, shape in shapes.items()}


def weight_files(files: Files, *candidates: str) -> list[str]:
    """The first of these files that is there, or its shards. Empty if there is none."""
    for name in candidates:
        if name in files.names:
            return [name]
        weight_map = read_json(files, f"{name}.index.json").get("weight_map")
        if isinstance(weight_map, dict) and weight_map:
            return sorted(set(map(str, weight_map.values())))
    return []


def read_weights(files: Files, *candidates: str) -> dict[str, LazyTensor]:
    shards = weight_files(files, *candidates)
    if not shards:
        raise FormatError(f"it has no {' or '.join(candidates)}")
    tensors: dict[str, LazyTensor] = {}
    for shard in shards:
        if shard not in files.names:
            raise FormatError(f"the shard {shard} is missing")
        if shard.endswith(".safetensors"):
            tensors |= _read_safetensors(files.path(shard))
        else:
            tensors |= lazy_state(read_pickle(files.path(shard)), shard)
    return tensors
