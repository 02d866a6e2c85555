"""OpenAI's /v1/audio/transcriptions and /v1/audio/translations."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from string import ascii_uppercase
from typing import Any

from whisper_ane.bundle.languages import LANGUAGES, language_code
from whisper_ane.common.control import CancelEvent
from whisper_ane.common.errors import OptionError
from whisper_ane.common.options import Choice, Number, Switch, Text
from whisper_ane.model import Model
from whisper_ane.output import render
from whisper_ane.server.errors import ApiError, warn_of_unused_field, warn_once
from whisper_ane.server.fields import Fields, is_typed
from whisper_ane.server.uploads import EVENT_STREAM, AudioRequest, media_type_of, server_sent_event
from whisper_ane.transcribe.results import Result, Segment

SUBTITLE_FORMATS = ("srt", "vtt")

_FORMATS = Choice(("json", "text", *SUBTITLE_FORMATS, "verbose_json", "diarized_json"))
_GRANULARITIES = Choice(("word", "segment"))
FIELD_NAMES = {"initial_prompt": "prompt", "hotwords": "keywords"}


def language_name(code: str | None) -> str:
    return LANGUAGES.get(code or "", "unknown")


def language_list(codes: Sequence[str | None]) -> list[dict[str, str]]:
    return [{"code": code} for code in dict.fromkeys(codes) if code]


def known_languages(model: Model, given: Iterable[object]) -> list[str]:
    """Apps send every language of the user's keyboard. Those that the model lacks are left out."""
    known = []
    for language in (part for each in given for part in str(each).split(",")):
        with suppress(OptionError):
            if (code := language_code(language)) in model.languages:
                known.append(code)
                continue
        warn_once(f"A client listed the language {language[:100]!r}, which the model lacks.")
    return known


