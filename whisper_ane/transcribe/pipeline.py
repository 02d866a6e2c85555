"""One channel of a recording: plan windows, encode them, decode them in batches."""

import copy
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from whisper_ane.audio.buffer import AudioBuffer
from whisper_ane.audio.sample import sample_audio
from whisper_ane.audio.vad import SpeechDetector
from whisper_ane.common.control import Control
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.decoder.decoding import Request
from whisper_ane.decoder.options import DecodingResult
from whisper_ane.encoder.base import Pending
from whisper_ane.transcribe.context import Context, State
from whisper_ane.transcribe.engine import Engine
from whisper_ane.transcribe.options import TranscribeOptions, clips
from whisper_ane.transcribe.planners import PausePlanner, Planner, SequentialPlanner, Window
from whisper_ane.transcribe.results import Segment
from whisper_ane.transcribe.retries import decode_with_retries
from whisper_ane.transcribe.segments import Reading, put_in_order, read_segments
from whisper_ane.transcribe.words import drop_inventions, time_words

_BATCH_BYTES = 512 << 20
_BATCH_ROWS = 20


class Step(NamedTuple):
    """A planned window's text, and the state to resume from after it."""

    segments: list[Segment]
    state: State


class Pipeline:
    def __init__(
        self,
        engine: Engine,
        tape: AudioBuffer,
        options: TranscribeOptions,
        control: Control,
        state: State,
    ) -> None:
        self._engine, self._options, self._control, self._state = engine, options, control, state
        self._context = Context(engine.decoder, options, control, state, not options["vad"])
        self._planner: Planner
        if options["vad"]:
            detector = SpeechDetector(engine.silero)
            self._planner = PausePlanner(tape, clips(options), state.position, detector, control)
        else:
            self._planner = SequentialPlanner(tape, clips(options), state.position)
        self._queue: deque[tuple[Window, Pending]] = deque()
        self._batch_size = options["batch_size"] or self._default_batch_size()
        if options["without_timestamps"] or state.has_timestamps is False:
            self._give_up_timestamps()

    def _default_batch_size(self) -> int:
        network = self._engine.decoder.network
        dims = network.dims
        size = dims.n_text_layer * network.kernels.window_bytes(dims.text_heads, dims.n_audio_ctx)
        # Beside the CPU encoder's work, a larger batch would save little and delay the text.
        wanted = 8 if self._engine.encoder.works_ahead else 4
        return max(
            1, min(wanted, _BATCH_BYTES // size, _BATCH_ROWS // (self._options["beam_size"] or 1))
        )

    def steps(self) -> Iterator[Step]:
        independent = self._planner.independent
        while True:
            size = self._batch_size if independent and self._context.is_settled else 1
            self._plan(size)
            batch = [self._queue.popleft() for _ in range(min(size, len(self._queue)))]
            if not batch:
                return
            if independent and self._engine.encoder.works_ahead:
                self._plan(self._batch_size)
            windows, encoded = [w for w, _ in batch], [pending() for _, pending in batch]
            del batch
            if (
                self._state.has_timestamps is None
                and not self._probe(encoded[0])
                and not independent
            ):
                continue  # cut this window again, now that no timestamp will say where it ends
            yield from self._decode(windows, encoded)
            del encoded

    def _plan(self, count: int) -> None:
        while len(self._queue) < count and (window := self._planner.next_window()):
            self._queue.append((window, self._engine.submit_window(window, self._control)))

    def _probe(self, window: EncodedWindow) -> bool:
        """A window that opens with silence can fail too, so the sample clip has the last word."""
        knows = self._context.decoding.knows_timestamps
        self._state.has_timestamps = knows(window) or knows(
            self._engine.submit(sample_audio(), self._control)()
        )
        if not self._state.has_timestamps:
            self._give_up_timestamps()
        return self._state.has_timestamps

    def _give_up_timestamps(self) -> None:
        self._state.has_timestamps = False
        self._context.decoding = self._context.decoding.without_timestamps()
        if isinstance(self._planner, SequentialPlanner):
            self._planner.has_timestamps = False

    def _decode(
        self, windows: Sequence[Window], encoded: Sequence[EncodedWindow]
    ) -> Iterator[Step]:
        context = self._context
        requests = [context.request(w, e) for w, e in zip(windows, encoded, strict=True)]
        results = decode_with_retries(context.decoding, self._options, windows, requests)
        for window, request, result in zip(windows, requests, results, strict=True):
            segments, heard = self._read(window, request, result)
            position, rest = self._planner.settle(window, heard)
            if rest:
                again = self._engine.submit_window(rest, self._control)()
                segments += next(self._decode([rest], [again])).segments
            self._state.position = position
            yield Step(segments, copy.deepcopy(self._state))

    def _read(self, window: Window, request: Request, result: DecodingResult | None) -> Reading:
        if result is None:
            return Reading([], None)
        options, state, decoding = self._options, self._state, self._context.decoding
        segments, heard = read_segments(result, window, decoding.tokenizer)
        # Without a timestamp, only the words can tell how far a decoder that was cut short got.
        is_lost = heard is None and result.ending != "end"
        if segments and (options["word_timestamps"] or is_lost):
            with self._control.timings.measure("words"):
                words = time_words(
                    segments, decoding, request, options, window.offset, state.last_speech
                )
            if is_lost or (heard is not None and not options["vad"]):
                heard = words[-1][-1].end - window.offset
            for segment, its_words in zip(segments, words, strict=True):
                if options["word_timestamps"]:
                    segment["words"] = its_words
        earliest, latest = (window.offset + edge for edge in window.speech_span())
        put_in_order(segments, max(earliest, state.last_speech), latest)
        if (silence := options["hallucination_silence_threshold"]) is not None:
            segments = drop_inventions(segments, silence, state.last_speech, latest)
        for segment in segments:
            state.last_speech = segment.end
            if options["multilingual"]:
                segment["language"] = request.language
        if segments:
            tokens = [token for segment in segments for token in segment.tokens]
            trust = 1.0 if result.ending == "loop" else result.temperature
            self._context.remember(tokens, request.language, trust)
        return Reading(segments, heard)
