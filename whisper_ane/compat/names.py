"""What other Whisper packages take as a model, turned into what `load_model` takes."""

import os
import re
import zlib
from pathlib import Path

from whisper_ane.bundle import store
from whisper_ane.bundle.stock import stock_name
from whisper_ane.common.control import OnProgress
from whisper_ane.common.errors import ModelError
from whisper_ane.common.files import StrPath

DISTILLED_MODELS = (
    "distil-large-v2", "distil-medium.en", "distil-small.en", "distil-large-v3",
    "distil-large-v3.5",
)  # fmt: skip

# These publishers convert the original weights. Their suffixes name only a format or a precision.
_CONVERSION = re.compile(
    r"(?:mlx-community|systran|guillaumekln|mobiuslabsgmbh|dropbox-dash|deepdml|distil-whisper)/"
    r"(?:faster-)?(?P<distilled>distil-)?(?:whisper-)?(?P<size>.+?)"
    r"(?:-(?:mlx|ct2|asr|fp16|fp32|q\d|\dbit))*"
)
_CHECKPOINT_SUFFIXES = (".pt", ".pth")


def original_name(name: str) -> str:
    """The stock name or hub id that a converted model was made from. Other names are unchanged."""
    original = name
    if match := _CONVERSION.fullmatch(name.lower()):
        original = (match["distilled"] or "") + match["size"]
    elif name.startswith("openai/whisper-"):
        size = name.removeprefix("openai/whisper-")
        original = "large-v1" if size == "large" else size
    if original in DISTILLED_MODELS:
        return f"distil-whisper/{original}"
    return stock_name(original) or name


def resolve_model(name: StrPath, on_progress: OnProgress | None = None) -> StrPath:
    """A name or path for `load_model`. A checkpoint or a hub id is converted on first use."""
    if not isinstance(name, str | os.PathLike):
        raise ModelError(f"A model is a name or a path, not {name!r}. Try 'base'.")
    found = store.find(name)
    if found is None and isinstance(name, str):
        name = original_name(name)
        found = store.find(name)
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
