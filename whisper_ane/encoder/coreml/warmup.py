"""The first load for the Neural Engine, done by a process that outlives its caller."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from whisper_ane.common.files import is_locked, locked, remove
from whisper_ane.common.processes import Channel, ChildProcess
from whisper_ane.encoder.coreml import COMPUTE_UNITS
from whisper_ane.encoder.coreml.cache import Stage
from whisper_ane.encoder.coreml.runtime import import_coremltools


class WarmUp:
    def __init__(self, stages: Sequence[Stage]) -> None:
        self._stages = stages
        self._lock = stages[0].folder / "warm.lock"
        self._failure: Path = stages[0].folder / "warm-failure"
        self._reaper: threading.Thread | None = None

    def stages_done(self) -> int:
        return sum(stage.is_warm() for stage in self._stages)

    def is_done(self) -> bool:
        return all(stage.is_warm() for stage in self._stages)

    def is_running(self) -> bool:
        return bool(self._reaper and self._reaper.is_alive()) or is_locked(self._lock)

    def failure(self) -> str | None:
        with suppress(OSError):
            return self._failure.read_text()
        return None

    def forget(self) -> None:
        for stage in self._stages:
            stage.mark_warm(False)

    def start(self) -> None:
        if self.is_running():
            return
        arguments = {"stages": [stage.to_message() for stage in self._stages]}
        process = ChildProcess(f"{__name__}:serve", arguments, detached=True)
        self._reaper = threading.Thread(target=process.wait, name="whisper-ane warm", daemon=True)
        self._reaper.start()

    def run_here(self) -> None:
        with locked(self._lock):
            remove(self._failure)
            try:
                coremltools = import_coremltools(self._stages[0].simulated)
                for stage in self._stages:
                    if not stage.is_warm():
                        stage.load(coremltools, COMPUTE_UNITS["ane"])
                        stage.mark_warm(True)
            except Exception as error:  # nobody may be listening any more
                self._failure.write_text(str(error))


def serve(channel: Channel, stages: list[list[Any]]) -> None:
    WarmUp([Stage.from_message(stage) for stage in stages]).run_here()
