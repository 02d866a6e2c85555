"""The caller's side of the Core ML encoder."""

import logging
import os
import weakref
from functools import cached_property

from whisper_ane.audio.mel import Mel
from whisper_ane.bundle.bundle import Bundle
from whisper_ane.common.control import Control
from whisper_ane.common.errors import CoreMLError
from whisper_ane.common.processes import require_freeze_support
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.encoder import short
from whisper_ane.encoder.base import Encoder, Pending, Underway
from whisper_ane.encoder.coreml.cache import Packages
from whisper_ane.encoder.coreml.fallback import Backoff
from whisper_ane.encoder.coreml.limits import time_limit_factor
from whisper_ane.encoder.coreml.loaded_worker import Answer, WorkerSettings
from whisper_ane.encoder.coreml.runtime import require_runtime
from whisper_ane.encoder.coreml.supervisor import Supervisor
from whisper_ane.encoder.cpu import CpuEncoder
from whisper_ane.encoder.network import CrossProjection
from whisper_ane.kernels import Kernels
from whisper_ane.kernels.operands import Floats

CPU_ENCODER_SECONDS = 300  # after Core ML failed on every unit, before it is tried again

log = logging.getLogger(__name__)


def _stored_mel(bundle: Bundle, kernels: Kernels) -> Floats:
    return short.stored_mel(Mel(bundle.decoder_weights(kernels).file.mel_filters, kernels))


class CoreMLEncoder(Encoder):
    works_ahead = True

    def __init__(
        self, bundle: Bundle, kernels: Kernels, units: str, simulated: bool, may_use_cpu: bool
    ) -> None:
        require_runtime(simulated)
        require_freeze_support()
        time_limit_factor()  # a wrong value is refused here, and not in the supervisor's thread
        self.name = self._own_name = "simulator" if simulated else "coreml"
        self._bundle, self._kernels, self._units = bundle, kernels, units
        self._settings = WorkerSettings(
            Packages.of(bundle, simulated),
            bundle.description.dimensions,
            kernels,
            packed=bundle.has_cross_packages,
            stored_mel=lambda: _stored_mel(bundle, kernels),
        )
        self._may_use_cpu = may_use_cpu and bundle.has_cpu_encoder
        self._backoff = Backoff(CPU_ENCODER_SECONDS)
        self._cross = None
        if not bundle.has_cross_packages:
            self._cross = CrossProjection(bundle.encoder_weights(kernels))
        self._start()

    def _start(self) -> None:
        self._pid = os.getpid()
        self._supervisor = Supervisor(self._settings, self._units)
        self._stop = weakref.finalize(self, self._supervisor.close)

    def close(self) -> None:
        self._stop()

    def submit(
        self, mel: Floats, control: Control, frames: int | None = None, merge: bool = False
    ) -> Pending:
        if self._backoff.is_waiting():
            return self._cpu.submit(mel, control, frames, merge)
        if self._pid != os.getpid():  # forked: those workers are the parent's
            self._start()
        supervisor = self._supervisor
        future = supervisor.submit(mel, frames, merge)

        def finish() -> EncodedWindow:
            try:
                return self._window_of(supervisor.wait(future, control), control)
            except CoreMLError as error:
                self._fall_back_on_cpu(error)
            return self._cpu.submit(mel, control, frames, merge)()

        weakref.finalize(finish, future.cancel)
        return Underway(finish, future.done)

    @cached_property
    def _cpu(self) -> CpuEncoder:
        return CpuEncoder(self._bundle, self._kernels)

    def _fall_back_on_cpu(self, error: CoreMLError) -> None:
        if not self._may_use_cpu:
            raise error
        if not self._backoff.is_waiting():
            log.warning("%s The cpu encoder takes over for now.", error)
            self._backoff.fail()
        self.name = "cpu"

    def _window_of(self, answer: Answer, control: Control) -> EncodedWindow:
        self.name = self._own_name
        control.timings.encode += answer.timings.encode
        control.timings.core_ml += answer.timings.core_ml
        control.timings.pack += answer.timings.pack
        layers = self._cross(answer.data, control).layers if self._cross else tuple(answer.data)
        return EncodedWindow(
            layers,
            self._kernels.name,
            encoder=self.name,
            compute_units=answer.units,
            is_short=answer.is_short,
            sizes=answer.sizes,
        )
