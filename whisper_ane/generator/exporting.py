"""`export`: a model as one zip for an app, or as whisper.cpp's files."""

import os
from pathlib import Path

from whisper_ane.bundle import store
from whisper_ane.bundle.containers import write_zip
from whisper_ane.bundle.manifest import MANIFEST
from whisper_ane.common.control import CancelEvent, Control, OnProgress
from whisper_ane.common.errors import ModelError, require_choice
from whisper_ane.common.files import StrPath, publish, writing
from whisper_ane.generator.isolation import require_generator, run_in_child, workshop

EXPORT_FORMATS = ("zip", "whisper.cpp")


def export(
    model: StrPath,
    output: StrPath,
    format: str = "zip",
    *,
    on_progress: OnProgress | None = None,
    cancel: CancelEvent | None = None,
) -> list[Path]:
    """Returns what it wrote. `output` is the zip, or the folder for whisper.cpp's files."""
    require_choice("format", format, EXPORT_FORMATS)
    bundle, target = store.open_generated(model), Path(output).expanduser().absolute()
    if damaged := bundle.damaged_files():
        raise ModelError(f"{damaged[0]} of {model} is damaged. Generate it again with --force.")
    if format == "zip":
        target = target / f"{bundle.name}.zip" if target.is_dir() else target
        write_zip(bundle.container, [MANIFEST, *bundle.manifest.files], target)
        return [target]
    require_generator()
    with workshop(target / f".whisper-ane.{os.getpid()}.workshop") as folder:
        job, control = "whisper_ane.generator.whisper_cpp:write", Control(on_progress, cancel)
        run_in_child(job, {"model": str(bundle.path)}, folder, control)
        drafts = sorted((folder / "export").iterdir())
        with writing(target):
            for draft in drafts:
                publish(draft, target / draft.name)
    return [target / draft.name for draft in drafts]
