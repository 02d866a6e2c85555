"""The /inference route of whisper.cpp's server."""

import html
import json
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.source import Source
from whisper_ane.common.control import CancelEvent
from whisper_ane.common.options import Choice, Number, Switch, Text
from whisper_ane.decoder.tokenizer import Tokenizer
from whisper_ane.kernels.operands import Floats
from whisper_ane.model import Model
from whisper_ane.output import render
from whisper_ane.output.formats import clock
from whisper_ane.server.fields import OPTION_FIELDS, Fields, is_typed
from whisper_ane.server.openai_api import SUBTITLE_FORMATS, language_name
from whisper_ane.server.uploads import AudioRequest, media_type_of
from whisper_ane.transcribe.results import Result, Segment, Word
from whisper_ane.transcribe.retiming import spread, whole_words

_FORMATS = Choice(("json", "text", *SUBTITLE_FORMATS, "verbose_json"))
_RENAMED = {
    "initial_prompt": "prompt",
    "logprob_threshold": "logprob_thold",
    "no_speech_threshold": "no_speech_thold",
}
_SMALLEST_TEMPERATURE_STEP = 0.05  # each step is a retry
_NEGLIGIBLE_PROBABILITY = 0.001
_LEVELS_PER_SECOND = 100
_LOUDER = 1.1  # than the other channel, to count as the one that speaks


class _Flag(Switch):
    """whisper.cpp takes any other word as false."""

    def convert(self, value: Any) -> bool:
        return value.strip().lower() in ("true", "1", "yes", "y")


class WhisperCppRequest(AudioRequest):
    field_names = _RENAMED | {
        "without_timestamps": "no_timestamps",
        "task": "translate=true",
        "diarize": "response_format=diarized_json at /v1/audio/transcriptions",
    }

    def __init__(self, fields: Fields, model: Model) -> None:
        self.file = fields.file
        self._format = fields.take("response_format", _FORMATS, "json")
        self.media_type = media_type_of(self._format)
        self._wants_probabilities = not fields.take("no_language_probabilities", _Flag())
        self._labels_channels = fields.take("diarize", _Flag())
        self._max_len = max(0, fields.take("max_len", Number(whole=True), 0))
        self._splits_on_word = fields.take("split_on_word", _Flag())
        detects_language = fields.take("detect_language", _Flag())
        self.options = {**_renamed_options(fields), **fields.take_options(_Flag())}
        if detects_language:
            self.options["language"] = "auto"
        if self._max_len or self._format in (*SUBTITLE_FORMATS, "verbose_json"):
            self.options["word_timestamps"] = True

    def answer(self, model: Model, cancel: CancelEvent) -> Iterator[str]:
        result = model.transcribe(self.file, cancel=cancel, **self.options)
        segments = result.segments
        if self._max_len:
            parts = (part for each in segments for part in self._cut(each, model.tokenizer))
            segments = [Segment.from_dict(part | {"id": at}) for at, part in enumerate(parts)]
        if self._labels_channels and not result.cancelled:
            _label_by_channel(segments, self.file, self.options.get("track"))
        text = "".join(f"{_label(segment)}{segment.text}\n" for segment in segments)
        if is_typed(self.options) and not (self._max_len or self._labels_channels):
            text = result.text  # a line break would be one that was dictated
        if self._format == "text":
            yield text
        elif self._format in SUBTITLE_FORMATS and (self._max_len or self._labels_channels):
            yield _srt(segments) if self._format == "srt" else _vtt(segments)
        elif self._format in SUBTITLE_FORMATS:
            yield render(result, self._format)
        elif self._format == "json":
            yield json.dumps({"text": text}, ensure_ascii=False)
        else:
            body = self._verbose(model, result.with_segments(segments))
            yield json.dumps({"text": text, **body}, ensure_ascii=False)

    def _cut(self, segment: Segment, tokenizer: Tokenizer) -> Iterator[dict[str, Any]]:
        """Parts of up to `max_len` characters, cut between words or else between tokens."""
        pieces = whole_words(segment)
        if not self._splits_on_word:
            pieces = [token for word in pieces for token in _timed_tokens(word, tokenizer)]
        parts: list[list[Word]] = []
        length = self._max_len
        for piece in pieces:
            length += len(piece.word)
            if length > self._max_len:
                parts.append([])
                length = len(piece.word)
            parts[-1].append(piece)
        for words in parts:
            text = "".join(word.word for word in words)
            times = {"start": words[0].start, "end": words[-1].end}
            yield segment | times | {"text": text, "tokens": tokenizer.encode(text), "words": words}

    def _verbose(self, model: Model, result: Result) -> dict[str, Any]:
        body = {
            "task": self.options.get("task", "transcribe"),
            "language": language_name(result.language),
            "duration": result.duration,
            "segments": result.segments,
        }
        if self._wants_probabilities and not result.cancelled:
            self.file.seek(0)
            language, probabilities = model.detect_language(self.file)
            body["detected_language"] = language_name(language)
            body["detected_language_probability"] = probabilities[language]
            body["language_probabilities"] = {
                code: value
                for code, value in probabilities.items()
                if value > _NEGLIGIBLE_PROBABILITY
            }
        return body


