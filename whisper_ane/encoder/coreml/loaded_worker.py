"""One worker process with a model's packages loaded, as its parent sees it."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from whisper_ane.bundle.description import Dimensions
from whisper_ane.bundle.manifest import MergedEncoder, OptionalEncoder, ShortEncoder
from whisper_ane.common import machine
from whisper_ane.common.control import Timings
from whisper_ane.common.errors import CoreMLError, ModelError, StorageError
from whisper_ane.encoder.coreml import limits, placement
from whisper_ane.encoder.coreml.cache import Packages, Stage, to_messages
from whisper_ane.encoder.coreml.fallback import Backoff
from whisper_ane.encoder.coreml.session import Session, TimedOut
from whisper_ane.encoder.coreml.worker import Exchange
from whisper_ane.encoder.short import level
from whisper_ane.kernels import Kernels
from whisper_ane.kernels.operands import Array, Floats, Sizes

_LONGEST_WAIT = 1.0  # seconds
_MAX_SHARE_OF_MEMORY = 1 / 3  # for the packages that one worker has loaded


class Pacer:
    """A window starts when the one before it should be leaving the Neural Engine.

    Left alone, two workers take turns package by package and finish together. Then both copy their
    outputs at once, while the engine has nothing to do.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._free_at = 0.0
        self._quickest: dict[str, float] = {}  # slower times include waiting for the other worker

    def wait_for_turn(self, kind: str) -> None:
        with self._lock:
            now = time.monotonic()
            start = max(now, self._free_at)
            self._free_at = start + self._quickest.get(kind, 0.0)
        time.sleep(start - now)

    def record(self, kind: str, seconds_inside_core_ml: float) -> None:
        self._quickest[kind] = min(seconds_inside_core_ml, self._quickest.get(kind, _LONGEST_WAIT))


@dataclass(frozen=True)
class WorkerSettings:
    packages: Packages
    dims: Dimensions
    kernels: Kernels  # whose layout the answers are packed in
    packed: bool  # False for whisper.cpp's encoder, which gives features
    stored_mel: Callable[[], Floats]  # the window whose padding short windows use
    pacer: Pacer = field(default_factory=Pacer)  # shared by the workers on the Neural Engine
    # For each optional encoder, by its name.
    backoffs: defaultdict[str, Backoff] = field(default_factory=lambda: defaultdict(Backoff))


class Answer(NamedTuple):
    data: Array
    units: str
    timings: Timings
    is_short: bool
    sizes: Sizes | None

    @property
    def seconds_outside_core_ml(self) -> float:
        inside = self.timings.core_ml or self.timings.encode  # where Core ML does not say
        return self.timings.encode + self.timings.pack - inside


class CacheMiss(CoreMLError):
    """A package that had been prepared for the Neural Engine was slow to load."""


class OptionalEncoderFailed(CoreMLError):
    """The full packages may still work."""

    def __init__(self, reason: str, encoders: Sequence[OptionalEncoder]) -> None:
        super().__init__(reason)
        self.encoders = encoders


@contextmanager
def _blaming(*encoders: OptionalEncoder) -> Iterator[None]:
    try:
        yield
    except (CoreMLError, ModelError, StorageError) as error:
        raise OptionalEncoderFailed(str(error), encoders) from error


