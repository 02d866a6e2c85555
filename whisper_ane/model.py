"""Loading a model, and everything that can be asked of one."""

import functools
import logging
import os
import threading
import weakref
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import nullcontext
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from whisper_ane.align.aligner import Aligner
from whisper_ane.align.forcing import Forcer
from whisper_ane.align.script import Script, read_script
from whisper_ane.archive.folder import FolderJob, FolderOptions
from whisper_ane.archive.inputs import Paths
from whisper_ane.archive.report import OnFile, OnSegment, Report
from whisper_ane.audio import SAMPLE_RATE, WINDOW_SAMPLES
from whisper_ane.audio.convert import NOTHING
from whisper_ane.audio.mel import FRAMES, Mel
from whisper_ane.audio.source import Audio, Source, load_audio
from whisper_ane.audio.vad import speech_spans
from whisper_ane.bundle import store
from whisper_ane.bundle.store import ModelSource
from whisper_ane.common import machine
from whisper_ane.common.control import AnyOf, CancelEvent, Control, OnProgress, require_function
from whisper_ane.common.errors import AudioError, Keyword, ModelError, OptionError, WhisperAneError
from whisper_ane.common.options import documents, resolve
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.decoder.decoding import BatchDecoder, Decoder, Request
from whisper_ane.decoder.options import (
    DecodingOptions,
    DecodingResult,
    SearchOptions,
    check_search_options,
)
from whisper_ane.decoder.tokenizer import Tokenizer
from whisper_ane.encoder import check_choice, open_encoder
from whisper_ane.kernels import load_kernels
from whisper_ane.live.options import LiveOptions, live_options
from whisper_ane.live.stream import LiveStream
from whisper_ane.loading import find_or_generate
from whisper_ane.transcribe.engine import Engine, Pipeline
from whisper_ane.transcribe.hotwords import Hotwords
from whisper_ane.transcribe.journal import Journal
from whisper_ane.transcribe.language import probabilities_in_recording
from whisper_ane.transcribe.many import Input, RecordingQueue, outcomes
from whisper_ane.transcribe.options import (
    TranscribeOptions,
    transcribe_options,
)
from whisper_ane.transcribe.recording import Recording, Transcription
from whisper_ane.transcribe.results import Result
from whisper_ane.transcribe.scheduler import Scheduler

log = logging.getLogger(__name__)


def load_model(
    model: ModelSource = "base",
    encoder: str = "auto",
    threads: int | None = None,
    *,
    kernels: str = "auto",
    compute_units: str = "auto",
    on_progress: OnProgress | None = None,
    cancel: CancelEvent | None = None,
    device: object = None,
) -> "Model":
    """Opens a model by name or path, or an exported zip from bytes or a file.

    A stock model that is missing is generated first.

    encoder: where the encoder runs: auto, coreml, cpu or simulator
    threads: of the CPU kernels; by default the performance cores, up to 8
    kernels: auto, neon, avx2, avx512 or numpy
    compute_units: where Core ML runs
    device: for programs that were written for openai-whisper; it has no effect
    """
    control = Control(on_progress, cancel)
    check_choice(encoder, compute_units)
    if device is not None:
        log.warning(
            "%s has no effect here: %s chooses where the model runs.",
            Keyword("device"),
            Keyword("encoder"),
        )
    if encoder == "cpu" and machine.is_apple_silicon():
        log.warning("The cpu encoder was asked for, so the Neural Engine is not used.")
    model = find_or_generate(model, on_progress, cancel, encoder)
    control.check()
    control.report("load", 0, 1, "reading the weights")
    loaded = Model(model, encoder, threads, kernels, compute_units)
    control.report("load", 1, 1, "reading the weights")
    return loaded


