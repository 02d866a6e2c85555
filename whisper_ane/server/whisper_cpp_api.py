"""The /inference route of whisper.cpp's server."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from whisper_ane.common.control import CancelEvent
from whisper_ane.common.options import Choice, Number, Switch, Text
from whisper_ane.model import Model
from whisper_ane.output import render
from whisper_ane.server.fields import OPTION_FIELDS, Fields
from whisper_ane.server.openai_api import SUBTITLE_FORMATS, language_name
from whisper_ane.server.uploads import AudioRequest, media_type_of
from whisper_ane.transcribe.results import Result

_FORMATS = Choice(("json", "text", *SUBTITLE_FORMATS, "verbose_json"))
_RENAMED = {
    "prompt": "initial_prompt",
    "no_timestamps": "without_timestamps",
    "logprob_thold": "logprob_threshold",
    "no_speech_thold": "no_speech_threshold",
}
_SMALLEST_TEMPERATURE_STEP = 0.05  # each step is a retry
_NEGLIGIBLE_PROBABILITY = 0.001


class WhisperCppRequest(AudioRequest):
    def __init__(self, fields: Fields) -> None:
        self.file = fields.file
        self._format = fields.take("response_format", _FORMATS, "json")
        self.media_type = media_type_of(self._format)
        self._wants_probabilities = not fields.take("no_language_probabilities", Switch())
        detects_language = fields.take("detect_language", Switch())
        self.options = {**_renamed_options(fields), **fields.take_options()}
        if detects_language:
            self.options["language"] = "auto"
        if self._format in (*SUBTITLE_FORMATS, "verbose_json"):
            self.options["word_timestamps"] = True

    def answer(self, model: Model, cancel: CancelEvent) -> Iterator[str]:
        result = model.transcribe(self.file, cancel=cancel, **self.options)
        text = "".join(f"{segment.text}\n" for segment in result.segments)
        if self._format == "text":
            yield text
        elif self._format in SUBTITLE_FORMATS:
            yield render(result, self._format)
        elif self._format == "json":
            yield json.dumps({"text": text}, ensure_ascii=False)
        else:
            yield json.dumps({"text": text, **self._verbose(model, result)}, ensure_ascii=False)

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


def _renamed_options(fields: Fields) -> dict[str, Any]:
    """The options that whisper.cpp names or measures in its own way."""
    options: dict[str, Any] = {"temperature": _temperatures(fields)}
    for field, name in _RENAMED.items():
        if (value := fields.take(field, OPTION_FIELDS[name])) is not None:
            options[name] = value
    fields.take("model", Text())
    if fields.take("translate", Switch()):
        options["task"] = "translate"
    if (no_context := fields.take("no_context", Switch())) is not None:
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
