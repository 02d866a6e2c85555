"""A model together with one call's options: what all the tracks of that call share."""

from functools import cached_property

from whisper_ane.common.control import CancelEvent, Control, OnProgress
from whisper_ane.decoder.decoding import Decoding
from whisper_ane.transcribe.engine import Engine
from whisper_ane.transcribe.options import TranscribeOptions
from whisper_ane.transcribe.policy import Policy
from whisper_ane.transcribe.prompts import Prompter


class Transcriber:
    def __init__(
        self,
        engine: Engine,
        options: TranscribeOptions,
        cancel: CancelEvent | None,
        on_progress: OnProgress | None = None,
    ) -> None:
        self.engine, self.options = engine, options
        self.control = Control(cancel=cancel)  # times the decoder, whose batches span tracks
        self._decoding = Decoding(engine.decoder, options, self.control)
        self.policy = Policy(options)
        self.prompter = Prompter(self._decoding, options, is_sequential=not options["vad"])
        self.diarizer = None
        if options["diarize"]:  # now, so that a missing extra or model shows before any long work
            fetching = Control(on_progress, cancel)
            self.diarizer = engine.diarizer(options["speaker_model"], fetching)

    def uses_timestamps(self) -> bool:
        return not self.options["without_timestamps"] and self.engine.has_timestamps is not False

    @property
    def decoding(self) -> Decoding:
        if self.engine.has_timestamps is False:
            return self._decoding_without_timestamps
        return self._decoding

    @cached_property
    def _decoding_without_timestamps(self) -> Decoding:
        return self._decoding.without_timestamps()
