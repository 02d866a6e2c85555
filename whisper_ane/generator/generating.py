"""`generate`: decide whether there is work, have it done, and publish the bundle."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from whisper_ane.bundle import store
from whisper_ane.bundle.bundle import GeneratedBundle
from whisper_ane.bundle.home import bundle_folder
from whisper_ane.bundle.manifest import GRAPH_VERSION, NO_PACKAGES
from whisper_ane.common.control import CancelEvent, Control, OnProgress
from whisper_ane.common.errors import Keyword, ModelError, OptionError, require_choice
from whisper_ane.common.files import StrPath, locked, publish, restore_interrupted, writing
from whisper_ane.common.options import Switch
from whisper_ane.generator.isolation import prepare_for_core_ml, run_in_child, work_folder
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
    cpu_only: bool = False,
    short_windows: bool = True,
    merge_frames: bool = True,
    skip_speech_check: bool = False,
    force: bool = False,
    on_progress: OnProgress | None = None,
    cancel: CancelEvent | None = None,
) -> Path:
    """Makes a bundle from a stock name, a hub id, a folder or a file, and returns its path.

    `cpu_only` leaves out the Core ML packages, and so needs no torch. A later call adds them.
    `short_windows=False` and `merge_frames=False` leave out only the packages for those.
    """
    control = Control(on_progress, cancel)
    force = Switch().parse("force", force)
    speech_check = not Switch().parse("skip_speech_check", skip_speech_check)
    options = _bundle_options(
        decoder_weights, encoder_weights, cpu_encoder, cpu_only, short_windows, merge_frames
    )
    origin = Source.parse(source, revision)
    if name is not None:
        target = bundle_folder(name)
    elif origin.stock and source != origin.location:
        target = bundle_folder(origin.stock)
    else:
        target = bundle_folder(origin.default_name())
    record = origin.to_record()

    def has_work() -> bool:
        existing = _existing(target)
        if force or existing is None:
            return True
        if name is None and (other := existing.manifest.source["location"]) != origin.location:
            raise OptionError(
                "The model %s was made from %s. Give this one another %s, or replace that one "
                "with %s.",
                target.name, other, Keyword("name"), Keyword("force", True),
            )  # fmt: skip
        return not _is_current(existing, record, options)

    if not has_work():
        return target
    if options["encoder_weights"] != NO_PACKAGES:
        prepare_for_core_ml()
    with locked(target.with_name(f".{target.name}.lock"), control):
        if not has_work():  # another process made it while this one waited
            return target
        existing = None if force else _existing(target)
        is_reusable = existing is not None and _has_ggml_files(existing, record, options)
        arguments = {
            "source": record,
            "options": options,
            "speech_check": speech_check,
            "reusable": str(target) if is_reusable else None,
        }
        replaced = store.cache_entries(target)
        with work_folder(target.with_name(f".{target.name}.workshop")) as folder:
            run_in_child("whisper_ane.generator.build:build", arguments, folder, control)
            with writing(target):
                publish(folder / "bundle", target)
        store.remove_unused(replaced)
    return target


def _bundle_options(
    decoder_weights: str,
    encoder_weights: str,
    cpu_encoder: bool,
    cpu_only: bool,
    short_windows: bool,
    merge_frames: bool,
) -> dict[str, Any]:
    """As the manifest records them."""
    require_choice("decoder_weights", decoder_weights, DECODER_WEIGHTS)
    require_choice("encoder_weights", encoder_weights, ENCODER_WEIGHTS)
    cpu_encoder = Switch().parse("cpu_encoder", cpu_encoder)
    short_windows = Switch().parse("short_windows", short_windows)
    merge_frames = Switch().parse("merge_frames", merge_frames)
    if Switch().parse("cpu_only", cpu_only):
        if encoder_weights != "f16" or not (cpu_encoder and short_windows and merge_frames):
            raise OptionError(
                "%s, %s, %s and %s are for a model with Core ML packages. Leave them out, or "
                "leave out %s.",
                Keyword("encoder_weights"),
                Keyword("cpu_encoder", False),
                Keyword("short_windows", False),
                Keyword("merge_frames", False),
                Keyword("cpu_only", True),
            )
        encoder_weights = NO_PACKAGES
    return {
        "decoder_weights": decoder_weights,
        "encoder_weights": encoder_weights,
        "cpu_encoder": cpu_encoder,
        "short_windows": short_windows,
        "merge_frames": merge_frames,
    }


def _existing(target: Path) -> GeneratedBundle | None:
    restore_interrupted(target)
    with suppress(ModelError):
        return store.open_folder(target)
    return None


def _has_ggml_files(
    bundle: GeneratedBundle, source: dict[str, Any], options: dict[str, Any]
) -> bool:
    """Whether it holds all that the CPU runs, as it would be built now."""
    return (
        bundle.has_cpu_encoder
        and bundle.manifest.source == source
        and bundle.manifest.options.get("decoder_weights") == options["decoder_weights"]
        and bundle.is_intact()
    )


def _is_current(bundle: GeneratedBundle, source: dict[str, Any], options: dict[str, Any]) -> bool:
    if options["encoder_weights"] == NO_PACKAGES:
        return _has_ggml_files(bundle, source, options)  # packages that it has are kept
    manifest = bundle.manifest
    made_as = (manifest.source, manifest.options, manifest.graph_version)
    return made_as == (source, options, GRAPH_VERSION) and bundle.is_intact()
