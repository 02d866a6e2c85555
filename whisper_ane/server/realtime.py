"""OpenAI's /v1/realtime, for transcription: audio comes in on a WebSocket, and text goes out."""

import asyncio
import base64
import json
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from starlette.websockets import WebSocket, WebSocketDisconnect

from whisper_ane.common.errors import WhisperAneError
from whisper_ane.live.stream import LiveStream
from whisper_ane.live.utterance import Update
from whisper_ane.model import Model
from whisper_ane.server.errors import ApiError, as_api_error, naming_fields
from whisper_ane.server.openai_api import FIELD_NAMES
from whisper_ane.server.session import SessionConfig
from whisper_ane.server.settings import Settings
from whisper_ane.server.turns import Event, Turns, new_id

T = TypeVar("T")

_POLICY_VIOLATION, _INTERNAL_ERROR = 1008, 1011  # WebSocket close codes
_FIELD_NAMES = FIELD_NAMES | {"sample_rate": "rate"}
_TIME_PRECISION = 0.05  # seconds; speech is detected in chunks of 32 ms


class _Stream:
    """A live stream. A session needs a new one after each commit and change of settings."""

    def __init__(self, model: Model, config: SessionConfig, offset: float) -> None:
        self.config = config
        self.offset = self.end = offset  # seconds into the session's audio
        self.is_cleared = False
        self.cancel = threading.Event()
        self.live: LiveStream = model.stream(cancel=self.cancel, **config.stream_options(model))
        self._leftover = b""  # an event may end in the middle of a sample

    def feed(self, audio: bytes) -> None:
        data = self._leftover + audio
        whole = len(data) - len(data) % self.config.sample_bytes
        samples, self._leftover = self.config.samples(data[:whole]), data[whole:]
        self.live.wait_for_room()
        self.live.feed(samples)
        self.end += len(samples) / self.config.rate

    def discards(self, update: Update) -> bool:
        """Clearing drops only the turn in progress, not earlier ones that await their text."""
        return self.is_cleared and self.offset + update.time > self.end - _TIME_PRECISION

    def abandon(self) -> None:
        self.cancel.set()
        self.live.close()


