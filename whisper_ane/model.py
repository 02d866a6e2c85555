"""Loading a model, and everything that can be asked of one."""

import functools
import os
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from whisper_ane.audio import SAMPLE_RATE, WINDOW_SAMPLES
from whisper_ane.audio.buffer import AudioBuffer
from whisper_ane.audio.mel import Mel
from whisper_ane.audio.source import Audio, Source, load_audio
from whisper_ane.audio.vad import SpeechDetector
from whisper_ane.bundle import store
from whisper_ane.bundle.store import ModelSource
from whisper_ane.common.control import CancelEvent, Control, OnProgress
from whisper_ane.common.errors import AudioError, ModelError, OptionError
from whisper_ane.common.options import resolve
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.decoder.decoding import Decoder, Decoding, Request
from whisper_ane.decoder.options import (
    DecodingOptions,
    DecodingResult,
    SearchOptions,
    check_search_options,
)
from whisper_ane.encoder import check_choice, open_encoder
from whisper_ane.kernels import load_kernels
from whisper_ane.loading import find_or_generate
from whisper_ane.transcribe.engine import Engine
from whisper_ane.transcribe.journal import Journal
from whisper_ane.transcribe.live import LiveStream
from whisper_ane.transcribe.options import FOREVER, transcribe_options, window_options
from whisper_ane.transcribe.planners import PausePlanner, Window
from whisper_ane.transcribe.recording import Transcription
from whisper_ane.transcribe.results import Result


class _AnyOf:
    def __init__(self, *events: CancelEvent | None) -> None:
        self._events = [event for event in events if event is not None]

    def is_set(self) -> bool:
        return any(event.is_set() for event in self._events)


def load_model(
    model: ModelSource = "base",
    encoder: str = "auto",
    threads: int | None = None,
    *,
    kernels: str = "auto",
    compute_units: str = "auto",
    on_progress: OnProgress | None = None,
    cancel: CancelEvent | None = None,
) -> "Model":
    """Opens a model by name or path, or an exported zip from bytes or a file.

    A stock model that is missing is generated first.
    """
    check_choice(encoder, compute_units)
    model = find_or_generate(model, on_progress, cancel, encoder)
    control = Control(on_progress, cancel)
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
            Mel(weights.file.mel_filters, chosen), audio_half, decoder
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

    def _control(self, on_progress: OnProgress | None, cancel: CancelEvent | None) -> Control:
        return Control(on_progress, _AnyOf(self._closed, cancel) if cancel else self._closed)

    def segments(
        self,
        audio: Audio,
        *,
        on_progress: OnProgress | None = None,
        cancel: CancelEvent | None = None,
        journal: Journal | None = None,
        **options: Any,
    ) -> Transcription:
        """Segments as they are decoded. Stop iterating to cancel."""
        chosen = transcribe_options(options)
        return Transcription(
            self.engine, audio, chosen, self._control(on_progress, cancel), journal
        )

    def transcribe(self, audio: Audio, **options: Any) -> Result:
        """Takes what `segments` takes. After `cancel`, the result holds the text so far."""
        transcription = self.segments(audio, **options)
        for _ in transcription:
            pass
        return transcription.result()

    async def atranscribe(
        self, audio: Audio, *, cancel: CancelEvent | None = None, **options: Any
    ) -> Result:
        """`transcribe` in a thread. Cancelling the task stops that thread's work."""
        import asyncio

        abandoned = threading.Event()
        work = functools.partial(
            self.transcribe, audio, cancel=_AnyOf(abandoned, cancel), **options
        )
        running = asyncio.get_running_loop().run_in_executor(None, work)
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            abandoned.set()
            await asyncio.gather(running, return_exceptions=True)  # it may be reading `audio`
            raise

    def stream(
        self, sample_rate: int = SAMPLE_RATE, *, cancel: CancelEvent | None = None, **options: Any
    ) -> LiveStream:
        """Live text from audio that arrives in pieces."""
        stream = LiveStream(self.engine, sample_rate, window_options(options), cancel)
        self._streams.add(stream)
        return stream

    def encode(
        self, samples: Audio, sample_rate: int | None = None, *, cancel: CancelEvent | None = None
    ) -> EncodedWindow:
        """The encoder's half, for up to 30 s."""
        audio = load_audio(samples, sample_rate)
        if len(audio) > WINDOW_SAMPLES:
            seconds = len(audio) / SAMPLE_RATE
            raise AudioError(f"encode takes up to 30 s, not {seconds:.1f}. Use transcribe instead.")
        return self.engine.submit(audio, self._control(None, cancel))()

    def decode(
        self, window: EncodedWindow, *, cancel: CancelEvent | None = None, **options: Any
    ) -> DecodingResult:
        """The decoder's half: one attempt, as `whisper.decode` makes."""
        chosen = resolve(DecodingOptions, options)
        check_search_options(chosen)
        decoding = Decoding(self.engine.decoder, chosen, self._control(None, cancel))
        prompt = decoding.read_prompt("prompt", chosen["prompt"])
        language = decoding.detect_language(self._own(window))
        return decoding.run(
            [Request(window, language, prompt, decoding.prefix)], chosen["temperature"]
        )[0]

    def _own(self, window: EncodedWindow) -> EncodedWindow:
        dims, kernels = self.dimensions, self.engine.decoder.network.kernels
        sizes = [kernels.window_bytes(dims.text_heads, dims.n_audio_ctx)] * dims.n_text_layer
        if not isinstance(window, EncodedWindow) or [len(each) for each in window.layers] != sizes:
            raise OptionError("That is not one of this model's windows. Make it with model.encode.")
        return window

    def detect_language(
        self,
        audio: Audio | EncodedWindow,
        *,
        sample_rate: int | None = None,
        language: Sequence[str] | None = None,
    ) -> tuple[str, dict[str, float]]:
        """The language of the first speech, and the probability of each candidate."""
        engine, control = self.engine, self._control(None, None)
        among = resolve(SearchOptions, {"language": language})["language"] or ()
        if not isinstance(audio, EncodedWindow):
            with Source(audio, sample_rate) as source:
                tape, detector = (
                    AudioBuffer(source.blocks(), control),
                    SpeechDetector(engine.silero),
                )
                opening = Window(0, tape.read(0, WINDOW_SAMPLES))
                speech = PausePlanner(tape, [(0, FOREVER)], 0, detector, control).next_window()
                audio = engine.submit_window(speech or opening, control)()
        probabilities = engine.decoder.language_probabilities(self._own(audio), among)
        return max(probabilities, key=probabilities.__getitem__), probabilities

    def warm_up(
        self, *, on_progress: OnProgress | None = None, cancel: CancelEvent | None = None
    ) -> None:
        """Waits for the encoder and touches every weight, so that the first real call is quick."""
        silence = np.zeros(SAMPLE_RATE, np.float32)
        SpeechDetector(self.engine.silero)(silence)
        window = self.engine.submit(silence, self._control(on_progress, cancel))()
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
