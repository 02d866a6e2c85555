"""Running saved packages one at a time, for the self-check."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from whisper_ane.common.errors import CoreMLError
from whisper_ane.common.files import writing
from whisper_ane.encoder.coreml import placement
from whisper_ane.encoder.coreml.cache import Stage
from whisper_ane.encoder.coreml.fallback import FALLBACK_ORDER
from whisper_ane.encoder.coreml.session import NotOnAne, Session
from whisper_ane.encoder.coreml.worker import INPUT
from whisper_ane.kernels.operands import Floats

log = logging.getLogger(__name__)


class Probe:
    """It runs them on the Neural Engine, which so prepares them, or else on the next units."""

    def __init__(self, folder: Path, simulated: bool) -> None:
        self._source, self._target = folder / "probe.npy", folder / "probe.npz"
        self._sessions = [Session(units, simulated) for units in FALLBACK_ORDER]
        self._placements: list[placement.Placement] = []

    def run(
        self, stage: Stage, inputs: Sequence[Floats], input_name: str = INPUT
    ) -> list[dict[str, Floats]]:
        """The outputs for each input."""
        while True:
            session = self._sessions[0]
            try:
                return self._run_on(session, stage, inputs, input_name)
            except CoreMLError as error:
                session.close()
                problem = f"{stage.package.name} failed on the {session.units} units: {error}."
                if len(self._sessions) == 1:
                    raise CoreMLError(f"{problem} Restart the computer, and try again.") from error
                del self._sessions[0]
                log.warning("%s It is checked on the %s.", problem, self._sessions[0].units)

    def _run_on(
        self, session: Session, stage: Stage, inputs: Sequence[Floats], input_name: str
    ) -> list[dict[str, Floats]]:
        session.load(stage)
        results = [self._predict(session, stage, x, input_name) for x in inputs]
        if session.units != "ane":
            session.call("unload", session.predict_limit.seconds([stage]))
            return results
        # A small stage may be planned for the CPU in a sound model, so they are judged together.
        self._placements.append(session.finish_preparing(stage))
        if reason := placement.why_not_on_ane(placement.combine(self._placements)):
            raise NotOnAne(reason)
        return results

    def _predict(
        self, session: Session, stage: Stage, x: Floats, input_name: str
    ) -> dict[str, Floats]:
        with writing(self._source):
            np.save(self._source, x)
        session.call(
            "predict",
            session.predict_limit.seconds([stage]),
            stage=stage.to_message(),
            input_name=input_name,
            source=str(self._source),
            target=str(self._target),
        )
        with np.load(self._target) as outputs:
            return dict(outputs)

    def close(self) -> None:
        self._sessions[0].close()

    def __enter__(self) -> "Probe":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
