"""One input: its channels, merged in time, with progress and a journal."""

import copy
import heapq
import logging
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.buffer import AudioBuffer
from whisper_ane.audio.crosstalk import without_crosstalk
from whisper_ane.audio.source import Audio, Source
from whisper_ane.common.control import Control
from whisper_ane.common.errors import Cancelled, OptionError, WhisperAneError
from whisper_ane.transcribe.channel import Channel
from whisper_ane.transcribe.gaps import short_replies
from whisper_ane.transcribe.journal import Journal, State, Step
from whisper_ane.transcribe.options import clip_seconds, clips
from whisper_ane.transcribe.planners import (
    LONG_GAP,
    SENTENCE_GAP,
    WINDOW_CHUNKS,
    PausePlanner,
    Planner,
    SequentialPlanner,
)
from whisper_ane.transcribe.results import Result, Segment, Skipped, Turn
from whisper_ane.transcribe.scheduler import Scheduler
from whisper_ane.transcribe.speakers import with_speakers
from whisper_ane.transcribe.typed import typed_segments

log = logging.getLogger(__name__)


@dataclass
class _OpenChannel:
    number: int | None
    audio: AudioBuffer
    channel: Channel
    state: State  # after the steps that the caller has taken


class Recording:
    def __init__(
        self, scheduler: Scheduler, audio: Audio | Source, control: Control, journal: Journal | None
    ) -> None:
        if journal is not None and not isinstance(journal, Journal):
            raise OptionError(f"journal cannot be {type(journal).__name__}. Give a Journal.")
        self.audio, self.control = audio, control
        self.error: WhisperAneError | None = None  # from opening it
        self._scheduler, self._journal = scheduler, journal
        self._pipeline, self._options = scheduler.pipeline, scheduler.pipeline.options
        self._opened = ExitStack()
        self._source: Source | None = None
        self._sha256: str | None = None
        self._channels: list[_OpenChannel] = []
        self._segments: list[Segment] = []
        self._skipped: list[Skipped] = []
        self._turns: list[Turn] = []
        self._is_complete = False

    def open(self) -> None:
        """Gives the scheduler its channels. An error waits until segments are asked for."""
        if self._source or self.error:
            return
        options = self._options
        try:
            source = self.audio
            if not isinstance(source, Source):  # else the caller opened it, and will close it
                with self.control.timings.measure("audio"):
                    source = Source(source, options["sample_rate"], options["track"])
                self._opened.enter_context(source)
            self._source = source
            with self.control.timings.measure("audio"):
                self._sha256 = source.sha256()
            is_separate = options["channels"] == "separate" and source.channels > 1
            for number in range(source.channels) if is_separate else [None]:
                self._open_channel(source, number)
        except WhisperAneError as error:
            self.error = error

    def close(self) -> None:
        self._opened.close()

    def _open_channel(self, source: Source, number: int | None) -> None:
        earlier = self._earlier_steps(number)
        state = copy.deepcopy(earlier[-1].state) if earlier else State()
        blocks = (
            source.blocks() if number is None else without_crosstalk(source, number, self.control)
        )
        audio = AudioBuffer(blocks, self.control)
        name = source.path or "audio"
        if number is not None:
            name += f" channel {number + 1}"
        planner, save = self._planner(audio, state), partial(_save, self._journal, number)
        channel = Channel(self._pipeline, planner, state, self.control, name, save)
        self._channels.append(_OpenChannel(number, audio, channel, copy.deepcopy(state)))
        self._scheduler.channels.append(channel)
        self._opened.callback(self._scheduler.drop, channel)

    def _planner(self, audio: AudioBuffer, state: State) -> Planner:
        pipeline, wanted = self._pipeline, clips(self._options)
        if not self._options["vad"]:
            return SequentialPlanner(audio, wanted, state.position, pipeline.uses_timestamps)
        detector = pipeline.engine.speech_detector(self.control)
        gap = SENTENCE_GAP if self._options["multilingual"] else LONG_GAP
        if pipeline.constraint:  # someone who looks a number up pauses in the middle of it
            gap = WINDOW_CHUNKS // 3
        return PausePlanner(audio, wanted, state.position, detector, gap)

    def _earlier_steps(self, number: int | None) -> list[Step]:
        return self._journal.steps(number) if self._journal else []

    def segments(self) -> Generator[Segment, None, None]:
        with closing(self), suppress(Cancelled):
            self.open()
            if self.error:
                raise self.error
            streams = map(self._segments_of, self._channels)
            merged: Iterable[Segment] = heapq.merge(*streams, key=lambda segment: segment.start)
            if constraint := self._pipeline.constraint:
                merged = constraint.as_one_answer(merged, self._skipped)
            spoken, tokenizer = self._with_speakers(merged), self._pipeline.tokenizer
            for segment in typed_segments(spoken, self._options, tokenizer, self._text_language):
                segment.id = len(self._segments)
                self._segments.append(segment)
                if self._options["verbose"]:
                    log.info("[%.2f --> %.2f] %s", segment.start, segment.end, segment.text)
                yield segment
            self.control.report("transcribe", self._duration(), self._duration())
            self._is_complete = True

    def _with_speakers(self, segments: Iterable[Segment]) -> Iterable[Segment]:
        pipeline, source = self._pipeline, self._source
        if pipeline.diarizer and source:
            segments, self._turns = with_speakers(
                segments,
                source,
                pipeline.diarizer,
                pipeline.tokenizer,
                self._options,
                self._journal,
                self.control,
            )
            for opened in self._channels:
                opened.channel.replies = short_replies(self._turns)
        return segments

    def _segments_of(self, opened: _OpenChannel) -> Iterator[Segment]:
        for earlier in self._earlier_steps(opened.number):
            opened.state = earlier.state
            self._skipped += earlier.skipped
            yield from earlier.segments
        while step := self._scheduler.next_step(opened.channel):
            opened.state = step.state
            self._skipped += step.skipped
            yield from step.segments
            self._report_progress()

    def _report_progress(self) -> None:
        position = min(channel.state.position for channel in self._channels)
        done = min(position / SAMPLE_RATE, self._duration())
        claimed = self._source.duration if self._source else None
        self.control.report("transcribe", done, claimed and max(claimed, done))

    def _duration(self) -> float:
        return max((channel.audio.length for channel in self._channels), default=0) / SAMPLE_RATE

    def _language(self) -> str | None:
        return next(filter(None, (each.state.likeliest_language for each in self._channels)), None)

    def _text_language(self) -> str | None:
        return "en" if self._pipeline.decoder.task == "translate" else self._language()

    def result(self) -> Result:
        states = [channel.state for channel in self._channels]
        encoders = dict.fromkeys(name for state in states for name in state.encoders)
        return Result(
            self._segments,
            self._language(),
            self._duration(),
            self.control.timings,
            "+".join(encoders) or self._pipeline.engine.encoder.name,
            dict.fromkeys(units for state in states for units in state.compute_units),
            cancelled=not self._is_complete,
            skipped=_joined(self._skipped),
            turns=self._turns,
            audio=self._source.path if self._source else None,
            audio_sha256=self._sha256,
            track=self._options["track"],
            clips=clip_seconds(self._options),
        )


