"""The parts of a cluster's work that run on Dask's workers and scheduler."""

import io
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from whisper_ane.archive.folder import fitted_to_model
from whisper_ane.common.errors import Cancelled, Keyword, WhisperAneError, fill
from whisper_ane.transcribe.results import Result

if TYPE_CHECKING:
    from whisper_ane.model import Model

# A model uses all of its machine's cores, so a worker with many threads still takes one file.
_one_at_a_time = threading.Lock()
_models: dict[str, "Model"] = {}  # by run
_ended_runs: set[str] = set()

log = logging.getLogger(__name__)


class Message(NamedTuple):
    """A line of a worker's log. The caller's front end spells its keywords."""

    level: int
    text: str
    keywords: tuple[Keyword, ...] = ()


@dataclass(frozen=True)
class Settings:
    run: str  # tells one job from another
    load: Callable[[], "Model"]
    options: dict[str, Any]
    log_level: int


@dataclass
class Reply:
    outcome: Result | WhisperAneError
    messages: list[Message] = field(default_factory=list)
    messages_about_model: list[Message] = field(default_factory=list)


def transcribe(settings: Settings, path: str, data: bytes) -> Reply:
    audio = io.BytesIO(data)
    audio.name = path  # for messages, and for formats that only their suffix names
    about_model: list[Message] = []
    about_file: list[Message] = []
    outcome: Result | WhisperAneError
    with _one_at_a_time:
        try:
            with _collecting_log(about_model, settings.log_level):
                model = _model_for(settings)
                options = fitted_to_model(settings.options, model)
            with _collecting_log(about_file, settings.log_level):
                outcome = model.transcribe(audio, **options)
        except WhisperAneError as error:
            outcome = error
    return Reply(outcome, about_file, about_model)


def release(run: str) -> None:
    """Closes the run's model, which also stops any file that it is working on."""
    _ended_runs.add(run)
    if model := _models.pop(run, None):
        model.close()


def release_when_gone(run: str, caller: str, dask_scheduler: Any) -> None:
    """Has the scheduler release the run's models when its client leaves, even by being killed."""
    from distributed import SchedulerPlugin
    from distributed.protocol.pickle import dumps

    class Releaser(SchedulerPlugin):
        def remove_client(self, scheduler: Any, client: str) -> None:
            if client == caller:
                call = {"op": "run", "function": dumps(release), "args": dumps((run,))}
                scheduler.loop.add_callback(scheduler.broadcast, msg=call, on_error="ignore")
                scheduler.loop.add_callback(scheduler.remove_plugin, name=run)

    dask_scheduler.add_plugin(Releaser(), name=run)


def _model_for(settings: Settings) -> "Model":
    run = settings.run
    if run not in _models and run not in _ended_runs:
        _models[run] = settings.load()
        log.debug("Process %d loaded the model at %s.", os.getpid(), time.strftime("%X"))
    model = _models.get(run)
    if model is None or run in _ended_runs:  # it may have ended while the model was loading
        release(run)
        raise Cancelled("The work was cancelled.")
    return model


class _Collector(logging.Handler):
    def __init__(self, messages: list[Message]) -> None:
        super().__init__()
        self._messages = messages

    def emit(self, record: logging.LogRecord) -> None:
        values = record.args if isinstance(record.args, tuple) else ()
        keywords: list[Keyword] = []

        def leave_gap(keyword: Keyword) -> str:
            keywords.append(keyword)
            return "\0"

        text = fill(str(record.msg), values, leave_gap)
        if keywords:
            text = text.replace("%", "%%").replace("\0", "%s")
        self._messages.append(Message(record.levelno, text, tuple(keywords)))


@contextmanager
def _collecting_log(messages: list[Message], level: int) -> Iterator[None]:
    logger, handler = logging.getLogger("whisper_ane"), _Collector(messages)
    earlier_level = logger.level
    logger.setLevel(level)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(earlier_level)