class OpenAIRequest(AudioRequest):
    def __init__(self, fields: Fields, model: Model, task: str) -> None:
        self.file = fields.file
        self._format = fields.take("response_format", _FORMATS, "json")
        # Any model's name means the served one, but OpenAI's whisper-1 never streams.
        can_stream = fields.take("model", Text()) != "whisper-1"
        self._is_streamed = fields.take("stream", Switch(), False) and can_stream
        self.media_type = EVENT_STREAM if self._is_streamed else media_type_of(self._format)
        self._granularities = fields.take_all("timestamp_granularities", _GRANULARITIES)
        if "word" in self._granularities and self._format != "verbose_json":
            message = "Word times need the response_format verbose_json."
            raise ApiError(400, message, "timestamp_granularities")
        included = fields.take_all("include", Text())
        self._wants_logprobs = "logprobs" in included
        for extra in set(included) - {"logprobs"}:
            warn_of_unused_field(f"include[]={extra}")
        self.options = self._read_options(fields, model, task)
        self._letters: dict[str, str] = {}

    def _read_options(self, fields: Fields, model: Model, task: str) -> dict[str, Any]:
        # Audio is always cut at pauses.
        for name in ("chunking_strategy", "chunking_strategy[type]"):
            fields.take(name, Text())
        temperature = fields.take("temperature", Number(0, 1))
        prompt = fields.take("prompt", Text())
        keywords = fields.take_all("keywords", Text())
        languages = known_languages(model, fields.take_all("languages", Text()))

        options = {"task": task, **fields.take_options()}
        # An option that was sent under our own name keeps that name in an error.
        self.field_names = {name: own for name, own in FIELD_NAMES.items() if name not in options}
        if temperature:  # 0 means the usual retries at rising temperatures
            options["temperature"] = temperature
        if prompt:
            options["initial_prompt"] = prompt
        if keywords:
            options["hotwords"] = [*keywords, *options.get("hotwords", ())]
        if languages:
            options["language"] = [*languages, *options.get("language", ())]
        if "word" in self._granularities or self._format in SUBTITLE_FORMATS:
            options["word_timestamps"] = True
        if self._format == "diarized_json":
            options["diarize"] = True
        return options

    def answer(self, model: Model, cancel: CancelEvent) -> Iterator[str]:
        transcription = model.segments(self.file, cancel=cancel, **self.options)
        for segment in transcription:
            if self._is_streamed:
                yield from self._segment_events(model, segment)
        result = transcription.result()
        if self._is_streamed:
            yield self._done_event(model, result)
        elif self._format == "text":
            yield result.text if is_typed(self.options) else result.text.strip() + "\n"
        elif self._format in SUBTITLE_FORMATS:
            yield render(result, self._format)
        else:
            usage = {"type": "duration", "seconds": math.ceil(result.duration)}
            yield json.dumps({**self._body(model, result), "usage": usage}, ensure_ascii=False)

    def _segment_events(self, model: Model, segment: Segment) -> Iterator[str]:
        keeps_space = segment.id or is_typed(self.options)
        delta: dict[str, Any] = {"delta": segment.text if keeps_space else segment.text.lstrip()}
        if self._wants_logprobs:
            delta["logprobs"] = _logprobs(model, [segment])
        if self._format == "diarized_json":
            diarized = self._diarized(segment)
            yield server_sent_event(
                type="transcript.text.delta", segment_id=diarized["id"], **delta
            )
            yield server_sent_event(**diarized)
        else:
            yield server_sent_event(type="transcript.text.delta", **delta)

    def _done_event(self, model: Model, result: Result) -> str:
        """The last event also holds what the format adds to the text."""
        body = self._body(model, result)
        if self._format in SUBTITLE_FORMATS:
            body[self._format] = render(result, self._format)
        return server_sent_event(type="transcript.text.done", **body)

    def _body(self, model: Model, result: Result) -> dict[str, Any]:
        spoken = [segment.language or result.language for segment in result.segments]
        text = result.text if is_typed(self.options) else result.text.strip()
        body: dict[str, Any] = {"text": text, "languages": language_list(spoken)}
        if self.options.keys() & {"pattern", "choices"}:
            body |= {"confidence": result.confidence, "skipped": result.skipped}
        if self._wants_logprobs:
            body["logprobs"] = _logprobs(model, result.segments)
        if self._format in ("verbose_json", "diarized_json"):
            body["task"] = self.options["task"]
            body["duration"] = result.duration
        if self._format == "verbose_json":
            body |= self._verbose(result)
        if self._format == "diarized_json":
            body["segments"] = [self._diarized(segment) for segment in result.segments]
        return body

    def _verbose(self, result: Result) -> dict[str, Any]:
        language = "en" if self.options["task"] == "translate" else result.language
        body: dict[str, Any] = {"language": language_name(language), "skipped": result.skipped}
        if "segment" in self._granularities or not self._granularities:
            body["segments"] = [
                {key: value for key, value in segment.items() if key != "words"}
                for segment in result.segments
            ]
        if self.options.get("word_timestamps"):
            body["words"] = [
                {"word": word.word.strip(), "start": word.start, "end": word.end}
                for segment in result.segments
                for word in segment.words
            ]
        return body

    def _diarized(self, segment: Segment) -> dict[str, Any]:
        # OpenAI's speakers are A, B and so on, in the order in which they first speak.
        speaker = self._letters.setdefault(segment.speaker or "", _letters(len(self._letters)))
        return {
            "type": "transcript.text.segment",
            "id": f"seg_{segment.id}",
            "start": segment.start,
            "end": segment.end,
            "speaker": speaker,
            "text": segment.text.strip(),
        }


def _letters(index: int) -> str:
    """A to Z, then AA to ZZ."""
    rounds, position = divmod(index, len(ascii_uppercase))
    return ascii_uppercase[position] * (rounds + 1)


def _logprobs(model: Model, segments: Sequence[Segment]) -> list[dict[str, Any]]:
    entries = []
    for segment in segments:  # one whose text was rewritten has neither
        for token, logprob in zip(segment.tokens, segment.token_logprobs, strict=False):
            if piece := model.tokenizer.piece(token):  # a timestamp has no text
                text = piece.decode(errors="replace")
                entries.append({"token": text, "bytes": list(piece), "logprob": logprob})
    return entries
