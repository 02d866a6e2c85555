"""What other Whisper packages take as a model, turned into what `load_model` takes."""

import os
import re
import zlib
from pathlib import Path

from whisper_ane.bundle import store
from whisper_ane.bundle.stock import original_name
from whisper_ane.common.control import OnProgress
from whisper_ane.common.errors import ModelError
from whisper_ane.common.files import StrPath

_CHECKPOINT_SUFFIXES = (".pt", ".pth")


def resolve_model(
    name: StrPath, on_progress: OnProgress | None = None, may_download: bool = True
) -> StrPath:
    """A name or path for `load_model`. A checkpoint or a hub id is converted on first use."""
    if not isinstance(name, str | os.PathLike):
        raise ModelError(f"A model is a name or a path, not {name!r}. Try 'base'.")
    found = store.find(name)
    if found is None and isinstance(name, str):
        name = original_name(name)
        found = store.find(name)
    if found is None and not may_download:
        return store.locate(name)  # it raises the error that lists the models at hand
    if found is None:
        is_hub_id = isinstance(name, str) and "/" in name
        return _generate(name, None, on_progress) if is_hub_id else name
    _refuse_converted_folder(found)
    if found.suffix in _CHECKPOINT_SUFFIXES or (found / "config.json").is_file():
        # Checkpoints often share a file name, with each other and with the stock models.
        stem = re.sub(r"[^A-Za-z0-9]+", "-", found.stem).strip("-")[:60] or "model"
        return _generate(found, f"{stem}-{zlib.crc32(os.fsencode(found)):08x}", on_progress)
    return name


def _refuse_converted_folder(folder: Path) -> None:
    if (folder / "weights.npz").is_file() or (folder / "weights.safetensors").is_file():
        kind = "MLX"
    elif (folder / "model.bin").is_file() and any(folder.glob("vocabulary.*")):
        kind = "CTranslate2"
    else:
        return
    raise ModelError(
        f"{folder} holds a model converted for {kind}, which cannot be converted again. Name the "
        "model that it was made from: a stock name such as 'small', a hub id or a checkpoint."
    )


def _generate(source: StrPath, name: str | None, on_progress: OnProgress | None) -> Path:
    from whisper_ane.generator import generate

    return generate(source, name, on_progress=on_progress)
