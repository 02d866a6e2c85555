"""`generate`: decide whether there is work, have it done, and publish the bundle."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from whisper_ane.bundle import store
from whisper_ane.bundle.bundle import GeneratedBundle
from whisper_ane.bundle.home import bundle_folder
from whisper_ane.bundle.manifest import GRAPH_VERSION
from whisper_ane.bundle.stock import stock_name
from whisper_ane.common.control import CancelEvent, Control, OnProgress
from whisper_ane.common.errors import ModelError, OptionError, require_choice
from whisper_ane.common.files import StrPath, locked, publish, restore_interrupted, writing
from whisper_ane.generator.isolation import require_generator, run_in_child, workshop
from whisper_ane.generator.sources import Source

DECODER_WEIGHTS = ("q8_0", "f16")
ENCODER_WEIGHTS = ("f16", "int8", "6bit")


def generate(
    source: StrPath,
    name: str | None = None,
    *,
    revision: str | None = None,
    decoder_weights: str = "q8_0",
    encoder_weights: str = "f16",
    cpu_encoder: bool = True,
    skip_speech_check: bool = False,
    force: bool = False,
    on_progress: OnProgress | None = None,
    cancel: CancelEvent | None = None,
) -> Path:
    """Makes a bundle from a stock name, a hub id, a folder or a file, and returns its path."""
    require_choice("decoder_weights", decoder_weights, DECODER_WEIGHTS)
    require_choice("encoder_weights", encoder_weights, ENCODER_WEIGHTS)
    origin = Source.parse(source, revision)
    stock = stock_name(source) if isinstance(source, str) else None
    target = bundle_folder(name if name is not None else stock or origin.default_name())
    record = origin.to_record()
    options = {
        "decoder_weights": decoder_weights,
        "encoder_weights": encoder_weights,
        "cpu_encoder": cpu_encoder,
    }

    def has_work() -> bool:
        existing = _existing(target)
        if force or existing is None:
            return True
        if name is None and (other := existing.manifest.source["location"]) != origin.location:
            raise OptionError(
                f"The model {target.name} was made from {other}. Give this one another --name, "
                "or replace that one with --force."
            )
        return not _is_current(existing, record, options)

    if not has_work():
        return target
    require_generator()
    control = Control(on_progress, cancel)
    with locked(target.with_name(f".{target.name}.lock"), control):
        if not has_work():  # another process made it while this one waited
            return target
        with workshop(target.with_name(f".{target.name}.workshop")) as folder:
            arguments = {
                "source": record,
                "options": options,
                "speech_check": not skip_speech_check,
            }
            replaced = store.compiled_copies(target)
            run_in_child("whisper_ane.generator.build:build", arguments, folder, control)
            with writing(target):
                publish(folder / "bundle", target)
            store.remove_unused(replaced)
    return target


def _existing(target: Path) -> GeneratedBundle | None:
    restore_interrupted(target)
    with suppress(ModelError):
        return store.open_folder(target)
    return None


def _is_current(bundle: GeneratedBundle, source: dict[str, Any], options: dict[str, Any]) -> bool:
    manifest = bundle.manifest
    made_as = (manifest.source, manifest.options, manifest.graph_version)
    return made_as == (source, options, GRAPH_VERSION) and bundle.has_all_files()
