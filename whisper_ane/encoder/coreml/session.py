"""Calls to a worker process, each with a time limit."""

from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any

from whisper_ane.common.control import POLL_SECONDS
from whisper_ane.common.errors import CoreMLError
from whisper_ane.common.processes import ChildDied, ChildProcess, Message
from whisper_ane.encoder.coreml import limits, placement
from whisper_ane.encoder.coreml.cache import Stage
from whisper_ane.encoder.coreml.placement import Placement


class TimedOut(CoreMLError):
    """The worker did not answer within the call's time limit."""


class NotOnAne(CoreMLError):
    """Core ML was asked for the Neural Engine, and would use the CPU."""


class Session:
    """The worker starts with the first call. A call that fails ends it, with all that it loaded."""

    def __init__(
        self,
        units: str,
        simulated: bool,
        check_cancel: Callable[[], None] = lambda: None,
        shared_descriptors: Sequence[int] = (),
    ) -> None:
        self.units, self._simulated = units, simulated
        self._check_cancel, self._shared_descriptors = check_cancel, shared_descriptors
        self._child: ChildProcess | None = None
        self._has_ane = True

    def predict_seconds(self, stages: Sequence[Stage], is_first: bool) -> float:
        seconds = (limits.SIMULATED_PREDICT if self._simulated else limits.PREDICT).seconds(stages)
        may_compile = is_first and self.units in ("gpu", "all")
        return seconds + (limits.OTHER_LOAD.seconds(stages) if may_compile else 0)

    def load(self, stage: Stage, limit: limits.TimeLimit | None = None) -> float:
        """Compiles if need be. Returns the seconds that the load alone took."""
        limit = limit or (limits.ANE_LOAD if self.units == "ane" else limits.OTHER_LOAD)
        self._start()
        try:
            if self.units == "ane" and not self._has_ane:
                raise NotOnAne(placement.NO_ANE)
            if not stage.is_compiled():
                self.call("compile", limits.ANE_LOAD.seconds([stage]), stage=stage.to_message())
            return self.call("load", limit.seconds([stage]), stage=stage.to_message())["seconds"]
        except NotOnAne as error:
            placement.remember(stage, Placement(refusal=str(error)))
            raise

    def finish_preparing(self, stage: Stage) -> Placement:
        """Unloads a stage that was loaded for the Neural Engine, and records its placement."""
        try:
            found = self.call("inspect", limits.ANE_LOAD.seconds([stage]), stage=stage.to_message())
            result = Placement(**found)
        except NotOnAne as error:
            result = Placement(refusal=str(error))
        except CoreMLError:  # a missing plan is no reason to give up a package that loads
            result = Placement()
        placement.remember(stage, result)
        return result

    def call(self, method: str, seconds: float, **arguments: Any) -> Message:
        """Runs a method of `worker.Worker`."""
        self._start()
        try:
            return self._exchange_messages(method, seconds, arguments)
        except BaseException:
            self.close()
            raise

    def _start(self) -> None:
        if self._child is None:
            target = f"{__package__}.worker:serve"
            self._child = ChildProcess(target, {}, share=self._shared_descriptors)
            arguments = {"units": self.units, "simulated": self._simulated}
            self._has_ane = self.call("start", limits.START.seconds(), **arguments)["has_ane"]

    def _exchange_messages(self, method: str, seconds: float, arguments: Message) -> Message:
        assert self._child
        deadline = monotonic() + seconds
        self._child.send(method=method, arguments=arguments)
        try:
            while (reply := self._child.receive(POLL_SECONDS)) is None:
                self._check_cancel()
                if monotonic() > deadline:
                    raise TimedOut(
                        f"its {method} step passed its time limit of {seconds:.0f} s "
                        f"({limits.FACTOR_VARIABLE}=3 triples that)"
                    )
        except ChildDied as error:
            raise CoreMLError(str(error)) from error
        printed = self._child.new_output()
        if self.units == "ane" and any(text in printed for text in placement.COMPILER_FAILURES):
            raise NotOnAne("macOS could not compile it for the Neural Engine (ANECCompile failed)")
        return reply

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.stop()

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
