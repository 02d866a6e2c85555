"""A queue of windows, and the threads that hand them to workers.

The main worker takes every window in the end: it is replaced when it fails, or when better compute
units become ready. While it is on the Neural Engine, extra workers may take from the same queue:

- One on the GPU, for `ane+gpu`.
- A second one on the Neural Engine, when windows keep waiting. A worker widens, copies and packs
  its outputs while the engine has nothing to do. No thread can overlap that, because `predict`
  holds the GIL and does the widening itself, but a second process can.
"""

import logging
import queue
import threading
import time
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass, field

from whisper_ane.common import machine
from whisper_ane.common.control import POLL_SECONDS, Control, Progress
from whisper_ane.common.errors import Cancelled, CoreMLError, WhisperAneError
from whisper_ane.encoder.coreml import BOTH_ENGINES, placement
from whisper_ane.encoder.coreml.fallback import FALLBACK_ORDER, Backoff, UnitChooser
from whisper_ane.encoder.coreml.loaded_worker import (
    Answer,
    CacheMiss,
    LoadedWorker,
    OptionalEncoderFailed,
    WorkerSettings,
)
from whisper_ane.encoder.coreml.warmup import WarmUp
from whisper_ane.kernels.operands import Floats

LOST_SECONDS = 0.25  # a second worker starts once it would have saved callers this much
IDLE_SECONDS = 30.0  # and gives its memory back after this long without work
MAX_SHARE_OF_MEMORY = 1 / 16  # for its copy of the weights, should macOS not share them

log = logging.getLogger(__name__)


@dataclass
class _EncodeRequest:
    mel: Floats
    frames: int | None
    merge: bool
    future: Future[Answer] = field(default_factory=Future)


@dataclass
class _ExtraWorker:
    units: str
    idle_seconds: float | None
    backoff: Backoff = field(default_factory=Backoff)
    thread: threading.Thread | None = None


