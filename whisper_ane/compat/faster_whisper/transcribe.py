"""`faster_whisper.transcribe`. The long signatures are faster-whisper's, name for name."""

import logging
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from numpy.typing import ArrayLike

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.convert import NOTHING
from whisper_ane.audio.mel import FRAMES
from whisper_ane.audio.source import Audio, load_audio
from whisper_ane.common.errors import AudioError, ModelError, OptionError
from whisper_ane.common.files import StrPath
from whisper_ane.common.options import options_of, resolve
from whisper_ane.compat.adapting import (
    PEER_DEFAULTS,
    is_empty_array,
    is_multilingual,
    open_model,
    ordered_runs,
    progress_bar,
    prompt_tokens,
    transcriptions,
    usable_options,
    warn_if_set,
    warn_unused,
    with_length,
)
from whisper_ane.compat.faster_whisper.results import (
    Segment,
    TranscriptionInfo,
    TranscriptionOptions,
    Word,
    to_segment,
    transcription_options,
    vad_options,
)
from whisper_ane.compat.faster_whisper.vad import VadOptions
from whisper_ane.decoder.options import MAX_HOTWORD_LENGTH
from whisper_ane.kernels.operands import Floats
from whisper_ane.model import Model
from whisper_ane.transcribe.options import TranscribeOptions

__all__ = [
    "BatchedInferencePipeline", "Segment", "TranscriptionInfo", "TranscriptionOptions",
    "VadOptions", "WhisperModel", "Word",
]  # fmt: skip

_TEMPERATURES = [0.0, 0.2, 0.4, 0.6, 0.8, 1.0]
_CAPTION_MARKS = [-1]
_RENAMED = {
    "log_prob_threshold": "logprob_threshold",
    "max_new_tokens": "sample_len",
    "vad_filter": "vad",
}
# Only these values of these arguments can be honoured. Each is faster-whisper's default.
_FIXED = {
    "length_penalty": 1,
    "repetition_penalty": 1,
    "no_repeat_ngram_size": 0,
    "prompt_reset_on_temperature": 0.5,
    "vad_parameters": None,
    "chunk_length": 30,
    "language_detection_threshold": 0.5,
    "language_detection_segments": 1,
}
_LARGEST_BATCH = 64