class RealtimeSession:
    """One connection. Its tasks read the socket, handle the client's events, and send text."""

    def __init__(self, socket: WebSocket, model: Model, settings: Settings) -> None:
        self._socket, self._model, self._settings = socket, model, settings
        self._offered = socket.scope.get("subprotocols", ())
        self._is_beta = (
            "realtime=v1" in socket.headers.get("openai-beta", "")
            or "openai-beta.realtime-v1" in self._offered
        )
        self._id = new_id("sess")
        self._turns = Turns(self._is_beta)
        self._threads = ThreadPoolExecutor(3, "whisper-ane session")
        self._tasks = asyncio.TaskGroup()
        self._inbox: asyncio.Queue[str | bytes] = asyncio.Queue()
        self._inbox_bytes = 0
        self._buffer_start = 0.0  # where the client last committed or cleared
        config = SessionConfig().with_transcription({"model": socket.query_params.get("model")})
        self._stream = _Stream(model, config, 0.0)

    async def run(self) -> None:
        try:
            await self._socket.accept("realtime" if "realtime" in self._offered else None)
            wants_transcription = self._socket.query_params.get("intent") == "transcription"
            prefix = "transcription_" if self._is_beta and wants_transcription else ""
            await self._send_session(f"{prefix}session.created")
            async with self._tasks:
                self._sending = self._tasks.create_task(self._send_text(self._stream))
                self._tasks.create_task(self._handle_events())
                await self._read_socket()
        except* WebSocketDisconnect:
            pass
        except* (ApiError, WhisperAneError) as errors:
            await self._close_with(errors.exceptions[0])
        finally:
            await self._in_thread(self._stream.abandon)
            self._threads.shutdown(wait=False)

    async def _close_with(self, cause: Exception) -> None:
        error = as_api_error(cause)
        with suppress(WebSocketDisconnect):
            await self._send_error(error)
            await self._socket.close(_INTERNAL_ERROR if error.status >= 500 else _POLICY_VIOLATION)

    async def _read_socket(self) -> None:
        """Never waits for the transcription, which would hold up the connection's pings."""
        while (message := await self._socket.receive())["type"] == "websocket.receive":
            data = message.get("text") or message.get("bytes") or ""
            self._inbox_bytes += len(data)
            if self._inbox_bytes > (limit := self._settings.max_upload_mb) * 1e6:
                text = (
                    f"Over {limit:g} MB of audio is waiting. Slow down, or raise --max-upload-mb."
                )
                raise ApiError(413, text, code="backlog_too_large")
            self._inbox.put_nowait(data)
        raise WebSocketDisconnect

    async def _handle_events(self) -> None:
        while True:
            data = await self._inbox.get()
            self._inbox_bytes -= len(data)
            event: Event = {}
            try:
                event = _parse_event(data)
                with naming_fields(_FIELD_NAMES):
                    await self._handle(event)
            except ApiError as error:  # the session goes on, as OpenAI's does
                await self._send_error(error, event.get("event_id"))

    async def _handle(self, event: Event) -> None:
        match event.get("type"):
            case "input_audio_buffer.append":
                await self._in_thread(self._stream.feed, _audio_of(event))
            case "input_audio_buffer.commit":
                await self._commit()
            case "input_audio_buffer.clear":
                await self._clear()
            case "session.update" | "transcription_session.update" as kind:
                config = self._stream.config.updated(event.get("session"))
                if config != self._stream.config:
                    await self._restart(config)
                await self._send_session(f"{kind}d")
            case kind:
                message = f"This server only transcribes, so it takes no event {kind!r:.100}."
                raise ApiError(400, message, "type", "invalid_event")

    async def _commit(self) -> None:
        end = self._stream.end
        if end == self._buffer_start:
            message = "There is no audio to commit. Send input_audio_buffer.append first."
            raise ApiError(400, message, code="input_audio_buffer_commit_empty")
        self._buffer_start = end
        previous_id = self._turns.previous_id
        await self._restart(self._stream.config)
        # With turn detection, the end of the audio may have ended a turn already.
        if self._turns.previous_id == previous_id:
            await self._send(*self._turns.commit(end))

    async def _clear(self) -> None:
        stream = self._stream
        stream.is_cleared = True
        if not stream.config.detects_turns:
            stream.cancel.set()
        await self._restart(stream.config)
        self._buffer_start = self._stream.end
        self._turns.clear(self._stream.end)
        await self._send({"type": "input_audio_buffer.cleared"})

    async def _restart(self, config: SessionConfig) -> None:
        """Sends the rest of this stream's text, and opens the next stream."""
        # The new one comes first: if its options are refused, the old one goes on.
        old, self._stream = self._stream, _Stream(self._model, config, self._stream.end)
        try:
            old.live.finish()
            await self._sending
        finally:
            await self._in_thread(old.abandon)
        self._sending = self._tasks.create_task(self._send_text(self._stream))

    async def _send_text(self, stream: _Stream) -> None:
        updates = iter(stream.live)
        while (update := await self._in_thread(next, updates, None)) is not None:
            if not stream.discards(update):
                await self._send(*self._turns.hear(update, stream.offset, stream.config))

    async def _send_session(self, event_type: str) -> None:
        is_beta = self._is_beta or event_type.startswith("transcription_")
        session = {"id": self._id, "object": "realtime.transcription_session"}
        await self._send(
            {"type": event_type, "session": session | self._stream.config.describe(is_beta)}
        )

    async def _send_error(self, error: ApiError, event_id: object = None) -> None:
        await self._send({"type": "error", "error": {**error.details, "event_id": event_id}})

    async def _send(self, *events: Event) -> None:
        for event in events:
            await self._socket.send_text(json.dumps({"event_id": new_id("event"), **event}))

    async def _in_thread(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)


def _parse_event(data: str | bytes) -> Event:
    with suppress(ValueError, RecursionError):
        if isinstance(event := json.loads(data), dict):
            return event
    message = "Send each event as a JSON object, with audio as base64 in input_audio_buffer.append."
    raise ApiError(400, message, code="invalid_json")


def _audio_of(event: Event) -> bytes:
    try:
        return base64.b64decode("".join(event["audio"].split()), validate=True)
    except (KeyError, AttributeError, ValueError):
        raise ApiError(400, "audio must be base64 text.", "audio", "invalid_value") from None
