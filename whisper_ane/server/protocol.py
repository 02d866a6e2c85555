"""The shapes of OpenAI's requests, responses and errors."""

import json
import math
from dataclasses import dataclass
from typing import Any, BinaryIO

from starlette.datastructures import FormData, UploadFile
from starlette.responses import JSONResponse, PlainTextResponse, Response

from whisper_ane.bundle.languages import LANGUAGES
from whisper_ane.output import render
from whisper_ane.transcribe.results import Result

# Apps hard-code these, so they all mean the model that is being served.
OPENAI_MODELS = ("whisper-1", "gpt-4o-transcribe", "gpt-4o-mini-transcribe")
_FORMATS = ("json", "text", "srt", "vtt", "verbose_json")
_GRANULARITIES = "timestamp_granularities"
_FIELDS = {"file", "model", "language", "prompt", "response_format", "temperature", "stream"}
_FIELDS |= {_GRANULARITIES, "chunking_strategy"}
_ERROR_TYPES = {429: "rate_limit_error", 500: "server_error"}


class Refusal(Exception):
    def __init__(
        self, status: int, message: str, param: str | None = None, code: str | None = None
    ) -> None:
        self.status = status
        kind = _ERROR_TYPES.get(status, "invalid_request_error")
        self.body = {"error": {"message": message, "type": kind, "param": param, "code": code}}

    def response(self) -> Response:
        return JSONResponse(
            self.body, self.status, {"Retry-After": "1"} if self.status == 429 else None
        )


@dataclass(frozen=True)
class Order:
    file: BinaryIO
    format: str
    granularities: set[str]
    stream: bool
    options: dict[str, Any]


def read_order(form: FormData, task: str, served: str) -> Order:
    def choice(name: str, *allowed: str) -> str:
        if (value := str(form.get(name) or allowed[0]).lower()) not in allowed:
            raise Refusal(400, f"{name} must be one of: {', '.join(allowed)}.", name)
        return value

    for name in form:
        if name.removesuffix("[]") not in _FIELDS:
            raise Refusal(400, f"This server does not support {name}. Leave it out.", name)
    if not isinstance(upload := form.get("file"), UploadFile):
        raise Refusal(400, "Send the audio as the multipart field `file`.", "file")
    if (model := form.get("model") or served) not in (served, *OPENAI_MODELS):
        message = f"This server has no model {model}. Use {served} or whisper-1."
        raise Refusal(404, message, "model", "model_not_found")
    choice("chunking_strategy", "auto")
    format, stream = (
        choice("response_format", *_FORMATS),
        choice("stream", "false", "true") == "true",
    )
    if stream and format not in ("json", "text"):
        raise Refusal(
            400, "A stream carries text only. Use response_format json or text.", "stream"
        )
    granularities = {
        str(g) for key in (_GRANULARITIES, f"{_GRANULARITIES}[]") for g in form.getlist(key)
    }
    if granularities - {"word", "segment"} or (
        "word" in granularities and format != "verbose_json"
    ):
        message = f"{_GRANULARITIES} takes word and segment, with response_format verbose_json."
        raise Refusal(400, message, _GRANULARITIES)
    options: dict[str, Any] = {
        "task": task,
        "language": form.get("language") or None,
        "initial_prompt": str(form.get("prompt") or ""),
        "word_timestamps": "word" in granularities or format in ("srt", "vtt"),
    }
    try:
        temperature = float(str(form.get("temperature") or 0))
    except ValueError:
        temperature = -1
    if not 0 <= temperature <= 1:
        raise Refusal(400, "temperature must be a number from 0 to 1.", "temperature")
    if temperature:  # 0 means the usual ladder of retries
        options["temperature"] = temperature
    return Order(upload.file, format, granularities or {"segment"}, stream, options)


def respond(order: Order, result: Result) -> Response:
    text = result.text.strip()
    if order.format == "text":
        return PlainTextResponse(text + "\n")
    if order.format in ("srt", "vtt"):
        return PlainTextResponse(render(result, order.format))
    body: dict[str, Any] = {
        "text": text,
        "usage": {"type": "duration", "seconds": math.ceil(result.duration)},
    }
    if order.format == "verbose_json":
        task = order.options["task"]
        language = (
            "english" if task == "translate" else LANGUAGES.get(result.language or "", "unknown")
        )
        body |= {"task": task, "language": language, "duration": result.duration}
        if "segment" in order.granularities:
            body["segments"] = [
                {k: v for k, v in s.items() if k != "words"} for s in result.segments
            ]
        if "word" in order.granularities:
            words = (word for segment in result.segments for word in segment.words)
            body["words"] = [
                {"word": w.word.strip(), "start": w.start, "end": w.end} for w in words
            ]
    return JSONResponse(body)


def event(**fields: Any) -> str:
    return f"data: {json.dumps(fields)}\n\n"