class WhisperModel:
    """`native` is the `whisper_ane.Model` that does the work."""

    def __init__(
        self,
        model_size_or_path: StrPath,
        device: str = "auto",
        device_index: int | list[int] = 0,
        compute_type: str = "default",
        cpu_threads: int = 0,
        num_workers: int = 1,  # any number of threads may call one model
        download_root: str | None = None,
        local_files_only: bool = False,
        files: dict[str, Any] | None = None,
        revision: str | None = None,
        use_auth_token: str | bool | None = None,
        **model_kwargs: Any,
    ) -> None:
        if files:
            raise ModelError("CTranslate2's files cannot be used. Name the original model instead.")
        warn_if_set(device=device, device_index=device_index, compute_type=compute_type)
        warn_if_set(download_root=download_root, revision=revision, use_auth_token=use_auth_token)
        warn_if_set(**model_kwargs)
        self.native = open_model(model_size_or_path, cpu_threads or None, not local_files_only)
        self.logger = logging.getLogger("faster_whisper")

    @property
    def supported_languages(self) -> list[str]:
        return list(self.native.languages)

    def transcribe(
        self,
        audio: Audio,
        language: str | None = None,
        task: str = "transcribe",
        log_progress: bool = False,
        beam_size: int = 5,
        best_of: int = 5,
        patience: float = 1,
        length_penalty: float = 1,
        repetition_penalty: float = 1,
        no_repeat_ngram_size: int = 0,
        temperature: float | Sequence[float] = _TEMPERATURES,
        compression_ratio_threshold: float | None = 2.4,
        log_prob_threshold: float | None = -1.0,
        no_speech_threshold: float | None = 0.6,
        condition_on_previous_text: bool = True,
        prompt_reset_on_temperature: float = 0.5,
        initial_prompt: str | Iterable[int] | None = None,
        prefix: str | None = None,
        suppress_blank: bool = True,
        suppress_tokens: list[int] | None = _CAPTION_MARKS,
        without_timestamps: bool = False,
        max_initial_timestamp: float = 1.0,
        word_timestamps: bool = False,
        prepend_punctuations: str = "\"'“¿([{-",
        append_punctuations: str = "\"'.。,，!！?？:：”)]}、",
        multilingual: bool = False,
        vad_filter: bool = False,
        vad_parameters: dict[str, Any] | VadOptions | None = None,
        max_new_tokens: int | None = None,
        chunk_length: int | None = None,
        clip_timestamps: str | list[float] = "0",
        hallucination_silence_threshold: float | None = None,
        hotwords: str | None = None,
        language_detection_threshold: float | None = 0.5,
        language_detection_segments: int = 1,
    ) -> tuple[Iterator[Segment], TranscriptionInfo]:
        """The segments, which are decoded as they are asked for, and facts about the audio."""
        arguments = dict(locals())
        arguments["vad_filter"] = vad_filter and clip_timestamps == "0"
        return self._transcribe(arguments)

    def detect_language(
        self,
        audio: ArrayLike | None = None,
        features: ArrayLike | None = None,
        vad_filter: bool = False,  # it always listens to speech, not to the silence before it
        vad_parameters: dict[str, Any] | VadOptions | None = None,
        language_detection_segments: int = 1,
        language_detection_threshold: float = 0.5,
    ) -> tuple[str, float, list[tuple[str, float]]]:
        """The language, its probability, and every language's, likeliest first."""
        _warn_of_fixed(locals())
        if audio is not None:
            language, probabilities = self.native.detect_language(audio)
        elif features is not None:
            window = self.native.encode_mel(with_length(features, FRAMES, axis=-1))
            language, probabilities = self.native.detect_language(window)
        else:
            raise AudioError("There is nothing to listen to. Give audio or features.")
        ranking = sorted(probabilities.items(), key=lambda pair: pair[1], reverse=True)
        return language, probabilities[language], ranking

    def _transcribe(
        self, arguments: Mapping[str, Any]
    ) -> tuple[Iterator[Segment], TranscriptionInfo]:
        options = _native_options(self.native, arguments)
        first_clips = next(iter(ordered_runs(options["clip_timestamps"])), [])
        checked: Mapping[str, Any] = resolve(
            TranscribeOptions, options | {"clip_timestamps": first_clips}
        )
        audio = arguments["audio"]
        samples = NOTHING if is_empty_array(audio) else load_audio(audio)
        duration = speech_duration = len(samples) / SAMPLE_RATE
        if checked["vad"] and len(samples):
            speech_duration = sum(end - start for start, end in self.native.detect_speech(samples))

        language, probability, ranking = (checked["language"] or ["en"])[0], 1.0, None
        if is_multilingual(self.native) and not checked["language"] and len(samples):
            start = round(min(first_clips, default=0) * SAMPLE_RATE)
            heard = samples[start:] if start < len(samples) else samples
            language, probability, ranking = self.detect_language(heard)
            self.logger.info("The language is %s, with probability %.2f", language, probability)
            if not checked["multilingual"]:
                options["language"] = language

        info = TranscriptionInfo(
            language=language,
            language_probability=probability,
            duration=duration,
            duration_after_vad=float(speech_duration),
            all_language_probs=ranking,
            transcription_options=transcription_options(arguments, checked["temperature"]),
            vad_options=vad_options(arguments),
        )
        return self._segments(samples, options, arguments["log_progress"]), info

    def _segments(
        self, samples: Floats, options: Mapping[str, Any], shows_progress: bool
    ) -> Iterator[Segment]:
        if not len(samples):
            return
        with progress_bar(shows_progress) as show:
            runs = transcriptions(self.native, samples, {**options, "on_progress": show})
            for number, segment in enumerate(chain.from_iterable(runs), 1):
                yield to_segment(segment, number, options["word_timestamps"])


