"""Who may call the server. HTTP requests and WebSockets pass the same checks."""

import hmac
from collections.abc import Callable
from urllib.parse import quote

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from whisper_ane.server.errors import ApiError, warn_once
from whisper_ane.server.settings import Settings, host_name, is_loopback

# A browser cannot set a WebSocket's headers, so OpenAI's clients offer the key as a subprotocol.
_KEY_SUBPROTOCOL = "openai-insecure-api-key."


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
    # Some WebSocket libraries give the server's own address as their origin.
    own_origins = (f"http://{host}", f"https://{host}")
    if origin is not None and origin not in own_origins:
        _require_listed("origin", origin, settings.origins)
    # A foreign page can point its own name at this machine, and then sends no foreign origin.
    if not settings.api_key and not is_loopback(host_name(host)):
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
