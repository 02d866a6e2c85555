"""The part of --cluster that runs on a Dask worker."""

import io
import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from whisper_ane.cli.flags import load_named_model
from whisper_ane.cli.whisper_flags import fitted_to_languages
from whisper_ane.common.errors import WhisperAneError
from whisper_ane.model import Model
from whisper_ane.transcribe.results import Result

Messages = list[tuple[int, str]]  # log levels and lines

# A model uses all of its machine's cores, so a worker with many threads still takes one file.
_one_at_a_time = threading.Lock()
_models: dict[str, Model] = {}  # by run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    run: str  # tells one `run` command from another
    model: dict[str, Any]
    options: dict[str, Any]
    log_level: int


@dataclass
class Reply:
    outcome: Result | WhisperAneError
    messages: Messages = field(default_factory=list)
    messages_about_model: Messages = field(default_factory=list)


def transcribe(settings: Settings, path: str, data: bytes) -> Reply:
    audio = io.BytesIO(data)
    audio.name = path  # for messages, and for formats that only their suffix names
    about_model: Messages = []
    about_file: Messages = []
    outcome: Result | WhisperAneError
    with _one_at_a_time:
        try:
            with _collecting_log(about_model, settings.log_level):
                model = _model_for(settings)
                options = fitted_to_languages(settings.options, model.languages)
            with _collecting_log(about_file, settings.log_level):
                outcome = model.transcribe(audio, **options)
        except WhisperAneError as error:
            outcome = error
    return Reply(outcome, about_file, about_model)


def release(run: str) -> None:
    """Closes the run's model, which also stops any file that it is working on."""
    if model := _models.pop(run, None):
        model.close()


def _model_for(settings: Settings) -> Model:
    if settings.run not in _models:
        _models[settings.run] = load_named_model(**settings.model)
        log.debug("Process %d loaded the model at %s.", os.getpid(), time.strftime("%X"))
    return _models[settings.run]


class _Collector(logging.Handler):
    def __init__(self, messages: Messages) -> None:
        super().__init__()
        self._messages = messages

    def emit(self, record: logging.LogRecord) -> None:
        self._messages.append((record.levelno, record.getMessage()))


@contextmanager
def _collecting_log(messages: Messages, level: int) -> Iterator[None]:
    logger, handler = logging.getLogger("whisper_ane"), _Collector(messages)
    earlier_level = logger.level
    logger.setLevel(level)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(earlier_level)
