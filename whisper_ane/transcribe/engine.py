"""The loaded parts of a model that every transcription shares."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.mel import Mel
from whisper_ane.audio.silero import Silero
from whisper_ane.audio.vad import gain_for
from whisper_ane.common.control import Control
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.decoder.decoding import Decoder
from whisper_ane.encoder.base import Encoder, Pending
from whisper_ane.kernels.operands import Floats
from whisper_ane.transcribe.planners import Window

_FAINT = 0.03  # a window that peaks below this is amplified


@dataclass
class Engine:
    mel: Mel
    encoder: Encoder
    decoder: Decoder

    @cached_property
    def silero(self) -> Silero:
        return Silero(self.decoder.network.kernels)

    def submit(self, samples: Floats, control: Control, pad_with_zeros: bool = False) -> Pending:
        with control.timings.measure("mel"):
            mel = self.mel(samples, pad_with_zeros)
        control.timings.windows += 1
        pending, duration = self.encoder.submit(mel, control), len(samples) / SAMPLE_RATE

        def finish() -> EncodedWindow:
            return replace(pending(), duration=duration)

        return finish

    def submit_window(self, window: Window, control: Control) -> Pending:
        if window.speech is None:  # openai-whisper's way, in full
            return self.submit(window.samples, control, pad_with_zeros=True)
        peak = np.abs(window.samples).max(keepdims=True)
        return self.submit(window.samples * (1 if _FAINT < peak <= 1 else gain_for(peak)), control)