class LoadedWorker:
    """It is of no use after an error. Close it then, and make another.

    Unless it `waits_for_ane`, it gives up a load for which macOS prepares a package again.
    """

    def __init__(
        self,
        settings: WorkerSettings,
        units: str,
        waits_for_ane: bool,
        check_cancel: Callable[[], None],
    ) -> None:
        self._settings, self._packages, self.units = settings, settings.packages, units
        self._waits_for_ane = waits_for_ane
        self._exchange = Exchange(settings.dims, settings.kernels, settings.packed)
        self._descriptor = self._exchange.file.fileno()
        simulated = self._packages.full[0].simulated
        self._session = Session(units, simulated, check_cancel, [self._descriptor])
        self._loaded: set[str] = set()  # the optional encoders
        self._have_run: set[Stage] = set()
        self._has_padding = False

    def load(self, on_stage: Callable[[int], None] = lambda done: None) -> bool:
        """Loads the full packages. Returns whether each came as quickly as from macOS's cache."""
        on_stage(0)
        self._session.call(
            "attach",
            limits.START.seconds(),
            descriptor=self._descriptor,
            dimensions=asdict(self._settings.dims),
            kernels=self._settings.kernels.name,
            packed=self._settings.packed,
        )
        was_quick = True
        for done, stage in enumerate(self._packages.full):
            on_stage(done)
            if self._load_stage(stage) > limits.CACHED_LOAD.seconds([stage]):
                was_quick = False
        return was_quick

    def _load_stage(self, stage: Stage) -> float:
        if self._waits_for_ane or self.units != "ane":
            return self._session.load(stage)
        try:
            return self._session.load(stage, limits.CACHED_LOAD)
        except TimedOut as error:
            raise CacheMiss("macOS has dropped its preparation of the model") from error

    def encode(self, mel: Floats, frames: int | None, merge: bool) -> Answer:
        """With the cheapest packages that `Encoder.submit`'s arguments allow."""
        merged: list[tuple[MergedEncoder, list[Stage]]] = []
        for encoder, stages in self._packages.optional:
            if not self._has_room([encoder, *(each for each, _ in merged)]):
                continue
            if isinstance(encoder, MergedEncoder):
                if merge and self._can_run(encoder, stages):
                    merged.append((encoder, stages))
            elif frames is not None and frames <= encoder.frames and self._can_run(encoder, stages):
                return self._encode_short(mel, encoder, stages)
        if merged:
            return self._encode_merged(mel, merged)
        return self._run("encode", mel, self._packages.full)

    def _has_room(self, wanted: list[OptionalEncoder]) -> bool:
        """Each kind of package holds the weights again. The first to be needed always has room."""
        names, packages = self._loaded | {each.name for each in wanted}, self._packages
        optional = (stages for encoder, stages in packages.optional if encoder.name in names)
        size = sum(stage.size for stage in chain(packages.full, *optional))
        return len(names) == 1 or size <= _MAX_SHARE_OF_MEMORY * machine.memory_bytes()

    def _can_run(self, encoder: OptionalEncoder, stages: list[Stage]) -> bool:
        if self._settings.backoffs[encoder.name].is_waiting():
            return False
        if self.units != "ane" or encoder.name in self._loaded:
            return True
        found = placement.recall_all(stages)
        return found is not None and placement.why_not_on_ane(found) is None

    def _load_optional(self, encoder: OptionalEncoder, stages: list[Stage]) -> None:
        """It waits for its first window, which spares other callers its time and memory."""
        if encoder.name not in self._loaded:
            with _blaming(encoder):
                for stage in stages:
                    self._load_stage(stage)
            self._loaded.add(encoder.name)

    def _encode_short(self, mel: Floats, encoder: ShortEncoder, stages: list[Stage]) -> Answer:
        if not self._has_padding:
            self._run("encode", self._settings.stored_mel(), self._packages.full)
            self._session.call("keep_as_padding", limits.START.seconds())
            self._has_padding = True
        self._load_optional(encoder, stages)
        shape = {"mel_frames": encoder.mel_frames, "positions": encoder.positions}
        with _blaming(encoder):
            return self._run("encode_short", level(mel), stages, **shape)

    def _encode_merged(
        self, mel: Floats, merged: list[tuple[MergedEncoder, list[Stage]]]
    ) -> Answer:
        full, choices = self._packages.full, []
        for encoder, stages in merged:
            self._load_optional(encoder, stages)
            messages, cut = to_messages(stages), len(encoder.encoder_packages)
            choice = {"encoder": messages[:cut], "cross": messages[cut:]}
            choices.append({"frames": encoder.frames, "reach": encoder.reach, **choice})
        plan = {"first": len(full) - len(stages), "cost": encoder.cost, "gain": encoder.gain}
        with _blaming(*(encoder for encoder, _ in merged)):
            return self._run("encode_merged", mel, full, choices=choices, **plan)

    def _run(self, method: str, mel: Floats, stages: list[Stage], **arguments: Any) -> Answer:
        settings, answer, sizes = self._settings, self._exchange.answer, None
        self._exchange.mel[:] = mel.T
        # Any merged window may be the first of its count.
        is_first = method == "encode_merged" or not self._have_run.issuperset(stages)
        seconds = self._session.predict_seconds(stages, is_first)
        if self.units == "ane":
            settings.pacer.wait_for_turn(method)
        reply = self._session.call(method, seconds, stages=to_messages(stages), **arguments)
        timings = Timings(**reply["timings"])
        if self.units == "ane":
            settings.pacer.record(method, timings.core_ml)
        if method != "encode_merged":
            self._have_run.update(stages)
        if "sizes" in reply:
            sizes = np.array(reply["sizes"], np.int32)
            length = settings.kernels.window_bytes(settings.dims.text_heads, len(sizes))
            answer = answer[:, :length]
        return Answer(answer.copy(), self.units, timings, method == "encode_short", sizes)

    def close(self) -> None:
        self._session.close()
        self._exchange.file.close()
