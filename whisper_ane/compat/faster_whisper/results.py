"""faster-whisper's result types, with its fields in its order."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from whisper_ane.compat.faster_whisper.vad import VadOptions
from whisper_ane.transcribe import results


@dataclass
class Word:
    start: float
    end: float
    word: str
    probability: float

    def _asdict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass
class Segment:
    id: int
    seek: int
    start: float
    end: float
    text: str
    tokens: list[int]
    avg_logprob: float
    compression_ratio: float
    no_speech_prob: float
    words: list[Word] | None
    temperature: float | None

    def _asdict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass
class TranscriptionOptions:
    beam_size: int
    best_of: int
    patience: float
    length_penalty: float
    repetition_penalty: float
    no_repeat_ngram_size: int
    log_prob_threshold: float | None
    no_speech_threshold: float | None
    compression_ratio_threshold: float | None
    condition_on_previous_text: bool
    prompt_reset_on_temperature: float
    temperatures: list[float]
    initial_prompt: str | Iterable[int] | None
    prefix: str | None
    suppress_blank: bool
    suppress_tokens: list[int] | None
    without_timestamps: bool
    max_initial_timestamp: float
    word_timestamps: bool
    prepend_punctuations: str
    append_punctuations: str
    multilingual: bool
    max_new_tokens: int | None
    clip_timestamps: str | list[float]
    hallucination_silence_threshold: float | None
    hotwords: str | None


@dataclass
class TranscriptionInfo:
    language: str
    language_probability: float
    duration: float
    duration_after_vad: float
    all_language_probs: list[tuple[str, float]] | None
    transcription_options: TranscriptionOptions
    vad_options: VadOptions | None


def to_segment(segment: results.Segment, number: int, has_words: bool) -> Segment:
    words = [Word(word.start, word.end, word.word, word.probability) for word in segment.words]
    return Segment(
        id=number,
        seek=segment.seek,
        start=segment.start,
        end=segment.end,
        text=segment.text,
        tokens=segment.tokens,
        avg_logprob=segment.avg_logprob,
        compression_ratio=segment.compression_ratio,
        no_speech_prob=segment.no_speech_prob,
        words=words if has_words else None,
        temperature=segment.temperature,
    )


def transcription_options(
    arguments: Mapping[str, Any], temperatures: list[float]
) -> TranscriptionOptions:
    values = {**arguments, "temperatures": temperatures}
    return TranscriptionOptions(*(values[field.name] for field in fields(TranscriptionOptions)))


def vad_options(arguments: Mapping[str, Any]) -> VadOptions | None:
    given = arguments["vad_parameters"]
    if isinstance(given, Mapping):
        return VadOptions(**given)
    if given is None and arguments["vad_filter"]:
        return VadOptions()
    return given
