"""The first load for the Neural Engine, and the cache in which macOS keeps its result."""

import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from whisper_ane.common.errors import WhisperAneError
from whisper_ane.common.files import is_locked, locked, size_of
from whisper_ane.common.processes import Channel, ChildProcess
from whisper_ane.common.sleep import stay_awake
from whisper_ane.encoder.coreml import placement
from whisper_ane.encoder.coreml.cache import Stage, StageMessage, to_messages
from whisper_ane.encoder.coreml.session import NotOnAne, Session

_SYSTEM_CACHE = "com.apple.e5rt.e5bundlecache"
_MEMORY_SECONDS = 24 * 3600
_MISSES_THAT_MEAN_NEVER = 2  # one is an ordinary eviction


class WarmUp:
    """It is done by a process that outlives its caller."""

    def __init__(self, full: Sequence[Stage], optional: Sequence[Stage]) -> None:
        self._full, self._optional, self.stages = full, optional, [*full, *optional]
        self._lock = full[0].folder / "warm.lock"
        self._failure = full[0].note("warm-up-failure")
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
        arguments = {"full": to_messages(self._full), "optional": to_messages(self._optional)}
        process = ChildProcess(f"{__name__}:serve", arguments, detached=True)
        self._reaper = threading.Thread(target=process.wait, name="whisper-ane warm", daemon=True)
        self._reaper.start()

    def run_here(self) -> None:
        """A worker makes the calls, so that this process is free to enforce their time limits."""
        with locked(self._lock), stay_awake(), Session("ane", self.stages[0].simulated) as session:
            self._failure.erase()
            try:
                for stage in self._full:
                    _prepare(stage, session)
            except (WhisperAneError, OSError) as error:  # the caller may have ended by now
                self._failure.write(str(error))
                return
            for stage in self._optional:
                try:
                    _prepare(stage, session)
                except (WhisperAneError, OSError) as error:
                    placement.remember(stage, placement.Placement(refusal=str(error)))


def _prepare(stage: Stage, session: Session) -> None:
    if placement.recall(stage) is None:
        with suppress(NotOnAne):  # the session has recorded it
            session.load(stage)
            session.finish_preparing(stage)


def serve(channel: Channel, full: list[StageMessage], optional: list[StageMessage]) -> None:
    WarmUp([*map(Stage.from_message, full)], [*map(Stage.from_message, optional)]).run_here()


def system_cache_sizes() -> dict[Path, int]:
    """In bytes. Each program has a folder, and a Python's is named after its bundle or its file."""
    names = ("python", Path(sys.executable).name.lower())
    sizes = {}
    for folder in sorted((Path.home() / "Library/Caches").glob(f"*/{_SYSTEM_CACHE}")):
        if any(name in folder.parent.name.lower() for name in names):
            with suppress(OSError):  # macOS may be emptying it
                sizes[folder] = size_of(folder)
    return sizes


class CacheMisses:
    """Slow loads of a prepared model, in the last day and since its last quick load."""

    def __init__(self, first_stage: Stage) -> None:
        self._note = first_stage.note("cache-misses")

    def _recent(self) -> list[float]:
        return [when for when in self._note.read() or [] if time.time() - when < _MEMORY_SECONDS]

    def never_hits(self) -> bool:
        return len(self._recent()) >= _MISSES_THAT_MEAN_NEVER

    def add(self) -> None:
        if not self.never_hits():  # so that the verdict expires, and is put to the test again
            self._note.write([*self._recent(), time.time()])

    def clear(self) -> None:
        self._note.erase()
