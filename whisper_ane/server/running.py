"""Running the app under uvicorn, and stopping it without a traceback."""

import asyncio
import socket

import uvicorn
from starlette.types import Message, Receive, Scope, Send

from whisper_ane.model import Model
from whisper_ane.server.app import create_app
from whisper_ane.server.errors import ApiError
from whisper_ane.server.settings import Settings
from whisper_ane.server.uploads import server_sent_event

_GRACE_SECONDS = 3  # for requests that are nearly done
_LAST_RESORT_SECONDS = 15  # for a client that does not read its answer
_MAX_EVENT_BYTES = 24 << 20  # OpenAI takes 15 MiB of audio in one event, before base64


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
