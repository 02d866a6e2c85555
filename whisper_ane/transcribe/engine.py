"""The loaded parts of a model that every transcription shares."""

from dataclasses import dataclass, replace
from functools import cached_property

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.conditioning import condition
from whisper_ane.audio.mel import Mel, encoder_frames
from whisper_ane.audio.sample import sample_audio
from whisper_ane.audio.silero import Silero
from whisper_ane.audio.vad import SPEECH, SpeechDetector
from whisper_ane.common.control import Control
from whisper_ane.common.files import StrPath
from whisper_ane.decoder.alignment import AlignmentHead
from whisper_ane.decoder.alignment_heads import calibrate, known_heads
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.decoder.decoding import Decoder, Decoding
from whisper_ane.encoder.base import Encoder, Pending
from whisper_ane.kernels.operands import Floats
from whisper_ane.speakers.diarizer import Diarizer
from whisper_ane.speakers.models import find_embedding_model
from whisper_ane.transcribe.planners import DetectSpeech
from whisper_ane.transcribe.window import Cut, Window


@dataclass
class Engine:
    mel: Mel
    encoder: Encoder
    decoder: Decoder
    identity: str | None = None  # of the model
    has_timestamps: bool | None = None  # unknown until the first window that asks for them
    _alignment_heads: list[AlignmentHead] | None = None
    _diarizer: Diarizer | None = None

    @cached_property
    def silero(self) -> Silero:
        return Silero(self.decoder.network.kernels)

    def alignment_heads(self, control: Control) -> list[AlignmentHead]:
        if self._alignment_heads is None:
            known = known_heads(self.decoder.description)
            aside = Control(cancel=control.cancel)  # no part of the call's timings
            self._alignment_heads = known or calibrate(
                self.decoder, self.submit(sample_audio(), aside)()
            )
        return self._alignment_heads

    def diarizer(self, speaker_model: StrPath | None, control: Control) -> Diarizer:
        """The last one is kept, so that a server does not load it for each request."""
        path = find_embedding_model(speaker_model, control)
        diarizer = self._diarizer
        if diarizer is None or diarizer.embedding_model != path:
            diarizer = self._diarizer = Diarizer(
                path, self.decoder.network.kernels.threads, control
            )
        return diarizer

    def speech_detector(self, control: Control) -> DetectSpeech:
        detector = SpeechDetector(self.silero)

        def detect(samples: Floats) -> Floats:
            with control.timings.measure("speech_detection"):
                return detector(samples)

        return detect

    def submit(
        self, samples: Floats, control: Control, pad_with_zeros: bool = False, short: bool = False
    ) -> Pending:
        with control.timings.measure("mel"):
            mel = self.mel(samples, pad_with_zeros)
        return self.submit_mel(mel, control, len(samples), short)

    def submit_mel(
        self, mel: Floats, control: Control, length: int, short: bool = False
    ) -> Pending:
        """`length` counts the samples that are not padding."""
        pending = self.encoder.submit(mel, control, encoder_frames(length) if short else None)
        return self._labelled(pending, length, control)

    def submit_window(
        self,
        window: Window,
        control: Control,
        short: bool = False,
        shorter: EncodedWindow | None = None,
    ) -> Pending:
        """`shorter` is the window before this one, of a live utterance that goes on."""
        if window.cut is Cut.FIXED:  # exactly as openai-whisper hears it
            return self.submit(window.samples, control, pad_with_zeros=True)
        with control.timings.measure("audio"):
            samples = condition(window.samples, window.speech > SPEECH)
        if not short or window.cut is not Cut.GROWING:
            return self.submit(samples, control, short=short)
        with control.timings.measure("mel"):
            mel = self.mel(samples)
        pending = self.encoder.extend(shorter, mel, control, encoder_frames(len(samples)))
        return self._labelled(pending, len(samples), control)

    def _labelled(self, pending: Pending, length: int, control: Control) -> Pending:
        control.timings.windows += 1
        return lambda: replace(pending(), duration=length / SAMPLE_RATE, model=self.identity)

    def probe_timestamps(self, decoding: Decoding, window: EncodedWindow, control: Control) -> None:
        """Finds out whether the model was trained with timestamps, as some fine-tunes are not.

        Any model can fail on a window that opens with silence, so the sample clip is tried too.
        """
        if decoding.knows_timestamps(window):
            self.has_timestamps = True
        else:
            self.has_timestamps = decoding.knows_timestamps(self.submit(sample_audio(), control)())
