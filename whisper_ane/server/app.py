"""The routes."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.source import Source
from whisper_ane.common.errors import AudioError, OptionError, WhisperAneError
from whisper_ane.model import Model
from whisper_ane.server.access import AccessControl
from whisper_ane.server.protocol import OPENAI_MODELS, Order, Refusal, event, read_order, respond
from whisper_ane.server.settings import Settings
from whisper_ane.transcribe.results import Result, Segment


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, HTTPException):
        return Refusal(error.status_code, f"{error.detail}")
    if isinstance(error, AudioError):
        return Refusal(400, str(error), "file", "invalid_audio")
    return Refusal(400 if isinstance(error, OptionError | ClientDisconnect) else 500, str(error))


class _Work(Response):
    """A response that does the transcription, and stops it if the client leaves."""

    def __init__(
        self, model: Model, settings: Settings, pool: ThreadPoolExecutor, task: str
    ) -> None:
        super().__init__()
        self._model, self._settings, self._pool, self._task = model, settings, pool, task
        self._cancel = threading.Event()
        self._news: asyncio.Queue[Segment | None] = asyncio.Queue()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with AsyncExitStack() as stack:
            form = await stack.enter_async_context(
                Request(scope, receive).form(max_files=1, max_fields=32)
            )
            order = read_order(form, self._task, self._model.name)
            await stack.enter_async_context(self._watching(receive))
            await asyncio.to_thread(self._check_length, order)
            loop = asyncio.get_running_loop()
            job = self._pool.submit(
                self._transcribe,
                order,
                lambda s: loop.call_soon_threadsafe(self._news.put_nowait, s),
            )
            running = asyncio.wrap_future(job)
            running.add_done_callback(lambda _: self._news.put_nowait(None))
            try:
                first = await self._news.get()  # so that an early error still gets its status
                if order.stream and first is not None:
                    events = self._events(first, running)
                    await StreamingResponse(events, media_type="text/event-stream").stream_response(
                        send
                    )
                elif not self._cancel.is_set():
                    await self._respond(order, await running)(scope, receive, send)
            finally:
                self._cancel.set()
                job.cancel()
                await asyncio.gather(running, return_exceptions=True)  # it reads the upload

    @asynccontextmanager
    async def _watching(self, receive: Receive) -> AsyncIterator[None]:
        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            self._cancel.set()
            self._news.put_nowait(None)

        watcher = asyncio.create_task(watch())
        try:
            yield
        finally:
            watcher.cancel()

    def _check_length(self, order: Order) -> None:
        """By decoding, which is quick: a header can lie either way."""
        limit, samples = self._settings.max_audio_seconds, 0
        with Source(order.file) as source:
            for block in source.blocks():
                samples += len(block)
                if samples > limit * SAMPLE_RATE:
                    message = (
                        f"The audio is over {limit:g} s. Split it, or raise --max-audio-seconds."
                    )
                    raise Refusal(413, message, "file", "audio_too_long")
                if self._cancel.is_set():
                    break
        order.file.seek(0)

    def _transcribe(self, order: Order, announce: Callable[[Segment], object]) -> Result:
        transcription = self._model.segments(order.file, cancel=self._cancel, **order.options)
        for segment in transcription:
            announce(segment)
        return transcription.result()

    def _respond(self, order: Order, result: Result) -> Response:
        if order.stream:
            return Response(
                event(type="transcript.text.done", text=""), media_type="text/event-stream"
            )
        return respond(order, result)

    async def _events(self, first: Segment, running: asyncio.Future[Result]) -> AsyncIterator[str]:
        yield event(type="transcript.text.delta", delta=first.text.lstrip())
        while (segment := await self._news.get()) is not None:
            yield event(type="transcript.text.delta", delta=segment.text)
        try:
            yield event(type="transcript.text.done", text=(await running).text.lstrip())
        except WhisperAneError as error:
            yield event(**_as_refusal(error).body)


def create_app(model: Model, settings: Settings) -> FastAPI:
    app = FastAPI(title="whisper-ane", openapi_url=None)
    pool = ThreadPoolExecutor(settings.workers, "whisper-ane request")
    cards = {
        name: {"id": name, "object": "model", "created": 0, "owned_by": "whisper-ane"}
        for name in (model.name, OPENAI_MODELS[0])
    }

    @app.post("/v1/audio/transcriptions")
    async def transcriptions() -> Response:
        return _Work(model, settings, pool, "transcribe")

    @app.post("/v1/audio/translations")
    async def translations() -> Response:
        return _Work(model, settings, pool, "translate")

    @app.get("/v1/models")
    async def models() -> dict[str, Any]:
        return {"object": "list", "data": list(cards.values())}

    @app.get("/v1/models/{name}")
    async def one_model(name: str) -> dict[str, Any]:
        if name not in cards:
            raise Refusal(404, f"This server has no model {name}.", "model", "model_not_found")
        return cards[name]

    async def refuse(request: Request, error: Exception) -> Response:
        return _as_refusal(error).response()

    for kind in (Refusal, HTTPException, WhisperAneError, ClientDisconnect, OSError):
        app.add_exception_handler(kind, refuse)
    app.add_middleware(AccessControl, settings=settings)
    if origins := settings.allow_origin:
        app.add_middleware(
            CORSMiddleware, allow_origins=origins, allow_methods=["*"], allow_headers=["*"]
        )
    return app
