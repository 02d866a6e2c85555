"""The caller's side of the Core ML encoder."""

import logging
import os
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property

from whisper_ane.bundle.bundle import Bundle
from whisper_ane.common.control import POLL_SECONDS, Control
from whisper_ane.common.errors import CoreMLError
from whisper_ane.common.processes import require_freeze_support
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.encoder.base import Encoder, Pending
from whisper_ane.encoder.coreml.cache import Stage
from whisper_ane.encoder.coreml.runtime import require_runtime
from whisper_ane.encoder.coreml.supervisor import Answer, Supervisor
from whisper_ane.encoder.cpu import CpuEncoder, CrossProjection
from whisper_ane.kernels import Kernels
from whisper_ane.kernels.operands import Floats

log = logging.getLogger(__name__)


class CoreMLEncoder(Encoder):
    works_ahead = True

    def __init__(
        self, bundle: Bundle, kernels: Kernels, units: str, simulated: bool, may_use_cpu: bool
    ) -> None:
        require_runtime(simulated)
        require_freeze_support()
        self.name = "simulator" if simulated else "coreml"
        self._bundle, self._kernels, self._units = bundle, kernels, units
        self._stages = [Stage.of(package, simulated) for package in bundle.packages()]
        self._may_use_cpu = may_use_cpu and bundle.has_cpu_encoder
        self._cross = None
        if not bundle.has_cross_packages:
            self._cross = CrossProjection(bundle.encoder_weights(kernels))
        self._start()

    def _start(self) -> None:
        dims, packed = self._bundle.description.dimensions, self._cross is None
        self._pid = os.getpid()
        self._supervisor = Supervisor(self._stages, self._units, dims, self._kernels, packed)
        self._stop = weakref.finalize(self, self._supervisor.close)

    def close(self) -> None:
        self._stop()

    def submit(self, mel: Floats, control: Control, frames: int | None = None) -> Pending:
        if self.name == "cpu":
            return self._cpu.submit(mel, control, frames)
        if self._pid != os.getpid():  # forked: that worker is the parent's
            self._start()
        future = self._supervisor.submit(mel)
        pending: Callable[[], EncodedWindow] = lambda: self._finish(future, mel, control)  # noqa: E731
        weakref.finalize(pending, future.cancel)
        return pending

    @cached_property
    def _cpu(self) -> CpuEncoder:
        return CpuEncoder(self._bundle.encoder_weights(self._kernels))

    def _finish(self, future: Future[Answer], mel: Floats, control: Control) -> EncodedWindow:
        try:
            answer = self._wait(future, control)
        except CoreMLError as error:
            if not self._may_use_cpu:
                raise
            if self.name != "cpu":
                log.warning("%s The cpu encoder takes over.", error)
            self.name = "cpu"
            return self._cpu.submit(mel, control)()
        control.timings.encode += answer.encode_seconds
        control.timings.pack += answer.pack_seconds
        layers = self._cross(answer.data, control).layers if self._cross else tuple(answer.data)
        return EncodedWindow(layers, self._kernels.name, compute_units=answer.units)

    def _wait(self, future: Future[Answer], control: Control) -> Answer:
        while True:
            control.check()
            with suppress(TimeoutError):
                return future.result(POLL_SECONDS)
            if (loading := self._supervisor.loading) and control.on_progress:
                control.on_progress(loading)