class Model:
    """Made by `load_model`. Any number of threads may use one at the same time."""

    def __init__(
        self, source: ModelSource, encoder: str, threads: int | None, kernels: str, units: str
    ) -> None:
        bundle = store.open_bundle(source)
        self.name, self.path, self.identity = bundle.name, bundle.path, bundle.identity
        self.dimensions = dims = bundle.description.dimensions
        self.languages = list(bundle.description.special_tokens.languages) or ["en"]
        self._settings = encoder, threads, kernels, units
        chosen = load_kernels(kernels, threads, dims.audio_heads, dims.text_heads)
        self.kernels, self.threads = chosen.name, chosen.threads
        weights = bundle.decoder_weights(chosen)
        audio_half = open_encoder(bundle, chosen, encoder, units)  # Core ML loads meanwhile
        decoder = Decoder(weights, bundle.description)
        self._engine: Engine | None = Engine(
            Mel(weights.file.mel_filters, chosen), audio_half, decoder, self.identity
        )
        self._closed = threading.Event()
        self._streams: weakref.WeakSet[LiveStream] = weakref.WeakSet()

    @property
    def engine(self) -> Engine:
        if self._engine is None:
            raise ModelError("This model is closed. Load it again with load_model.")
        return self._engine

    @property
    def encoder(self) -> str:
        """coreml, cpu or simulator."""
        return self.engine.encoder.name

    @property
    def tokenizer(self) -> Tokenizer:
        return self.engine.decoder.tokenizer

    def _control(self, on_progress: OnProgress | None, cancel: CancelEvent | None) -> Control:
        return Control(on_progress, AnyOf(self._closed, cancel))

    @documents(TranscribeOptions)
    def segments(
        self,
        audio: Audio,
        *,
        on_progress: OnProgress | None = None,
        cancel: CancelEvent | None = None,
        journal: Journal | None = None,
        **options: Unpack[TranscribeOptions],
    ) -> Transcription:
        """Segments as they are decoded. Stop iterating to cancel."""
        control = self._control(on_progress, cancel)
        pipeline = Pipeline(self.engine, transcribe_options(options), control.cancel, on_progress)
        return Transcription(Recording(Scheduler(pipeline), audio, control, journal))

    @documents(TranscribeOptions)
    def transcribe(
        self,
        audio: Audio,
        *,
        on_progress: OnProgress | None = None,
        cancel: CancelEvent | None = None,
        journal: Journal | None = None,
        **options: Unpack[TranscribeOptions],
    ) -> Result:
        """The text of a path, bytes, a binary file or an array of samples.

        After `cancel` is set, the result holds the text so far.
        """
        return self.segments(
            audio, on_progress=on_progress, cancel=cancel, journal=journal, **options
        ).finish()

    @documents(TranscribeOptions)
    async def atranscribe(
        self,
        audio: Audio,
        *,
        on_progress: OnProgress | None = None,
        cancel: CancelEvent | None = None,
        journal: Journal | None = None,
        **options: Unpack[TranscribeOptions],
    ) -> Result:
        """`transcribe` in a thread. Cancelling the task stops that thread's work."""
        import asyncio

        abandoned = threading.Event()
        work = functools.partial(
            self.transcribe,
            audio,
            on_progress=on_progress,
            cancel=AnyOf(abandoned, cancel),
            journal=journal,
            **options,
        )
        running = asyncio.get_running_loop().run_in_executor(None, work)
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            abandoned.set()
            await asyncio.gather(running, return_exceptions=True)  # it may be reading `audio`
            raise

    @documents(TranscribeOptions)
    def transcriptions(
        self,
        inputs: Iterable[Input],
        *,
        on_progress: OnProgress | None = None,
        cancel: CancelEvent | None = None,
        journal: Callable[[Input], Journal | None] | None = None,
        **options: Unpack[TranscribeOptions],
    ) -> Generator[tuple[Input, Transcription], None, None]:
        """Each input with its `segments`, in order. Batches span the inputs.

        Read each one's segments before asking for the next. A bad input raises its error there.
        """
        require_function("journal", journal)
        cancel = AnyOf(self._closed, cancel)
        pipeline = Pipeline(self.engine, transcribe_options(options), cancel, on_progress)
        return RecordingQueue(pipeline, inputs, on_progress, journal).transcriptions()

    @documents(TranscribeOptions)
    def transcribe_many(
        self,
        inputs: Iterable[Input],
        *,
        on_progress: OnProgress | None = None,
        cancel: CancelEvent | None = None,
        **options: Unpack[TranscribeOptions],
    ) -> Generator[tuple[Input, Result | WhisperAneError], None, None]:
        """Each input with its result or its error, in order. Batches span the inputs."""
        each = self.transcriptions(inputs, on_progress=on_progress, cancel=cancel, **options)
        return outcomes(each)

    @documents(FolderOptions)
    def transcribe_folder(
        self,
        inputs: Paths,
        *,
        on_progress: OnProgress | None = None,
        on_segment: OnSegment | None = None,
        on_file: OnFile | None = None,
        cancel: CancelEvent | None = None,
        **options: Unpack[FolderOptions],
    ) -> Report:
        """All that `whisper-ane run` does with files and folders. A bad file stops no other.

        After `cancel` is set, the report says what is unfinished, and the same call goes on.
        """
        job = FolderJob(inputs, options, self._control(on_progress, cancel), on_segment, on_file)
        encoder, _, kernels, units = self._settings  # a cluster's workers load it by name
        load = functools.partial(
            load_model, self.name, encoder, kernels=kernels, compute_units=units
        )
        return job.run(lambda: nullcontext(self), load)

    def align(
        self,
        audio: Audio,
        text: Script,
        language: str | None = None,
        *,
        sample_rate: int | None = None,
        track: int | None = None,
        on_progress: OnProgress | None = None,
        cancel: CancelEvent | None = None,
    ) -> Result:
        """Times your own text, word for word: a string, or the Path of a txt, srt or vtt file.

        `result.unspoken` has its words that were not said, and `result.skipped` the speech that
        it lacks. Setting `cancel` raises Cancelled.
        """
        lines, control = read_script(text), self._control(on_progress, cancel)
        options = transcribe_options({"language": language, "word_timestamps": True})
        scheduler = Scheduler(Pipeline(self.engine, options, control.cancel))
        with Source(audio, sample_rate, track) as source:
            heard = Transcription(Recording(scheduler, source, control, None)).finish()
            control.check()
            forcer = Forcer(self.engine, source, heard.language or self.languages[0], control)
            with control.timings.measure("total"):
                return Aligner(lines, heard, forcer).align()

    @documents(LiveOptions)
    def stream(
        self,
        sample_rate: int = SAMPLE_RATE,
        *,
        cancel: CancelEvent | None = None,
        **options: Unpack[LiveOptions],
    ) -> LiveStream:
        """Live text from audio that arrives in pieces."""
        stream = LiveStream(self.engine, sample_rate, live_options(options), cancel)
        self._streams.add(stream)
        return stream

    def encode(
        self, samples: Audio, sample_rate: int | None = None, *, cancel: CancelEvent | None = None
    ) -> EncodedWindow:
        """The encoder's half, for up to 30 s. It is always the full window."""
        audio = load_audio(samples, sample_rate)
        if len(audio) > WINDOW_SAMPLES:
            seconds = len(audio) / SAMPLE_RATE
            raise AudioError(f"encode takes up to 30 s, not {seconds:.1f}. Use transcribe instead.")
        return self.engine.submit(audio, self._control(None, cancel))()

    def encode_mel(self, mel: ArrayLike, *, cancel: CancelEvent | None = None) -> EncodedWindow:
        """`encode` for a log-mel spectrogram of shape [mels, 3000], as openai-whisper makes."""
        shape = (self.dimensions.n_mels, FRAMES)
        try:
            frames = np.asarray(mel, np.float32)
        except (TypeError, ValueError, OverflowError):
            frames = np.empty(0, np.float32)
        if frames.shape != shape or not np.isfinite(frames).all():
            raise AudioError(f"This model takes a log-mel spectrogram of shape {shape}. Pass one.")
        control = self._control(None, cancel)
        return self.engine.submit_mel(np.ascontiguousarray(frames.T), control, WINDOW_SAMPLES)()

    @documents(DecodingOptions)
    def decode(
        self,
        window: EncodedWindow,
        *,
        cancel: CancelEvent | None = None,
        **options: Unpack[DecodingOptions],
    ) -> DecodingResult:
        """The decoder's half: one attempt, as `whisper.decode` makes."""
        chosen = resolve(DecodingOptions, options)
        check_search_options(chosen)
        decoder = BatchDecoder(self.engine.decoder, chosen, self._control(None, cancel))
        prompt = decoder.read_prompt("prompt", chosen["prompt"])
        language = decoder.detect_language(self._own(window))
        request = Request(window, language, prompt, decoder.prefix)
        (result,) = decoder.run([request], chosen["temperature"])
        return Hotwords(chosen["hotwords"] or ()).respell(result, request, decoder)

    def _own(self, window: EncodedWindow) -> EncodedWindow:
        maker = (window.model, window.kernels) if isinstance(window, EncodedWindow) else None
        if maker != (self.identity, self.kernels):
            raise OptionError("That is not one of this model's windows. Make it with model.encode.")
        return window

    def detect_language(
        self,
        audio: Audio | EncodedWindow,
        *,
        sample_rate: int | None = None,
        language: Sequence[str] | None = None,
    ) -> tuple[str, dict[str, float]]:
        """The language of the first minute of speech, and the probability of each candidate."""
        engine, control = self.engine, self._control(None, None)
        among = resolve(SearchOptions, {"language": language})["language"] or ()
        if isinstance(audio, EncodedWindow):
            probabilities = engine.decoder.language_probabilities(self._own(audio), among)
        else:
            with Source(audio, sample_rate) as source:
                probabilities = probabilities_in_recording(engine, source, among, control)
        return max(probabilities, key=probabilities.__getitem__), probabilities

    def detect_speech(
        self, audio: Audio, sample_rate: int | None = None
    ) -> list[tuple[float, float]]:
        """The start and end, in seconds, of each stretch of speech."""
        detect = self.engine.speech_detector(self._control(None, None))
        with Source(audio, sample_rate) as source:
            return speech_spans(np.concatenate([*map(detect, source.blocks()), NOTHING]))

    def warm_up(
        self, *, on_progress: OnProgress | None = None, cancel: CancelEvent | None = None
    ) -> None:
        """Waits for the encoder and touches every weight, so that the first real call is quick."""
        silence, control = np.zeros(SAMPLE_RATE, np.float32), self._control(on_progress, cancel)
        self.engine.speech_detector(control)(silence)
        window = self.engine.submit(silence, control, short=True, merge=True)()
        self.decode(window, sample_len=2, prompt="Hello.", cancel=cancel)

    def close(self) -> None:
        """Cancels work in progress, ends the worker and lets go of the weights."""
        self._closed.set()
        for stream in list(self._streams):
            stream.close()
        engine, self._engine = self._engine, None
        if engine:
            engine.encoder.close()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        if self.path is None:
            raise ModelError("A model loaded from memory cannot be pickled. Load it from a path.")
        return _unpickle, (os.fspath(self.path), self.identity, *self._settings)

    def __repr__(self) -> str:
        return f"<whisper_ane.Model {self.name} on {self.kernels} kernels>"


_unpickled: dict[tuple[Any, ...], Model] = {}


def _unpickle(path: str, identity: str, *settings: Any) -> Model:
    """A pool sends the model with every task, so a process keeps the last one that it loaded."""
    key = (os.getpid(), path, identity, *settings)
    model = _unpickled.get(key)
    if model is None or model._closed.is_set():
        model = Model(path, *settings)
        if model.identity != identity:
            raise ModelError(f"{path} has changed since the model was pickled. Load it again.")
        _unpickled.clear()
        _unpickled[key] = model
    return model
