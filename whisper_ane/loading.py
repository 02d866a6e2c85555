"""Finding the model that a caller names, and making it when it is a missing stock model."""

import logging

from whisper_ane.bundle import store
from whisper_ane.bundle.stock import stock_name
from whisper_ane.bundle.store import ModelSource
from whisper_ane.common.control import CancelEvent, OnProgress
from whisper_ane.common.errors import ModelError
from whisper_ane.common.processes import is_frozen

log = logging.getLogger(__name__)


def find_or_generate(
    model: ModelSource, on_progress: OnProgress | None, cancel: CancelEvent | None
) -> ModelSource:
    if isinstance(model, str) and stock_name(model) and not store.find(model):
        if is_frozen():
            raise ModelError(
                f"A frozen app cannot generate {model}. Ship a bundle, and pass its path."
            )
        from whisper_ane.generator import generate

        log.info("Generating %s, which happens only once.", model)
        model = generate(model, on_progress=on_progress, cancel=cancel)
    return model
