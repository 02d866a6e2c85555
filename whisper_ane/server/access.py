"""Who may call the server, and with how much. Requests and WebSockets pass the same checks."""

import asyncio
import hmac
from collections import Counter
from collections.abc import Callable
from urllib.parse import quote

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from whisper_ane.common.loopback import host_name, is_foreign_host, is_foreign_origin
from whisper_ane.server.errors import ApiError, warn_once
from whisper_ane.server.settings import Settings

# A browser cannot set a WebSocket's headers, so OpenAI's clients offer the key as a subprotocol.
_KEY_SUBPROTOCOL = "openai-insecure-api-key."
# An upload must bring this much in each `upload_timeout`, or a trickle could hold a place forever.
_PROGRESS_BYTES = 4096


class AccessControl:
    """Middleware that runs a check before a request's body is read."""

    def __init__(
        self, app: ASGIApp, settings: Settings, check: Callable[[Settings, Scope], None]
    ) -> None:
        self._app, self._settings, self._check = app, settings, check

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            try:
                self._check(self._settings, scope)
            except ApiError as error:
                return await error.response()(scope, receive, send)
        await self._app(scope, receive, send)


def check_origin_and_host(settings: Settings, scope: Scope) -> None:
    headers = Headers(scope=scope)
    origin, host = headers.get("origin"), headers.get("host", "")
    if origin is not None and is_foreign_origin(origin, host):
        _require_listed("origin", origin, settings.origins)
    if not settings.api_key and is_foreign_host(host):
        _require_listed("host", host_name(host), settings.hosts)


def _require_listed(kind: str, value: str, allowed: list[str]) -> None:
    if "*" in allowed or value.lower() in allowed:
        return
    shown = quote(value[:200], safe=":/")  # it goes to a terminal, and from there into a shell
    message = (
        f"A request with the {kind} '{shown}' was refused. If you trust it, start the server with "
        f"`--allow-{kind} {shown}`."
    )
    warn_once(message)  # a browser hides the answer from the page, and so from its user
    raise ApiError(403, message, code=f"{kind}_not_allowed")


def check_key(settings: Settings, scope: Scope) -> None:
    if not settings.api_key:
        return
    if not hmac.compare_digest(_offered_key(scope).encode("latin-1"), settings.api_key.encode()):
        message = "Send this server's API key as `Authorization: Bearer KEY`."
        raise ApiError(401, message, code="invalid_api_key")


def _offered_key(scope: Scope) -> str:
    scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return token
    for name in scope.get("subprotocols", ()):
        if name.startswith(_KEY_SUBPROTOCOL):
            return name.removeprefix(_KEY_SUBPROTOCOL)
    return ""


class Limits:
    """Middleware that turns work away when the server is full."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings
        self._admitted: Counter[str] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        kind = scope["type"]
        if kind != "websocket" and scope.get("method") != "POST":
            return await self._app(scope, receive, send)
        try:
            if kind == "http":
                receive = _Upload(scope, receive, self._settings).receive
            self._check_room(kind)
        except ApiError as error:
            return await error.response()(scope, receive, send)
        self._admitted[kind] += 1
        try:
            await self._app(scope, receive, send)
        finally:
            self._admitted[kind] -= 1

    def _check_room(self, kind: str) -> None:
        settings, count = self._settings, self._admitted[kind]
        if kind == "http" and count >= settings.workers + settings.max_queue:
            message = f"{count} requests are in progress or waiting. Try again shortly."
            raise ApiError(429, message, code="queue_full")
        if kind == "websocket" and count >= settings.max_sessions:
            message = f"{count} live sessions are open. Close one, or raise --max-sessions."
            raise ApiError(429, message, code="too_many_sessions")


class _Upload:
    """Watches a request's body as it arrives."""

    def __init__(self, scope: Scope, receive: Receive, settings: Settings) -> None:
        self._receive, self._settings = receive, settings
        self._size = 0
        self._is_complete = False
        self._extend_deadline()
        stated = Headers(scope=scope).get("content-length", "")
        if stated.isdecimal():
            self._check_size(int(stated))

    async def receive(self) -> Message:
        if self._is_complete:
            return await self._receive()
        try:
            async with asyncio.timeout_at(self._deadline):
                message = await self._receive()
        except TimeoutError:
            seconds = self._settings.upload_timeout
            text = f"The upload stalled for {seconds:g} s. Try again, or raise --upload-timeout."
            raise ApiError(408, text, "file", "upload_timeout") from None
        self._is_complete = not message.get("more_body")
        self._size += len(message.get("body", b""))
        self._check_size(self._size)  # a chunked upload states no length
        if self._size >= self._size_due:
            self._extend_deadline()
        return message

    def _extend_deadline(self) -> None:
        self._deadline = asyncio.get_running_loop().time() + self._settings.upload_timeout
        self._size_due = self._size + _PROGRESS_BYTES

    def _check_size(self, size: int) -> None:
        limit = self._settings.max_upload_mb
        if size > limit * 1e6:
            message = f"The upload is over {limit:g} MB. Compress it, or raise --max-upload-mb."
            raise ApiError(413, message, "file", "file_too_large")