class BatchedInferencePipeline:
    def __init__(self, model: WhisperModel) -> None:
        self.model = model

    def transcribe(
        self,
        audio: Audio,
        language: str | None = None,
        task: str = "transcribe",
        log_progress: bool = False,
        beam_size: int = 5,
        best_of: int = 5,
        patience: float = 1,
        length_penalty: float = 1,
        repetition_penalty: float = 1,
        no_repeat_ngram_size: int = 0,
        temperature: float | Sequence[float] = _TEMPERATURES,
        compression_ratio_threshold: float | None = 2.4,
        log_prob_threshold: float | None = -1.0,
        no_speech_threshold: float | None = 0.6,
        condition_on_previous_text: bool = True,
        prompt_reset_on_temperature: float = 0.5,
        initial_prompt: str | Iterable[int] | None = None,
        prefix: str | None = None,
        suppress_blank: bool = True,
        suppress_tokens: list[int] | None = _CAPTION_MARKS,
        without_timestamps: bool = True,
        max_initial_timestamp: float = 1.0,
        word_timestamps: bool = False,
        prepend_punctuations: str = "\"'“¿([{-",
        append_punctuations: str = "\"'.。,，!！?？:：”)]}、",
        multilingual: bool = False,
        vad_filter: bool = True,
        vad_parameters: dict[str, Any] | VadOptions | None = None,
        max_new_tokens: int | None = None,
        chunk_length: int | None = None,
        clip_timestamps: list[dict[str, float]] | None = None,
        hallucination_silence_threshold: float | None = None,
        batch_size: int = 8,
        hotwords: str | None = None,
        language_detection_threshold: float | None = 0.5,
        language_detection_segments: int = 1,
    ) -> tuple[Iterator[Segment], TranscriptionInfo]:
        """As WhisperModel's, but windows are cut at pauses and decoded independently."""
        arguments = dict(locals())
        arguments["condition_on_previous_text"] = False  # as faster-whisper does, whatever is asked
        arguments["vad_filter"] = vad_filter and not clip_timestamps
        clips = clip_timestamps or ()
        arguments["clip_timestamps"] = [clip[edge] for clip in clips for edge in ("start", "end")]
        segments, info = self.model._transcribe(arguments)
        if clips:
            info.duration_after_vad = float(sum(clip["end"] - clip["start"] for clip in clips))
        return segments, info


def _warn_of_fixed(arguments: Mapping[str, Any]) -> None:
    for name, value in _FIXED.items():
        if arguments.get(name) not in (value, None):
            warn_unused(name)


def _native_options(model: Model, arguments: Mapping[str, Any]) -> dict[str, Any]:
    _warn_of_fixed(arguments)
    renamed = {_RENAMED.get(name, name): value for name, value in arguments.items()}
    known = options_of(TranscribeOptions)
    options = {name: renamed[name] for name in renamed if name in known and name not in _FIXED}
    if options["beam_size"] in (1, None):  # that is a greedy search, which is quicker
        options["beam_size"] = options["patience"] = None
    if isinstance(options.get("batch_size"), int):
        options["batch_size"] = min(options["batch_size"], _LARGEST_BATCH)
    if isinstance(hotwords := options["hotwords"], str):
        try:
            known["hotwords"].parse(hotwords)
        except OptionError:  # faster-whisper takes any text, and keeps what fits in a prompt
            tokens = model.tokenizer.encode_phrase(hotwords)[: prompt_tokens(model)]
            options["hotwords"] = textwrap.wrap(model.tokenizer.decode(tokens), MAX_HOTWORD_LENGTH)
    return usable_options(model, PEER_DEFAULTS | options)
