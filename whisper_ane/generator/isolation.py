"""Running the generator's work in a child process.

torch and coremltools print, warn, set global state and keep their memory. There they can, and
Ctrl-C or a crash ends them without harm.
"""

import importlib
import importlib.util
import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple
from pathlib import Path
from typing import Any

from whisper_ane.common.control import POLL_SECONDS, Control
from whisper_ane.common.errors import CoreMLError, ModelError, StorageError
from whisper_ane.common.files import remove, writing
from whisper_ane.common.processes import Channel, ChildDied, ChildProcess
from whisper_ane.common.sleep import stay_awake
from whisper_ane.encoder.coreml.runtime import coremltools_problem, neural_engine_problem

_NEEDED = ("torch", "whisper", "coremltools")
_NEARLY_FULL_BYTES = 64 << 20

log = logging.getLogger(__name__)


def missing_modules() -> list[str]:
    """Those of the [generate] extra that are not installed."""
    return [name for name in _NEEDED if importlib.util.find_spec(name) is None]


def require_generator() -> None:
    if missing := missing_modules():
        raise ModelError(
            f"Making the Core ML encoder needs the [generate] extra ({', '.join(missing)} not "
            "found). In whisper-ane's checkout, run `pip install '.[generate]'`. "
            "A model for the CPU needs no extra: `whisper-ane generate --cpu-only`."
        )
    if problem := coremltools_problem("libmilstoragepython"):
        raise CoreMLError(problem)


def warn_without_neural_engine() -> None:
    if problem := neural_engine_problem():
        log.warning("%s", problem)


def prepare_for_core_ml() -> None:
    """Says what stands in the way, before any download or conversion."""
    require_generator()
    warn_without_neural_engine()


@contextmanager
def work_folder(folder: Path) -> Iterator[Path]:
    """An empty folder for drafts and temporary files, which is removed however the work ends."""
    with writing(folder):
        remove(folder)
        folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        remove(folder)


def run_in_child(target: str, arguments: dict[str, Any], folder: Path, control: Control) -> None:
    """Calls `module:function(folder, control, **arguments)`."""
    orders = {"target": target, "folder": str(folder), "arguments": arguments}
    try:
        with (
            stay_awake(),
            ChildProcess(f"{__name__}:serve", orders, environment={"TMPDIR": str(folder)}) as child,
        ):
            while "done" not in (message := child.receive(POLL_SECONDS) or {}):
                control.check()
                if "progress" in message:
                    control.report(*message["progress"])
                elif "warning" in message:
                    log.warning("%s", message["warning"])
    except ChildDied as error:
        # Native writers report a full disk in many ways, or by crashing.
        space = os.statvfs(folder)
        if re.search("No space left|File too large", str(error)) or (
            space.f_bavail * space.f_frsize < _NEARLY_FULL_BYTES
        ):
            message_text = f"The disk that holds {folder.parent} is full. Free some space."
            raise StorageError(message_text) from error
        raise ModelError(
            f"The conversion stopped: {error}. If memory ran out, close other programs; "
            "otherwise report this with the output of `whisper-ane doctor --json`."
        ) from error


class _Forwarder(logging.Handler):
    def __init__(self, channel: Channel) -> None:
        super().__init__(logging.WARNING)
        self._channel = channel

    def emit(self, record: logging.LogRecord) -> None:
        self._channel.send(warning=record.getMessage())


def serve(channel: Channel, target: str, folder: str, arguments: dict[str, Any]) -> None:
    sys.modules.setdefault("transformers", None)  # type: ignore[arg-type]  # slow, and not needed
    logging.getLogger("whisper_ane").addHandler(_Forwarder(channel))
    control = Control(lambda progress: channel.send(progress=astuple(progress)))
    module, function = target.split(":")
    with writing(Path(folder).parent):
        getattr(importlib.import_module(module), function)(Path(folder), control, **arguments)
    channel.send(done=True)
