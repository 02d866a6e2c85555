"""A thread that keeps one worker fed, and replaces it when it fails or the ANE becomes ready."""

import logging
import queue
import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from whisper_ane.bundle.description import Dimensions
from whisper_ane.common.control import POLL_SECONDS, Progress
from whisper_ane.common.errors import Cancelled, CoreMLError, WhisperAneError
from whisper_ane.common.processes import ChildProcess, Message
from whisper_ane.encoder.coreml.cache import Stage
from whisper_ane.encoder.coreml.exchange import SLOTS, Exchange
from whisper_ane.encoder.coreml.warmup import WarmUp
from whisper_ane.kernels import Kernels
from whisper_ane.kernels.operands import Array, Floats

CACHED_LOAD_SECONDS = 4.0  # per stage; any slower, and macOS has dropped its cached work

log = logging.getLogger(__name__)


class Answer(NamedTuple):
    data: Array
    units: str
    encode_seconds: float
    pack_seconds: float


@dataclass
class _EncodeRequest:
    mel: Floats
    future: Future[Answer] = field(default_factory=Future)
    slot: int | None = None  # while the worker has it


class _SlowLoad(Exception):
    pass


class Supervisor:
    def __init__(
        self, stages: Sequence[Stage], units: str, dims: Dimensions, kernels: Kernels, packed: bool
    ) -> None:
        self._stages, self._automatic = stages, units == "auto"
        self._preference = list(dict.fromkeys(["ane" if self._automatic else units, "gpu", "cpu"]))
        self._exchange = Exchange(dims, kernels, packed)
        self._orders = {
            "stages": [stage.to_message() for stage in stages],
            "dimensions": asdict(dims),
            "kernels": kernels.name,
            "packed": packed,
            "memory": self._exchange.file.fileno(),
        }
        self._label = "simulated Core ML" if stages[0].simulated else "Core ML"
        self._warm_up = WarmUp(stages)
        self._warming = self._was_evicted = self._closing = False
        self._failed: set[str] = set()
        self._worker: ChildProcess | None = None
        self._units = ""
        self._inbox: queue.SimpleQueue[_EncodeRequest | None] = queue.SimpleQueue()
        self._requests: deque[_EncodeRequest] = deque()
        self.loading: Progress | None = None
        # Here, not in the thread: the caller may exit at once, and this should still happen.
        if self._preference[0] == "ane" and not self._warm_up.is_done():
            self._begin_warming()
        self._thread = threading.Thread(target=self._run, name="whisper-ane Core ML", daemon=True)
        self._thread.start()

    def submit(self, mel: Floats) -> Future[Answer]:
        self._inbox.put(request := _EncodeRequest(mel))
        if self._closing:
            self._fail_all(Cancelled("The model was closed."))
        return request.future

    def close(self) -> None:
        self._closing = True
        self._inbox.put(None)
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _run(self) -> None:
        eager = True  # the first worker loads while the caller reads its audio
        while not self._closing:
            try:
                self._collect(block=not eager)
                if eager or self._requests:
                    self._step()
            except Cancelled:
                break
            except _SlowLoad:
                self._handle_eviction()
            except (WhisperAneError, OSError) as error:
                self._handle_failure(error)
            except Exception as error:
                self._fail_all(error)
            eager = False
        self._stop_worker()
        self._fail_all(Cancelled("The model was closed."))
        self._exchange.file.close()

    def _collect(self, block: bool) -> None:
        while len(self._requests) < SLOTS and not self._closing:
            try:
                request = self._inbox.get(block=block and not self._requests)
            except queue.Empty:
                return
            if request and request.future.set_running_or_notify_cancel():
                self._requests.append(request)

    def _step(self) -> None:
        wanted = self._best_units()
        if wanted != self._units and all(request.slot is None for request in self._requests):
            self._start_worker(wanted)
        assert self._worker
        for request in self._requests:
            if request.slot is None and wanted == self._units:
                request.slot = min(set(range(SLOTS)) - {other.slot for other in self._requests})
                self._exchange.mels[request.slot][:] = request.mel.T
                self._worker.send(slot=request.slot)
        if self._requests and (reply := self._worker.receive(POLL_SECONDS / 5)):
            request = self._requests.popleft()
            assert request.slot is not None
            data = self._exchange.answers[request.slot].copy()
            request.future.set_result(Answer(data, self._units, reply["encode"], reply["pack"]))

    def _best_units(self) -> str:
        while self._warming:
            if self._warm_up.is_running():
                if self._automatic and len(self._failed | {"ane"}) < len(self._preference):
                    break
                self._report(self._warm_up.stages_done(), "preparing the Neural Engine")
                self._pause()
                continue
            self._warming = False
            if not self._warm_up.is_done():
                self._failed.add("ane")
                reason = self._warm_up.failure() or "its process ended"
                log.warning("%s could not prepare the Neural Engine: %s.", self._label, reason)
        unusable = self._failed | ({"ane"} if self._warming else set())
        return next((units for units in self._preference if units not in unusable), "cpu")

    def _begin_warming(self) -> None:
        self._warm_up.start()
        self._warming = True
        log.info(
            "%s is preparing this model for the Neural Engine, once, in a process that finishes "
            "even if this one ends (`whisper-ane doctor` shows it).%s",
            self._label,
            " Until then the GPU runs it." * self._automatic,
        )

    def _start_worker(self, units: str) -> None:
        self._stop_worker()
        self._units = units
        self._report(0, f"loading {self._label} ({units})")
        target, memory = f"{__package__}.worker:serve", self._exchange.file.fileno()
        self._worker = ChildProcess(target, {**self._orders, "units": units}, share=[memory])
        patience = None
        while "ready" not in (message := self._await_message(patience)):
            self._report(message["loading"], f"loading {self._label} ({units})")
            if self._automatic and units == "ane":
                # After a fresh warm-up, a slow load is this model's nature rather than an eviction.
                patience = None if self._was_evicted else CACHED_LOAD_SECONDS
        self.loading = None

    def _await_message(self, patience: float | None) -> Message:
        assert self._worker
        began = time.monotonic()
        while not (message := self._worker.receive(0)):
            if patience and time.monotonic() - began > patience:
                raise _SlowLoad
            self._pause()
        return message

    def _pause(self) -> None:
        if self._closing:
            raise Cancelled
        time.sleep(POLL_SECONDS / 2)

    def _report(self, done: int, detail: str) -> None:
        self.loading = Progress("load", done, len(self._stages), detail)

    def _stop_worker(self) -> None:
        if self._worker:
            self._worker.stop()
        self._worker, self._units, self.loading = None, "", None
        for request in self._requests:
            request.slot = None

    def _handle_eviction(self) -> None:
        self._stop_worker()
        self._was_evicted = True
        self._warm_up.forget()
        try:
            self._begin_warming()
        except OSError:
            self._failed.add("ane")

    def _handle_failure(self, error: Exception) -> None:
        units = self._units or "ane"
        self._stop_worker()
        self._failed.add(units)
        self._warming &= units != "ane"
        if self._failed.issuperset(self._preference):
            self._failed.clear()  # the next window gets a fresh try
            cure = "Run `whisper-ane doctor`, or use the cpu encoder."
            self._fail_all(CoreMLError(f"{self._label} failed on every unit: {error}. {cure}"))
        else:
            log.warning(
                "%s failed on the %s units: %s. The window is done again on other units.",
                self._label, units, error,
            )  # fmt: skip

    def _fail_all(self, error: Exception) -> None:
        if threading.current_thread() is self._thread:
            while self._requests:
                self._requests.popleft().future.set_exception(error)
        try:
            while True:
                request = self._inbox.get_nowait()
                if request and request.future.set_running_or_notify_cancel():
                    request.future.set_exception(error)
        except queue.Empty:
            if self._closing:
                self._inbox.put(None)  # the thread may not have seen it yet