def _save(journal: Journal | None, channel: int | None, step: Step) -> None:
    if channel is not None:
        for record in (*step.segments, *step.skipped):
            record["channel"] = channel + 1
    if journal:
        journal.append(channel, step)


def _joined(stretches: list[Skipped]) -> list[Skipped]:
    """In the order of time, with neighbours that were skipped for one reason as one stretch."""
    joined: list[Skipped] = []
    latest: dict[tuple[str, int | None], Skipped] = {}
    for stretch in sorted(stretches, key=lambda stretch: stretch.start):
        kind = stretch.reason, stretch.get("channel")
        if kind in latest and stretch.start <= latest[kind].end:
            latest[kind].end = stretch.end
        else:
            latest[kind] = copy.copy(stretch)
            joined.append(latest[kind])
    return joined


class Transcription:
    """An iterator of segments that works only when asked for the next one.

    `result()` has everything so far, so it also serves after a cancellation.
    """

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        # The generator does not refer to this object, so dropping it stops the work at once.
        self._segments = recording.segments()

    def __iter__(self) -> "Transcription":
        return self

    def __next__(self) -> Segment:
        with self._recording.control.timings.measure("total"):
            return next(self._segments)

    def close(self) -> None:
        self._segments.close()
        self._recording.close()

    def result(self) -> Result:
        return self._recording.result()

    def finish(self) -> Result:
        """Does the rest of the work."""
        for _ in self:
            pass
        return self.result()
