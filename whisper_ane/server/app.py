"""The routes, the checks in front of them, and running them under uvicorn."""

import asyncio
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.types import Message, Receive, Scope, Send
from starlette.websockets import WebSocket

from whisper_ane.model import Model
from whisper_ane.server.access import AccessControl, Limits, check_key, check_origin_and_host
from whisper_ane.server.errors import EXPECTED_ERRORS, ApiError, as_api_error
from whisper_ane.server.fields import Fields
from whisper_ane.server.openai_api import OpenAIRequest
from whisper_ane.server.realtime import RealtimeSession
from whisper_ane.server.settings import Settings
from whisper_ane.server.uploads import AudioRequest, TranscriptionResponse, server_sent_event
from whisper_ane.server.whisper_cpp_api import WhisperCppRequest

_GRACE_SECONDS = 3  # for requests that are nearly done
_LAST_RESORT_SECONDS = 15  # for a client that does not read its answer
_MAX_EVENT_BYTES = 24 << 20  # OpenAI takes 15 MiB of audio in one event, before base64


def create_app(model: Model, settings: Settings) -> Starlette:
    pool = ThreadPoolExecutor(settings.workers, "whisper-ane request")

    def upload(path: str, read_request: Callable[[Fields, Model], AudioRequest]) -> Route:
        async def respond(_: Request) -> Response:
            return TranscriptionResponse(model, settings, pool, read_request)

        return Route(path, respond, methods=["POST"])

    async def realtime(socket: WebSocket) -> None:
        await RealtimeSession(socket, model, settings).run()

    async def health(_: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def models(request: Request) -> Response:
        if name := request.path_params.get("name"):
            return JSONResponse(_model_card(name))
        cards = [_model_card(model.name), _model_card("whisper-1")]
        return JSONResponse({"object": "list", "data": cards})

    routes = [
        upload("/v1/audio/transcriptions", partial(OpenAIRequest, task="transcribe")),
        upload("/v1/audio/translations", partial(OpenAIRequest, task="translate")),
        upload("/inference", WhisperCppRequest),
        WebSocketRoute("/v1/realtime", realtime),
        Route("/health", health),
        Route("/v1/models", models),
        Route("/v1/models/{name:path}", models),
    ]
    return Starlette(
        routes=routes,
        middleware=_middleware(settings),
        exception_handlers=dict.fromkeys(EXPECTED_ERRORS, _error_response),
    )


def _middleware(settings: Settings) -> list[Middleware]:
    """Outermost first. A browser's preflight carries no key, so CORS answers before that check."""
    return [
        Middleware(AccessControl, settings, check_origin_and_host),
        Middleware(CORSMiddleware, settings.origins, allow_methods=["*"], allow_headers=["*"]),
        Middleware(AccessControl, settings, check_key),
        Middleware(Limits, settings),
    ]


def _model_card(name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": 0, "owned_by": "whisper-ane"}


async def _error_response(request: Request, error: Exception) -> Response:
    return as_api_error(error).response()


class Server(uvicorn.Server):
    def __init__(self, model: Model, settings: Settings) -> None:
        self._app = create_app(model, settings)
        self._requests: set[asyncio.Task[object]] = set()
        config = uvicorn.Config(
            self._serve_request,
            interface="asgi3",
            lifespan="off",
            log_level="warning",
            ws="websockets-sansio",
            ws_max_size=_MAX_EVENT_BYTES,
            timeout_graceful_shutdown=_LAST_RESORT_SECONDS,
        )
        super().__init__(config)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().call_later(_GRACE_SECONDS, self._cancel_requests)
        await super().shutdown(sockets)

    def _cancel_requests(self) -> None:
        for task in self._requests:
            task.cancel()

    async def _serve_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Tells the client of a cancelled request why. uvicorn would print a traceback."""
        last_sent: Message = {}

        async def send_and_remember(message: Message) -> None:
            nonlocal last_sent
            await send(message)
            last_sent = message

        task = asyncio.current_task()
        assert task is not None
        self._requests.add(task)
        try:
            await self._app(scope, receive, send_and_remember)
        except asyncio.CancelledError:
            error = ApiError(503, "The server is shutting down.", code="shutting_down")
            if not last_sent:
                await error.response()(scope, receive, send)
            elif last_sent.get("more_body"):
                event = server_sent_event(error=error.details)
                await send({"type": "http.response.body", "body": event.encode()})
        finally:
            self._requests.remove(task)
