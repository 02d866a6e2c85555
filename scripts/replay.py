"""An encoder that costs the caller one copy of each window, as the Core ML worker does."""

from typing import Any

import numpy as np

import whisper_ane
from whisper_ane.common.control import Control
from whisper_ane.encoder.base import Encoder, Pending
from whisper_ane.kernels.operands import Array, Floats


class Replay(Encoder):
    """The CPU encoder computes each window once, and from then on it is copied from memory."""

    name, works_ahead = "replay", True

    def __init__(self, model: whisper_ane.Model) -> None:
        self._real, self._kernels = model.engine.encoder, model.kernels
        self._stored: dict[bytes, Any] = {}

    def submit(self, mel: Floats, control: Control, frames: int | None = None) -> Pending:
        key = mel[::7].tobytes()
        if key not in self._stored:
            self._stored[key] = self._real.submit(mel, Control())().layers
        layers: tuple[Array, ...] = tuple(np.stack(self._stored[key]))
        return lambda: whisper_ane.EncodedWindow(layers, self._kernels)
