"""What transcriptions share: the loaded parts of a model, and the options of a call."""

from dataclasses import dataclass, replace
from functools import cached_property

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.conditioning import condition
from whisper_ane.audio.mel import Mel, encoder_frames
from whisper_ane.audio.sample import sample_audio
from whisper_ane.audio.silero import Silero
from whisper_ane.audio.vad import SPEECH, SpeechDetector
from whisper_ane.common.control import CancelEvent, Control, OnProgress
from whisper_ane.common.files import StrPath
from whisper_ane.decoder.alignment import AlignmentHead
from whisper_ane.decoder.alignment_heads import calibrate, known_heads
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.decoder.decoding import BatchDecoder, Decoder
from whisper_ane.encoder.base import Encoder, Pending, Underway
from whisper_ane.kernels.operands import Floats
from whisper_ane.speakers.diarizer import Diarizer
from whisper_ane.speakers.models import find_embedding_model
from whisper_ane.speakers.voices import learned_voices
from whisper_ane.transcribe.constrained import constraint_of
from whisper_ane.transcribe.hotwords import Hotwords
from whisper_ane.transcribe.options import TranscribeOptions, cuts_by_words
from whisper_ane.transcribe.planners import DetectSpeech
from whisper_ane.transcribe.policy import Policy
from whisper_ane.transcribe.prompts import Prompter
from whisper_ane.transcribe.typed import nearby_names
from whisper_ane.transcribe.window import Window


@dataclass
class Engine:
    mel: Mel
    encoder: Encoder
    decoder: Decoder
    identity: str | None = None  # of the model
    _knows_timestamps: bool | None = None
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
        self, samples: Floats, control: Control, short: bool = False, merge: bool = False
    ) -> Pending:
        with control.timings.measure("mel"):
            mel = self.mel(samples)
        return self.submit_mel(mel, control, len(samples), short, merge)

    def submit_mel(
        self, mel: Floats, control: Control, length: int, short: bool = False, merge: bool = False
    ) -> Pending:
        """`length` counts the samples that are not padding."""
        pending = self.encoder.submit(
            mel, control, encoder_frames(length) if short else None, merge
        )
        return self._labelled(pending, length, control)

    def submit_window(
        self, window: Window, control: Control, short: bool = False, merge: bool = False
    ) -> Pending:
        if window.is_exact:
            with control.timings.measure("mel"):
                mel = self.mel(window.samples, pad_with_zeros=True)
            return self.submit_mel(mel, control, len(window.samples))
        with control.timings.measure("audio"):
            samples = condition(window.samples, window.speech > SPEECH)
        if not short or window.is_final:
            return self.submit(samples, control, short, merge)
        with control.timings.measure("mel"):
            mel = self.mel(samples)
        frames = encoder_frames(len(samples))
        pending = self.encoder.extend(window.earlier.encoded, mel, control, frames)
        return self._labelled(pending, len(samples), control)

    def _labelled(self, pending: Pending, length: int, control: Control) -> Pending:
        control.timings.windows += 1

        def finish() -> EncodedWindow:
            return replace(pending(), duration=length / SAMPLE_RATE, model=self.identity)

        return Underway(finish, pending.is_done) if isinstance(pending, Underway) else finish

    def knows_timestamps(self, control: Control) -> bool:
        """False for a fine-tune that was trained without them: forced on it, they lose text."""
        if self._knows_timestamps is None:
            aside = Control(control.on_progress, control.cancel)  # no part of the call's timings
            sample = self.submit(sample_audio(), aside, short=True)()
            self._knows_timestamps = self.decoder.knows_timestamps(sample)
        return self._knows_timestamps


class Pipeline:
    """An engine with one call's options: what all the channels of that call share."""

    def __init__(
        self,
        engine: Engine,
        options: TranscribeOptions,
        cancel: CancelEvent | None,
        on_progress: OnProgress | None = None,
    ) -> None:
        self.engine, self.options = engine, options
        self.control = Control(cancel=cancel)  # times the decoder, whose batches span channels
        asked = BatchDecoder(engine.decoder, options, self.control)
        self._waiting = Control(on_progress, cancel)
        self.cuts_by_words = cuts_by_words(options)
        self.policy = Policy(options)
        self.hotwords = Hotwords(
            [*(options["hotwords"] or ()), *nearby_names(options, asked.tokenizer)]
        )
        self.constraint = constraint_of(options)
        self.prompter = Prompter(asked, options)
        self.tokenizer, self.languages = asked.tokenizer, asked.languages
        may_change = options["vad"] and len(self.languages) != 1 and not self.constraint
        self.follows_language = may_change and options["multilingual"] is None
        self.diarizer = None
        if options["diarize"]:  # now, so that a missing extra or model shows before any long work
            self.diarizer = engine.diarizer(options["speaker_model"], self._waiting)
            voices = options["voices"] or {}
            options["voices"] = learned_voices(voices, self.diarizer, self._waiting)

    @cached_property
    def uses_timestamps(self) -> bool:
        is_wanted = not (
            self.options["without_timestamps"] or self.cuts_by_words or self.constraint
        )
        return is_wanted and self.engine.knows_timestamps(self._waiting)

    @cached_property
    def decoder(self) -> BatchDecoder:
        options: TranscribeOptions = {
            **self.options,
            "without_timestamps": not self.uses_timestamps,
        }
        traces = self.cuts_by_words or (options["word_timestamps"] and not self.uses_timestamps)
        return BatchDecoder(self.engine.decoder, options, self.control, self.cuts_by_words, traces)
