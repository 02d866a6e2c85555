"""Progress reports, cancellation and timing, shared by every long operation."""

import reprlib
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Protocol

from whisper_ane.common.errors import Cancelled, OptionError

POLL_SECONDS = 0.05  # how often a wait looks at `cancel`


@dataclass(frozen=True)
class Progress:
    """`stage` is download (bytes), generate (steps), load (packages), or else counts seconds of
    audio: diarize, transcribe or align."""

    stage: str
    done: float
    total: float | None
    detail: str = ""


OnProgress = Callable[[Progress], object]


class CancelEvent(Protocol):
    """A `threading.Event`, or anything else with `is_set`."""

    def is_set(self) -> bool: ...


class AnyOf:
    """A cancel event that is set when any of several is."""

    def __init__(self, *events: CancelEvent | None) -> None:
        for event in events:
            _require_event(event)
        self._events = [event for event in events if event is not None]

    def is_set(self) -> bool:
        return any(event.is_set() for event in self._events)


def _require_event(cancel: object) -> None:
    if cancel is not None and not callable(getattr(cancel, "is_set", None)):
        raise OptionError(f"cancel cannot be {reprlib.repr(cancel)}. Give a threading.Event.")


def require_function(name: str, value: object) -> None:
    """None passes: it means that there is nothing to call."""
    if value is not None and not callable(value):
        raise OptionError(f"{name} cannot be {reprlib.repr(value)}. Give a function.")


@dataclass
class Timings:
    """Seconds spent in each stage. Core ML's `encode` and `pack` overlap the other stages."""

    audio: float = 0.0
    speech_detection: float = 0.0
    mel: float = 0.0
    encode: float = 0.0
    pack: float = 0.0
    prompt: float = 0.0
    decode: float = 0.0
    words: float = 0.0
    total: float = 0.0
    windows: int = 0
    tokens: int = 0
    core_ml: float = 0.0  # the part of `encode` inside Core ML, without coremltools' copying
    speakers: float = 0.0

    @contextmanager
    def measure(self, stage: str) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            setattr(self, stage, getattr(self, stage) + time.perf_counter() - began)

    def __getitem__(self, stage: str) -> float:
        return self.to_dict()[stage]

    def to_dict(self) -> dict[str, float]:
        return asdict(self)


@dataclass
class Control:
    """One call's link to its caller."""

    on_progress: OnProgress | None = None
    cancel: CancelEvent | None = None
    timings: Timings = field(default_factory=Timings)

    def __post_init__(self) -> None:
        require_function("on_progress", self.on_progress)
        _require_event(self.cancel)

    def is_cancelled(self) -> bool:
        return self.cancel is not None and self.cancel.is_set()

    def check(self) -> None:
        if self.is_cancelled():
            raise Cancelled("The work was cancelled.")

    def report(self, stage: str, done: float, total: float | None, detail: str = "") -> None:
        if self.on_progress is not None:
            self.on_progress(Progress(stage, done, total, detail))