def _timed_tokens(word: Word, tokenizer: Tokenizer) -> list[Word]:
    groups = tokenizer.split_words(tokenizer.encode(word.word), False)  # whole characters
    return spread([tokenizer.decode(group) for group in groups], [word])


def _label_by_channel(segments: list[Segment], file: BinaryIO, track: int | None) -> None:
    """The speaker is the louder of two channels, "0" or "1", or else "?"."""
    file.seek(0)
    with Source(file, track=track) as source:
        channels = [_levels(source, min(side, source.channels - 1)) for side in (0, 1)]
    for segment in segments:
        first, last = (round(time * _LEVELS_PER_SECOND) for time in (segment.start, segment.end))
        left, right = (levels[first : last + 1].sum() for levels in channels)
        segment["speaker"] = (
            "0" if left > _LOUDER * right else "1" if right > _LOUDER * left else "?"
        )


def _levels(source: Source, channel: int) -> Floats:
    step, levels = SAMPLE_RATE // _LEVELS_PER_SECOND, []
    rest: Floats = np.zeros(0, np.float32)
    for block in source.blocks(channel):
        samples = np.concatenate([rest, np.abs(block)])
        whole, rest = np.split(samples, [len(samples) - len(samples) % step])
        levels.append(whole.reshape(-1, step).sum(1))
    return np.concatenate([*levels, [rest.sum()]])


def _label(segment: Segment) -> str:
    return f"(speaker {segment.speaker})" if segment.speaker else ""


def _srt(segments: list[Segment]) -> str:
    """One cue for each segment, which our own layout would cut and join."""
    return "".join(
        f"{number}\n{clock(each.start, ',')} --> {clock(each.end, ',')}\n"
        f"{_label(each)}{_one_line(each)}\n\n"
        for number, each in enumerate(segments, 1)
    )


def _vtt(segments: list[Segment]) -> str:
    return "WEBVTT\n\n" + "".join(
        f"{clock(each.start)} --> {clock(each.end)}\n"
        + (f"<v Speaker{each.speaker}>" if each.speaker else "")
        + f"{html.escape(_one_line(each), quote=False)}\n\n"
        for each in segments
    )


def _one_line(segment: Segment) -> str:
    return segment.text.replace("\n", " ")


def _renamed_options(fields: Fields) -> dict[str, Any]:
    """The options that whisper.cpp names or measures in its own way."""
    options: dict[str, Any] = {"temperature": _temperatures(fields)}
    for name, field in _RENAMED.items():
        if (value := fields.take(field, OPTION_FIELDS[name])) is not None:
            options[name] = value
    fields.take("model", Text())
    if fields.take("translate", _Flag()):
        options["task"] = "translate"
    if fields.take("no_timestamps", _Flag()):
        options["without_timestamps"] = True
    if (no_context := fields.take("no_context", _Flag())) is not None:
        options["condition_on_previous_text"] = not no_context
    for name in ("beam_size", "best_of"):
        if (count := fields.take(name, Number(whole=True), -1)) > 0:  # -1 is its default
            options[name] = count
    start = fields.take("offset_t", Number(0), 0) / 1000
    duration = fields.take("duration", Number(0), 0) / 1000
    options["clip_timestamps"] = [start, start + duration] if duration else [start]
    return options


def _temperatures(fields: Fields) -> list[float]:
    first = fields.take("temperature", Number(0, 1), 0.0)
    step = fields.take("temperature_inc", Number(0, 1), 0.2)
    if not step:
        return [first]
    return np.arange(first, 1 + 1e-6, max(step, _SMALLEST_TEMPERATURE_STEP)).round(6).tolist()