class Supervisor:
    def __init__(self, settings: WorkerSettings, units: str) -> None:
        self._settings, packages = settings, settings.packages
        self._warm_up = WarmUp(packages.full, packages.optional_stages)
        self._chooser = UnitChooser(units, packages, self._warm_up)
        self._queue: queue.SimpleQueue[_EncodeRequest | None] = queue.SimpleQueue()
        self._is_closing = False
        self._worker: LoadedWorker | None = None
        self._lost_seconds = 0.0
        wants_gpu = units == BOTH_ENGINES and "gpu" not in packages.wrong_units
        self._gpu_worker = _ExtraWorker("gpu", None) if wants_gpu else None
        weights = sum(stage.size for stage in packages.all_stages)
        has_room = weights <= MAX_SHARE_OF_MEMORY * machine.memory_bytes()
        self._second_worker = _ExtraWorker("ane", IDLE_SECONDS) if has_room else None
        self._loading: Progress | None = None
        self._thread = threading.Thread(target=self._run, name="whisper-ane Core ML", daemon=True)
        self._thread.start()

    def submit(self, mel: Floats, frames: int | None, merge: bool) -> Future[Answer]:
        request = _EncodeRequest(mel, frames, merge)
        self._queue.put(request)
        if self._is_closing:
            self._fail_queued(Cancelled("The model was closed."))
        return request.future

    def wait(self, future: Future[Answer], control: Control) -> Answer:
        began = time.monotonic()
        while not future.done():
            control.check()
            if (loading := self._loading) and control.on_progress:
                control.on_progress(loading)
            with suppress(TimeoutError):
                future.exception(POLL_SECONDS)
        control.check()
        answer = future.result()
        if not self._queue.empty():
            self._lost_seconds += min(time.monotonic() - began, answer.seconds_outside_core_ml)
        return answer

    def close(self) -> None:
        self._is_closing = True
        self._queue.put(None)
        # Garbage collection can call this from any thread, ours included.
        if not threading.current_thread().name.startswith(self._thread.name):
            self._thread.join()

    def _check_closing(self) -> None:
        if self._is_closing:
            raise Cancelled("The model was closed.")

    def _take(self, timeout: float | None = None) -> _EncodeRequest | None:
        """The next window that is still wanted. None after `timeout`, or once closed."""
        while True:
            try:
                request = self._queue.get(timeout=timeout)
            except queue.Empty:
                return None
            if request is None:
                self._queue.put(None)  # for the other threads
                return None
            if request.future.running() or request.future.set_running_or_notify_cancel():
                return request

    def _fail_queued(self, error: Exception) -> None:
        for _ in range(self._queue.qsize()):
            if request := self._take(timeout=0):
                request.future.set_exception(error)

    def _run(self) -> None:
        self._serve(None)  # the first worker loads while the caller reads its audio
        while request := self._take():
            self._serve(request)
            del request  # its future holds the answer, which would stay in memory while we wait
        self._close_worker()
        for extra in (self._gpu_worker, self._second_worker):
            if extra and extra.thread:
                extra.thread.join()
        self._fail_queued(Cancelled("The model was closed."))

    def _serve(self, request: _EncodeRequest | None) -> None:
        try:
            self._try_each_unit(request)
        except Exception as error:
            self._close_worker()
            if request:
                request.future.set_exception(error)
            self._fail_queued(error)  # or each would wait through the same time limits

    def _try_each_unit(self, request: _EncodeRequest | None) -> None:
        chooser, label = self._chooser, self._chooser.label
        failures: dict[str, Exception] = {}
        while units := chooser.choose(tried=failures):
            self._check_closing()
            if chooser.must_wait_for(units):
                done, total = self._warm_up.stages_done(), len(self._warm_up.stages)
                self._loading = Progress("load", done, total, "preparing the Neural Engine")
                time.sleep(POLL_SECONDS)
                continue
            try:
                worker = self._worker_on(units)
                self._start_extra_workers()
                if request:
                    self._encode(worker, request)
                return
            except Cancelled:
                raise
            except CacheMiss:
                chooser.note_cache_miss()
            except OptionalEncoderFailed as error:
                self._avoid(error)
            except (WhisperAneError, OSError) as error:
                failures[units] = error
                chooser.note_failure(units)
                if units != FALLBACK_ORDER[-1]:
                    message = "%s failed on the %s units: %s. Other units take over for now."
                    log.warning(message, label, units, error)
            self._close_worker()
        reasons = "; ".join(dict.fromkeys(map(str, failures.values())))
        raise CoreMLError(
            f"{label} failed on every unit: {reasons}. "
            "Run `whisper-ane doctor`, or use the cpu encoder."
        )

    def _encode(self, worker: LoadedWorker, request: _EncodeRequest) -> None:
        request.future.set_result(worker.encode(request.mel, request.frames, request.merge))

    def _avoid(self, error: OptionalEncoderFailed) -> None:
        for encoder in error.encoders:
            self._settings.backoffs[encoder.name].fail()
        if isinstance(error.__cause__, CacheMiss):
            for stage in self._settings.packages.optional_stages:
                placement.forget(stage)
            self._warm_up.start()
        else:
            names = " or ".join(encoder.name for encoder in error.encoders)
            message = "%s failed on %s: %s. Its other packages are used for now."
            log.warning(message, self._chooser.label, names, error)

    def _worker_on(self, units: str) -> LoadedWorker:
        if self._worker and self._worker.units == units:
            return self._worker
        self._close_worker()
        chooser, detail = self._chooser, f"loading {self._chooser.label} ({units})"

        def report(done: int) -> None:
            self._loading = Progress("load", done, len(self._settings.packages.full), detail)

        self._worker = LoadedWorker(
            self._settings, units, chooser.waits_for_ane, self._check_closing
        )
        was_quick = self._worker.load(report)
        self._loading = None
        if units == "ane" and was_quick:
            chooser.cache_misses.clear()
        elif units == "ane":
            chooser.cache_misses.add()
        return self._worker

    def _close_worker(self) -> None:
        worker, self._worker, self._loading = self._worker, None, None
        if worker:
            worker.close()

    def _is_on_ane(self) -> bool:
        worker = self._worker
        return worker is not None and worker.units == "ane"

    def _start_extra_workers(self) -> None:
        if not self._is_on_ane():
            return
        if self._gpu_worker:
            self._start_extra(self._gpu_worker)
        if self._second_worker and self._lost_seconds >= LOST_SECONDS:
            self._lost_seconds = 0.0
            self._start_extra(self._second_worker)

    def _start_extra(self, extra: _ExtraWorker) -> None:
        if extra.backoff.is_waiting() or (extra.thread and extra.thread.is_alive()):
            return
        name = f"{self._thread.name} {extra.units}"
        extra.thread = threading.Thread(
            target=self._run_extra, args=[extra], name=name, daemon=True
        )
        extra.thread.start()

    def _run_extra(self, extra: _ExtraWorker) -> None:
        request = None
        try:
            worker = LoadedWorker(
                self._settings, extra.units, waits_for_ane=False, check_cancel=self._check_closing
            )
            with closing(worker):
                worker.load()
                while self._is_on_ane() and (request := self._take(extra.idle_seconds)):
                    self._encode(worker, request)
                    request = None
        except Exception as error:
            extra.backoff.fail()
            if request:
                self._queue.put(request)  # for the main worker
            if not self._is_closing:
                label = self._chooser.label
                log.warning("%s's extra worker on the %s failed: %s.", label, extra.units, error)
