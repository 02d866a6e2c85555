"""Many inputs through one scheduler, so that batches span them."""

import reprlib
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from typing import Generic, TypeVar

from whisper_ane.audio.source import Audio
from whisper_ane.common.control import Control, OnProgress
from whisper_ane.common.errors import OptionError, WhisperAneError
from whisper_ane.transcribe.engine import Pipeline
from whisper_ane.transcribe.journal import Journal
from whisper_ane.transcribe.recording import Recording, Transcription
from whisper_ane.transcribe.results import Result
from whisper_ane.transcribe.scheduler import Scheduler

Input = TypeVar("Input", bound=Audio)


class RecordingQueue(Generic[Input]):
    def __init__(
        self,
        pipeline: Pipeline,
        inputs: Iterable[Input],
        on_progress: OnProgress | None,
        journal_for: Callable[[Input], Journal | None] | None,
    ) -> None:
        if isinstance(inputs, str | bytes) or not isinstance(inputs, Iterable):
            raise OptionError(f"inputs cannot be {reprlib.repr(inputs)}. Give a list of them.")
        self._inputs, self._journal_for = iter(inputs), journal_for
        self._control = Control(on_progress, pipeline.control.cancel)
        self._scheduler = Scheduler(pipeline, self._open_next)
        self._waiting: deque[tuple[Input, Recording]] = deque()

    def transcriptions(self) -> Generator[tuple[Input, Transcription], None, None]:
        """Each is closed when the next one is asked for."""
        try:
            while self._waiting or self._open_next():
                source, recording = self._waiting.popleft()
                with closing(Transcription(recording)) as transcription:
                    yield source, transcription
                if self._control.is_cancelled():
                    return
        finally:
            for _, recording in self._waiting:
                recording.close()

    def _open_next(self) -> bool:
        # Enough for a batch and the one that is encoded meanwhile. The limit keeps memory flat.
        if len(self._waiting) >= 2 * self._scheduler.batch_size:
            return False
        for source in self._inputs:
            self._waiting.append((source, self._open(source)))
            return True
        return False

    def _open(self, source: Input) -> Recording:
        control = Control(self._control.on_progress, self._control.cancel)
        try:
            journal = self._journal_for(source) if self._journal_for else None
            recording = Recording(self._scheduler, source, control, journal)
        except WhisperAneError as error:
            recording = Recording(self._scheduler, source, control, None)
            recording.error = error
        recording.open()
        return recording


def outcomes(
    transcriptions: Generator[tuple[Input, Transcription], None, None],
) -> Generator[tuple[Input, Result | WhisperAneError], None, None]:
    with closing(transcriptions):
        for source, transcription in transcriptions:
            outcome: Result | WhisperAneError
            try:
                outcome = transcription.finish()
            except WhisperAneError as error:
                outcome = error
            yield source, outcome
