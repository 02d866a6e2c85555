"""A whole recording: its channels merged in time, with progress and a journal."""

import heapq
import logging
from collections.abc import Generator, Iterator
from contextlib import suppress

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.buffer import AudioBuffer
from whisper_ane.audio.source import Audio, Source
from whisper_ane.common.control import Control
from whisper_ane.common.errors import Cancelled
from whisper_ane.transcribe.context import State
from whisper_ane.transcribe.engine import Engine
from whisper_ane.transcribe.journal import Journal
from whisper_ane.transcribe.options import TranscribeOptions
from whisper_ane.transcribe.pipeline import Pipeline
from whisper_ane.transcribe.results import Result, Segment

log = logging.getLogger(__name__)


class Transcription:
    """An iterator of segments that works only when asked for the next one.

    `result()` has everything so far, so it also serves after a cancellation.
    """

    def __init__(
        self,
        engine: Engine,
        audio: Audio,
        options: TranscribeOptions,
        control: Control,
        journal: Journal | None = None,
    ) -> None:
        self._run = _Run(engine, options, control, journal)
        # The generator does not refer to this object, so dropping it stops the work at once.
        self._segments = self._run.segments(audio)

    def __iter__(self) -> "Transcription":
        return self

    def __next__(self) -> Segment:
        with self._run.control.timings.measure("total"):
            return next(self._segments)

    def close(self) -> None:
        self._segments.close()

    def result(self) -> Result:
        return self._run.result()


class _Run:
    def __init__(
        self, engine: Engine, options: TranscribeOptions, control: Control, journal: Journal | None
    ) -> None:
        self.control = control
        self._engine, self._options, self._journal = engine, options, journal
        self._done: list[Segment] = []
        self._states: list[State] = []
        self._tapes: list[AudioBuffer] = []
        self._complete = False

    def result(self) -> Result:
        return Result(
            self._done,
            next((state.language for state in self._states if state.language), None),
            self._duration(),
            self.control.timings,
            self._engine.encoder.name,
            dict.fromkeys(units for state in self._states for units in state.compute_units),
            cancelled=not self._complete,
        )

    def segments(self, audio: Audio) -> Generator[Segment, None, None]:
        options = self._options
        with self.control.timings.measure("audio"):
            source = Source(audio, options["sample_rate"], options["track"])
        with source, suppress(Cancelled):
            separate = options["channels"] == "separate" and source.channels > 1
            channels = range(source.channels) if separate else [None]
            streams = [self._channel(source, channel) for channel in channels]
            for segment in heapq.merge(*streams, key=lambda segment: segment.start):
                segment.id = len(self._done)
                self._done.append(segment)
                if options["verbose"]:
                    log.info("[%.2f --> %.2f] %s", segment.start, segment.end, segment.text)
                yield segment
            self.control.report("transcribe", self._duration(), self._duration())
            self._complete = True

    def _duration(self) -> float:
        return max((tape.length for tape in self._tapes), default=0) / SAMPLE_RATE

    def _channel(self, source: Source, channel: int | None) -> Iterator[Segment]:
        earlier = self._journal.steps(channel) if self._journal else []
        state = earlier[-1].state if earlier else State()
        tape = AudioBuffer(source.blocks(channel), self.control)
        self._states.append(state)
        self._tapes.append(tape)
        pipeline = Pipeline(self._engine, tape, self._options, self.control, state)
        for step in earlier:
            yield from step.segments
        for step in pipeline.steps():
            for segment in step.segments if channel is not None else ():
                segment["channel"] = (channel or 0) + 1
            if self._journal:
                self._journal.append(channel, step)
            yield from step.segments
            done = min(min(each.position for each in self._states), tape.length) / SAMPLE_RATE
            total = source.duration and max(source.duration, done)
            self.control.report("transcribe", done, total)
