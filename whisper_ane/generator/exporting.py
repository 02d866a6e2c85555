"""`export`: a model as one zip for an app, or as whisper.cpp's files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from whisper_ane.bundle import store
from whisper_ane.bundle.bundle import REGENERATE, GeneratedBundle
from whisper_ane.bundle.containers import write_zip
from whisper_ane.bundle.manifest import MANIFEST
from whisper_ane.common.control import CancelEvent, Control, OnProgress
from whisper_ane.common.errors import ModelError, OptionError, require_choice
from whisper_ane.common.files import Publish, StrPath, as_path, replacing
from whisper_ane.common.guard import publish_guarded
from whisper_ane.common.options import FilePath, Switch
from whisper_ane.generator.isolation import prepare_for_core_ml, run_in_child, work_folder

EXPORT_FORMATS = ("zip", "whisper.cpp")


def export(
    model: StrPath,
    output: StrPath,
    format: str = "zip",
    *,
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
    cancel: CancelEvent | None = None,
) -> list[Path]:
    """Returns what it wrote. `output` is the zip, or the folder for whisper.cpp's files.

    A file that is in the way is kept under another name, unless it is an unchanged export of this
    very model, or `overwrite` is given.
    """
    control, overwrite = Control(on_progress, cancel), Switch().parse("overwrite", overwrite)
    require_choice("format", format, EXPORT_FORMATS)
    target = as_path(FilePath().parse("output", output) or ".").absolute()
    bundle = store.open_generated(model)
    if format == "zip" and os.path.isdir(target):
        target /= f"{bundle.name}.zip"
    if Path(os.path.realpath(target)).is_relative_to(os.path.realpath(str(bundle.path))):
        raise OptionError(f"{target} is the model itself, or inside it. Choose another output.")
    if damaged := bundle.damaged_files(control):
        raise ModelError(f"{damaged[0]} of {model} is damaged. {REGENERATE}")

    def put_in_place(draft: Path, path: Path) -> None:
        publish_guarded(draft, path, bundle.identity, overwrite=overwrite)

    with _removing_new_empty_folders(target):
        if format == "whisper.cpp":
            return _export_for_whisper_cpp(bundle, target, put_in_place, control)
        with replacing(Path(os.path.realpath(target)), put_in_place) as draft:
            _write_zip(bundle, draft, control)
        return [target]


def _write_zip(bundle: GeneratedBundle, path: Path, control: Control) -> None:
    manifest = bundle.manifest
    names = [name for name in manifest.files if manifest.twins_of(name)[0] == name]

    def read(name: str) -> memoryview:
        return bundle.container.read(bundle.stored_as(name))

    write_zip(read, [MANIFEST, *names], path, control)


def _export_for_whisper_cpp(
    bundle: GeneratedBundle, target: Path, put_in_place: Publish, control: Control
) -> list[Path]:
    prepare_for_core_ml()
    with work_folder(target / f".whisper-ane.{os.getpid()}.workshop") as folder:
        arguments = {"model": str(bundle.path)}
        run_in_child("whisper_ane.generator.whisper_cpp:write", arguments, folder, control)
        drafts = sorted((folder / "export").iterdir())
        for draft in drafts:
            put_in_place(draft, target / draft.name)
    return [target / draft.name for draft in drafts]


@contextmanager
def _removing_new_empty_folders(target: Path) -> Iterator[None]:
    """An export that stops part-way does not leave the folders that were made for it."""
    new = [path for path in (target, *target.parents) if not os.path.lexists(path)]
    try:
        yield
    finally:
        for path in new:
            with suppress(OSError):
                path.rmdir()
