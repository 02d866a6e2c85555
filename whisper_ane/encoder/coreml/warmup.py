"""The first load for the Neural Engine, done by a process that outlives its caller."""

import threading
from collections.abc import Sequence
from typing import Any

from whisper_ane.common.errors import WhisperAneError
from whisper_ane.common.files import is_locked, locked
from whisper_ane.common.processes import Channel, ChildProcess
from whisper_ane.common.sleep import stay_awake
from whisper_ane.encoder.coreml import placement
from whisper_ane.encoder.coreml.cache import Stage
from whisper_ane.encoder.coreml.session import NotOnAne, Session


class WarmUp:
    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages = stages
        self._lock = stages[0].folder / "warm.lock"
        self._failure = stages[0].note("warm-up-failure")
        self._reaper: threading.Thread | None = None

    def stages_done(self) -> int:
        return sum(placement.recall(stage) is not None for stage in self.stages)

    def is_done(self) -> bool:
        return self.stages_done() == len(self.stages)

    def is_running(self) -> bool:
        """Also when another program started it."""
        return bool(self._reaper and self._reaper.is_alive()) or is_locked(self._lock)

    def failure(self) -> str | None:
        return self._failure.read()

    def start(self) -> None:
        if self.is_running():
            return
        arguments = {"stages": [stage.to_message() for stage in self.stages]}
        process = ChildProcess(f"{__name__}:serve", arguments, detached=True)
        self._reaper = threading.Thread(target=process.wait, name="whisper-ane warm", daemon=True)
        self._reaper.start()

    def run_here(self) -> None:
        """A worker makes the calls, so that this process is free to enforce their time limits."""
        with locked(self._lock), stay_awake(), Session("ane", self.stages[0].simulated) as session:
            self._failure.erase()
            try:
                for stage in self.stages:
                    if placement.recall(stage) is None:
                        _prepare(stage, session)
            except (WhisperAneError, OSError) as error:  # the caller may have ended by now
                self._failure.write(str(error))


def _prepare(stage: Stage, session: Session) -> None:
    try:
        session.load(stage)
    except NotOnAne:  # the session has recorded it
        return
    session.finish_preparing(stage)


def serve(channel: Channel, stages: list[list[Any]]) -> None:
    WarmUp([Stage.from_message(stage) for stage in stages]).run_here()
