"""Finding the model that a caller names, and making it when it is a missing stock model."""

import logging
from pathlib import Path

from whisper_ane.bundle import store
from whisper_ane.bundle.home import bundle_folder
from whisper_ane.bundle.stock import original_name, stock_name
from whisper_ane.bundle.store import ModelSource
from whisper_ane.common import machine
from whisper_ane.common.control import CancelEvent, OnProgress
from whisper_ane.common.errors import CoreMLError, ModelError
from whisper_ane.common.processes import is_frozen

log = logging.getLogger(__name__)


def find_or_generate(
    model: ModelSource,
    on_progress: OnProgress | None,
    cancel: CancelEvent | None,
    encoder: str = "auto",
) -> ModelSource:
    """A stock model is built for the CPU, and gets Core ML packages if `encoder` would use them."""
    if not isinstance(model, str) or not (stock := stock_name(original_name(model))):
        return model
    path = store.find(model)
    is_new = path is None
    if path is None:
        path = _build_for_cpu(stock, encoder, on_progress, cancel)
    if path != bundle_folder(stock) or is_frozen():
        return path
    if encoder in ("coreml", "simulator"):
        _add_core_ml(path, on_progress, cancel)
    elif is_new and encoder == "auto" and machine.is_mac():
        _try_to_add_core_ml(path, on_progress, cancel)
    elif is_new:
        log.info("%s", store.open_folder(path).how_to_complete())
    return path


def _build_for_cpu(
    stock: str, encoder: str, on_progress: OnProgress | None, cancel: CancelEvent | None
) -> Path:
    if is_frozen():
        raise ModelError(f"A frozen app cannot generate {stock}. Ship a bundle, and pass its path.")
    from whisper_ane.generator import generate
    from whisper_ane.generator.isolation import require_generator, warn_without_neural_engine

    # Bad news comes before the download.
    if encoder in ("coreml", "simulator"):
        require_generator()
    elif encoder == "auto":
        warn_without_neural_engine()
    log.info("Generating %s, which happens only once.", stock)
    return generate(stock, cpu_only=True, on_progress=on_progress, cancel=cancel)


def _add_core_ml(path: Path, on_progress: OnProgress | None, cancel: CancelEvent | None) -> None:
    from whisper_ane.generator import generate

    bundle = store.open_folder(path)
    if not bundle.has_core_ml:
        source, options = bundle.manifest.source, bundle.manifest.options
        generate(
            source["location"],
            path.name,
            revision=source.get("revision"),
            decoder_weights=options.get("decoder_weights", "q8_0"),
            on_progress=on_progress,
            cancel=cancel,
        )


def _try_to_add_core_ml(
    path: Path, on_progress: OnProgress | None, cancel: CancelEvent | None
) -> None:
    """Without the packages there is still a transcript, and opening the encoder names the cure."""
    from whisper_ane.encoder.coreml.runtime import neural_engine_problem
    from whisper_ane.generator.isolation import missing_modules

    if missing_modules() or neural_engine_problem():
        return
    try:
        _add_core_ml(path, on_progress, cancel)
    except (CoreMLError, ModelError) as error:
        log.warning("The Core ML encoder could not be made. %s", error)
