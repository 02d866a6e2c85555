"""Errors in OpenAI's shape, and warnings for whoever runs the server."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse, Response

from whisper_ane.common.errors import AudioError, Keyword, OptionError, WhisperAneError

_TYPES = {429: "rate_limit_error", 500: "server_error", 503: "server_error"}
_HEADERS = {408: {"Connection": "close"}, 429: {"Retry-After": "1"}}

log = logging.getLogger(__name__)


class ApiError(Exception):
    def __init__(
        self, status: int, message: str, param: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        kind = _TYPES.get(status, "invalid_request_error")
        self.details = {"message": message, "type": kind, "param": param, "code": code}

    def response(self) -> Response:
        return JSONResponse({"error": self.details}, self.status, _HEADERS.get(self.status))


# Anything else is a bug, whose traceback belongs in the log.
EXPECTED_ERRORS = (ApiError, HTTPException, WhisperAneError, ClientDisconnect, OSError)


def as_api_error(error: Exception) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if isinstance(error, HTTPException):
        return ApiError(error.status_code, str(error.detail))
    if isinstance(error, AudioError):
        return ApiError(400, str(error), "file", "invalid_audio")
    if isinstance(error, OptionError | ClientDisconnect):
        return ApiError(400, str(error))
    return ApiError(500, str(error))


@contextmanager
def naming_fields(fields: Mapping[str, str]) -> Iterator[None]:
    """Words an option's error in an API's own terms. `fields` has those that it renames."""
    named: list[str] = []

    def spell(keyword: Keyword) -> str:
        named.append(field := fields.get(keyword.name, keyword.name))
        if keyword.value is None or "=" in field:
            return field
        is_switch = isinstance(keyword.value, bool)
        return f"{field}={str(keyword.value).lower() if is_switch else keyword.value}"

    try:
        yield
    except OptionError as error:
        message = error.spelled(spell)
        raise ApiError(400, message, named[0].partition("=")[0] if named else None) from None


@lru_cache(maxsize=256)
def warn_once(message: str) -> None:
    """An app sends the same thing with every request, and the log needs it only once."""
    log.warning("%s", message)


def warn_of_unused_field(name: str) -> None:
    warn_once(f"A client sent the field {name[:100]!r}, which has no effect here.")
