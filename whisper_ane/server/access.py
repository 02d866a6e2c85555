"""Turns requests away before their bodies are read."""

import hmac
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from whisper_ane.server.protocol import Refusal
from whisper_ane.server.settings import Settings, is_loopback


def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False


class AccessControl:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings
        self._admitted = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        is_work, received = scope["method"] == "POST", 0
        try:
            self._check_caller(Headers(scope=scope))
            if is_work:
                self._check_room(Headers(scope=scope))
        except Refusal as refusal:
            return await refusal.response()(scope, receive, send)

        async def counting() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            self._check_size(received)  # a chunked upload states no length
            return message

        self._admitted += is_work
        try:
            await self._app(scope, counting, send)
        finally:
            self._admitted -= is_work

    def _check_caller(self, headers: Headers) -> None:
        settings, origin = self._settings, headers.get("origin")
        if origin is not None and origin not in settings.allow_origin:
            message = f"The web page at {origin} may not call this server. See --allow-origin."
            raise Refusal(403, message, code="origin_not_allowed")
        if settings.api_key:
            scheme, _, key = headers.get("authorization", "").partition(" ")
            matches = hmac.compare_digest(key.encode("latin-1"), settings.api_key.encode())
            if scheme.lower() != "bearer" or not matches:
                message = "Send this server's API key as `Authorization: Bearer KEY`."
                raise Refusal(401, message, code="invalid_api_key")
        elif not _names_loopback(headers.get("host", "")):
            # A foreign page can point its own name at this machine, and then sends no Origin.
            raise Refusal(
                403, "Call this server as localhost or 127.0.0.1.", code="host_not_allowed"
            )

    def _check_room(self, headers: Headers) -> None:
        length = headers.get("content-length", "")
        self._check_size(int(length) if length.isdecimal() else 0)
        if self._admitted >= self._settings.workers + self._settings.max_queue:
            message = f"{self._admitted} requests are in progress or waiting. Try again shortly."
            raise Refusal(429, message, code="queue_full")

    def _check_size(self, size: int) -> None:
        if size > (limit := self._settings.max_upload_mb) * 1e6:
            message = f"The upload is over {limit:g} MB. Compress it, or raise --max-upload-mb."
            raise Refusal(413, message, "file", "file_too_large")
