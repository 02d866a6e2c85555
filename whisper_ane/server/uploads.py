"""Transcribing an uploaded file, whichever API it came through."""

import asyncio
import json
import threading
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from concurrent.futures import Executor
from typing import Any, BinaryIO

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.source import Source
from whisper_ane.common.control import CancelEvent, Control
from whisper_ane.decoder.options import MAX_HOTWORDS
from whisper_ane.model import Model
from whisper_ane.server.errors import EXPECTED_ERRORS, ApiError, as_api_error, naming_fields
from whisper_ane.server.fields import Fields
from whisper_ane.server.settings import Settings

EVENT_STREAM = "text/event-stream"

_MAX_FIELDS = MAX_HOTWORDS + 100  # each keyword is a field
_MAX_FIELD_BYTES = 8 << 20  # OpenAI's clients send samples of voices as text


class AudioRequest(ABC):
    """What a client asked for, and how its API words the answer."""

    file: BinaryIO
    options: dict[str, Any]
    media_type: str
    field_names: Mapping[str, str]  # of the options that this API has its own names for

    @abstractmethod
    def answer(self, model: Model, cancel: CancelEvent) -> Iterator[str]:
        """Transcribes, and yields the whole body, or an event stream's events one by one."""


def media_type_of(response_format: str) -> str:
    return "application/json" if response_format.endswith("json") else "text/plain"


def server_sent_event(**fields: Any) -> str:
    return f"data: {json.dumps(fields)}\n\n"


class TranscriptionResponse(Response):
    """Reads the upload and transcribes it in the pool. A client that leaves cancels its work."""

    def __init__(
        self,
        model: Model,
        settings: Settings,
        pool: Executor,
        read_request: Callable[[Fields, Model], AudioRequest],
    ) -> None:
        super().__init__()
        self._model, self._settings, self._pool = model, settings, pool
        self._read_request = read_request
        self._cancel = threading.Event()
        self._pieces: asyncio.Queue[str | None] = asyncio.Queue()  # None ends them

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with Request(scope, receive).form(
            max_files=1, max_fields=_MAX_FIELDS, max_part_size=_MAX_FIELD_BYTES
        ) as form:
            request = self._read_request(Fields(form), self._model)
            job = self._pool.submit(self._transcribe, request, asyncio.get_running_loop())
            work = asyncio.wrap_future(job)
            work.add_done_callback(lambda _: self._pieces.put_nowait(None))
            watcher = asyncio.create_task(self._watch_for_disconnect(receive))
            try:
                # Nothing is sent before the first piece, so an early error gets its own status.
                first = await self._pieces.get()
                if self._cancel.is_set():
                    return
                if first is None:
                    await work
                elif request.media_type == EVENT_STREAM:
                    events = self._events(first, work)
                    await StreamingResponse(events, media_type=EVENT_STREAM).stream_response(send)
                else:
                    await Response(first, media_type=request.media_type)(scope, receive, send)
            finally:
                watcher.cancel()
                self._cancel.set()
                job.cancel()
                await asyncio.gather(work, return_exceptions=True)  # it is reading the upload

    async def _watch_for_disconnect(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._cancel.set()
        self._pieces.put_nowait(None)

    async def _events(self, first: str, work: asyncio.Future[None]) -> AsyncIterator[str]:
        yield first
        while (piece := await self._pieces.get()) is not None:
            yield piece
        try:
            await asyncio.shield(work)
        except EXPECTED_ERRORS as error:
            yield server_sent_event(error=as_api_error(error).details)

    def _transcribe(self, request: AudioRequest, loop: asyncio.AbstractEventLoop) -> None:
        with naming_fields(request.field_names):
            self._check_duration(request)
            for piece in request.answer(self._model, self._cancel):
                loop.call_soon_threadsafe(self._pieces.put_nowait, piece)

    def _check_duration(self, request: AudioRequest) -> None:
        """Decodes the audio, which is quick, because a header's duration can be wrong."""
        limit, samples = self._settings.max_audio_seconds, 0
        control = Control(cancel=self._cancel)
        with Source(request.file, track=request.options.get("track")) as source:
            for block in source.blocks():
                control.check()
                samples += len(block)
                if samples > limit * SAMPLE_RATE:
                    text = f"The audio is over {limit:g} s. Split it, or raise --max-audio-seconds."
                    raise ApiError(413, text, "file", "audio_too_long")
        request.file.seek(0)
