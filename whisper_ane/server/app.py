"""The routes, and the checks in front of them."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, WebSocket
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response

from whisper_ane.model import Model
from whisper_ane.server.access import AccessControl, check_key, check_origin_and_host
from whisper_ane.server.errors import EXPECTED_ERRORS, as_api_error
from whisper_ane.server.limits import Limits
from whisper_ane.server.openai_api import OpenAIRequest
from whisper_ane.server.realtime import RealtimeSession
from whisper_ane.server.settings import Settings
from whisper_ane.server.uploads import TranscriptionResponse
from whisper_ane.server.whisper_cpp_api import WhisperCppRequest


def create_app(model: Model, settings: Settings) -> FastAPI:
    app = FastAPI(title="whisper-ane", openapi_url=None, middleware=_middleware(settings))
    pool = ThreadPoolExecutor(settings.workers, "whisper-ane request")
    transcribe = partial(TranscriptionResponse, model, settings, pool)

    @app.post("/v1/audio/transcriptions")
    async def transcriptions() -> Response:
        return transcribe(partial(OpenAIRequest, task="transcribe"))

    @app.post("/v1/audio/translations")
    async def translations() -> Response:
        return transcribe(partial(OpenAIRequest, task="translate"))

    @app.post("/inference")
    async def inference() -> Response:
        return transcribe(WhisperCppRequest)

    @app.websocket("/v1/realtime")
    async def realtime(socket: WebSocket) -> None:
        await RealtimeSession(socket, model, settings).run()

    @app.api_route("/health", methods=["GET", "HEAD"])
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/v1/models")
    async def models() -> dict[str, Any]:
        return {"object": "list", "data": [_model_card(model.name), _model_card("whisper-1")]}

    @app.get("/v1/models/{name:path}")
    async def one_model(name: str) -> dict[str, Any]:
        return _model_card(name) if name else await models()

    for kind in EXPECTED_ERRORS:
        app.add_exception_handler(kind, _error_response)
    return app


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
