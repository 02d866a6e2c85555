"""Finding, opening and removing models."""

import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from whisper_ane.bundle.bundle import Bundle, GeneratedBundle, WhisperCppFile
from whisper_ane.bundle.containers import ZIP_MAGIC, Folder, Zip, write_stamp
from whisper_ane.bundle.ggml import MAGIC, map_file
from whisper_ane.bundle.home import (
    bundle_folder,
    cache_folder,
    is_model_name,
    models_folder,
    padding_folder,
    verified_mark,
)
from whisper_ane.bundle.manifest import MANIFEST
from whisper_ane.bundle.stock import STOCK_MODELS, original_name, stock_name
from whisper_ane.common.errors import ModelError, reading
from whisper_ane.common.files import StrPath, remove, restore_interrupted, writing
from whisper_ane.common.options import FilePath

ModelSource = StrPath | bytes | bytearray | memoryview | BinaryIO


def installed() -> list[Path]:
    folders = sorted(models_folder().glob("*/"))
    return [folder for folder in folders if is_model_name(folder.name) and folder.is_dir()]


def open_folder(path: Path) -> GeneratedBundle:
    return GeneratedBundle(Folder(path), path.name, path)


def find(model: StrPath) -> Path | None:
    """A generated model by its name or the hub id that it came from, else an existing path.

    The name of another package's conversion means the model that was converted.
    """
    text = FilePath().parse("model", model)
    if isinstance(model, str) and is_model_name(model):
        restore_interrupted(folder := bundle_folder(model))
        if folder.is_dir():
            return folder
        if stock_name(model) and not Path(model, MANIFEST).exists():
            return None  # a folder that happens to be called "base" is not the model
    if os.path.exists(path := os.path.expanduser(text)) and path:
        return Path(path).absolute()
    for folder in installed():
        with suppress(ModelError):
            if open_folder(folder).manifest.source["location"] == model:
                return folder
    if isinstance(model, str) and original_name(model) != model:
        return find(original_name(model))
    return None


def locate(model: StrPath) -> Path:
    if path := find(model):
        return path
    have = ", ".join(folder.name for folder in installed()) or "none"
    raise ModelError(
        f"There is no model {os.fspath(model)!r}. Make one with `whisper-ane generate SOURCE`. "
        f"Generated so far: {have}. Stock names: {', '.join(STOCK_MODELS)}, turbo."
    )


def open_bundle(model: ModelSource) -> Bundle:
    if isinstance(model, str | os.PathLike):
        return _open_path(locate(model))
    try:
        data = model.read() if hasattr(model, "read") else model
    except (OSError, ValueError, TypeError) as error:
        raise ModelError(f"Cannot read the model: {error}. Pass an open binary file.") from None
    if not isinstance(data, bytes | bytearray | memoryview):
        raise ModelError("A model is a name, a path, or an exported zip as bytes or a binary file.")
    with reading("these bytes as a model", "Pass a zip made by `whisper-ane export`."):
        return GeneratedBundle(Zip(memoryview(data).cast("B")), "the model in memory", None)


def _open_path(path: Path) -> Bundle:
    if path.suffix in (".mlmodelc", ".mlpackage"):
        raise ModelError(
            f"{path.name} is only an encoder. Pass the bundle's folder or name, or the "
            "ggml-NAME.bin file beside it."
        )
    if path.is_dir() and ((path / MANIFEST).exists() or path.parent == models_folder()):
        return open_folder(path)
    if path.is_file():
        with reading(path):
            data = map_file(path)
            if data[:4] == MAGIC:
                return WhisperCppFile(path)
            if data[:4] == ZIP_MAGIC and path.suffix not in (".pt", ".bin"):
                return GeneratedBundle(Zip(data, write_stamp(path)), path.stem, path)
    raise ModelError(
        f"{path} is not a bundle, an exported zip or a whisper.cpp ggml file. If it is a "
        f"checkpoint, run `whisper-ane generate {path}` first."
    )


def open_generated(model: StrPath) -> GeneratedBundle:
    bundle = _open_path(locate(model))
    if not isinstance(bundle, GeneratedBundle):
        raise ModelError(f"{model} is not a bundle. Run `whisper-ane generate {model}` first.")
    return bundle


def cache_entries(folder: Path) -> list[Path]:
    """What the home may hold for a bundle, outside the bundle's own folder."""
    try:
        bundle = open_folder(folder)
    except ModelError:
        return []
    manifest = bundle.manifest
    compiled = [cache_folder(bundle.package_digest(name)) for name in manifest.all_packages]
    marks = [verified_mark(file.sha256) for file in manifest.files.values()]
    return [*compiled, *marks, padding_folder(bundle.identity)]


def remove_unused(entries: list[Path]) -> None:
    in_use = {entry for folder in installed() for entry in cache_entries(folder)}
    for entry in set(entries) - in_use:
        remove(entry)


def remove_model(name: str) -> None:
    folder = bundle_folder(name)
    if not folder.is_dir():
        raise ModelError(f"There is no generated model {name!r}. See `whisper-ane models list`.")
    entries = cache_entries(folder)
    with writing(folder):
        remove(folder.rename(folder.with_name(f".{folder.name}.{os.getpid()}.removed")))
    remove_unused(entries)
