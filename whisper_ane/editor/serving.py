"""The editor's server. It is the standard library's, so that a plain install has it."""

import hmac
import json
import logging
import re
import secrets
import threading
import webbrowser
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any, Self

import msgspec

from whisper_ane.common.errors import Keyword, OptionError, WhisperAneError
from whisper_ane.common.files import StrPath, as_path
from whisper_ane.common.loopback import is_foreign_host, is_foreign_origin, listen
from whisper_ane.common.options import require_number
from whisper_ane.editor.transcript import Change, Conflict, Transcript
from whisper_ane.editor.wav import Wav
from whisper_ane.output import find_recording

_HOST = "127.0.0.1"
_ASSETS = Path(__file__).parents[1] / "assets"
_FILES = {
    "": ("editor.html", "text/html"),
    "editor.css": ("editor.css", "text/css"),
    "editor.js": ("editor.js", "text/javascript"),
    "editor-player.js": ("editor-player.js", "text/javascript"),
    "editor-store.js": ("editor-store.js", "text/javascript"),
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_MAX_CHANGE_BYTES = 64 << 20

log = logging.getLogger(__name__)


def edit(
    path: StrPath, *, audio: StrPath | None = None, port: int = 0, open_browser: bool = True
) -> "Editor":
    """Serves a JSON transcript's editor on this machine, until its `close`.

    audio: the recording, if it is no longer where the transcript says
    port: 0 picks a free one
    """
    require_number("port", port, 0, 65535, whole=True)
    editor = Editor(as_path(path).absolute(), audio, port or 0)
    if open_browser:  # some browsers' commands return only when they quit
        threading.Thread(target=webbrowser.open, args=[editor.url], daemon=True).start()
    return editor


class Editor:
    """Made by `edit`. Whoever has its `url` can read and change the transcript."""

    def __init__(self, path: Path, audio: StrPath | None, port: int) -> None:
        if path.exists() and not path.is_file():
            raise OptionError(f"{path} is not a file. Give one transcript's JSON.")
        with ExitStack() as stack:
            listener = stack.enter_context(listen(_HOST, port))
            transcript, wav = Transcript(path), None
            stack.callback(transcript.close)
            if recording := audio or find_recording(transcript.result):
                wav = Wav(recording, transcript.result)
                stack.callback(wav.close)
            else:
                log.warning("The recording was not found. Name it with %s.", Keyword("audio"))
            server = _Server(transcript, wav)
            server.socket.close()
            server.socket = listener
            self.url = f"http://{_HOST}:{listener.getsockname()[1]}/{server.token}/"
            self._thread = threading.Thread(
                target=server.serve_forever, args=[0.1], name="whisper-ane editor", daemon=True
            )
            self._thread.start()
            stack.callback(server.stop)
            self._opened = stack.pop_all()

    def wait(self) -> None:
        """Until another thread calls `close`, or Ctrl-C."""
        self._thread.join()

    def close(self) -> None:
        """Returns once every format has the last change."""
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Server(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, transcript: Transcript, wav: Wav | None) -> None:
        super().__init__((_HOST, 0), _Handler, bind_and_activate=False)
        self.transcript, self.wav = transcript, wav
        self.token = secrets.token_urlsafe(24)

    def stop(self) -> None:
        self.token = secrets.token_urlsafe(24)  # for connections that are open already
        self.shutdown()


class _Handler(BaseHTTPRequestHandler):
    """No request names a file: each route stands for one that was chosen at the start."""

    server: _Server

    def handle(self) -> None:
        with suppress(ConnectionError):  # a player drops its request at every seek
            super().handle()

    def do_GET(self) -> None:
        token, _, route = self.path.partition("?")[0].removeprefix("/").partition("/")
        host = self.headers.get("Host", "")
        if is_foreign_host(host) or is_foreign_origin(self.headers.get("Origin"), host):
            return self._send_json(403, {"error": "The editor answers only its own page."})
        if not hmac.compare_digest(token.encode(), self.server.token.encode()):
            return self._send_json(403, {"error": "Open the whole address that `edit` printed."})
        try:
            self._answer(route)
        except Conflict as error:
            self._send_json(409, {"error": str(error)})
        except (OptionError, msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            self._send_json(400, {"error": str(error)})
        except WhisperAneError as error:
            self._send_json(500, {"error": str(error)})

    do_POST = do_GET

    def _answer(self, route: str) -> None:
        transcript, wav = self.server.transcript, self.server.wav
        match self.command, route:
            case "GET", "" if "/" not in self.path[1:]:
                self._send(308, {"Location": f"/{self.server.token}/"}, 0, [])
            case "GET", name if name in _FILES:
                file, kind = _FILES[name]
                content = (_ASSETS / file).read_bytes()
                self._send(200, {"Content-Type": f"{kind}; charset=utf-8"}, len(content), [content])
            case "GET", "recording.wav" if wav:
                self._send_recording(wav)
            case "GET", "transcript":
                self._send_json(200, transcript.describe() | {"hasRecording": wav is not None})
            case "GET", "revision":
                self._send_json(200, transcript.revision())
            case "POST", "change":
                self._send_json(200, transcript.change(self._body(Change)))
            case "POST", "replaced":
                self._send_json(200, transcript.replaced(*self._body(tuple[str, str])))
            case "GET", "formats":
                self._send_json(200, transcript.wait_for_formats())
            case _:
                self._send_json(404, {"error": "The editor has no such page."})

    def _body(self, shape: Any) -> Any:
        length = self.headers.get("Content-Length", "")
        if not re.fullmatch(r"[0-9]{1,9}", length) or int(length) > _MAX_CHANGE_BYTES:
            raise OptionError(f"A change may have up to {_MAX_CHANGE_BYTES >> 20} MB.")
        return msgspec.json.decode(self.rfile.read(int(length)), type=shape)

    def _send_recording(self, wav: Wav) -> None:
        headers = {"Content-Type": "audio/wav", "Accept-Ranges": "bytes"}
        asked = re.fullmatch(r"bytes=([0-9]{1,15})-([0-9]{0,15})", self.headers.get("Range", ""))
        if not asked:
            return self._send(200, headers, wav.size, wav.read(0, wav.size))
        start, stop = int(asked[1]), min(int(asked[2] or wav.size) + 1, wav.size)
        if start >= stop:
            return self._send(416, {"Content-Range": f"bytes */{wav.size}"}, 0, [])
        headers["Content-Range"] = f"bytes {start}-{stop - 1}/{wav.size}"
        self._send(206, headers, stop - start, wav.read(start, stop))

    def _send_json(self, status: int, value: object) -> None:
        content = json.dumps(value).encode()
        self._send(status, {"Content-Type": "application/json"}, len(content), [content])

    def _send(self, status: int, headers: dict[str, str], size: int, body: Iterable[bytes]) -> None:
        self.send_response(status)
        for name, value in (_HEADERS | headers | {"Content-Length": str(size)}).items():
            self.send_header(name, value)
        self.end_headers()
        for piece in body:
            self.wfile.write(piece)

    def log_message(self, *_: object) -> None:
        """Each request's address holds the token."""
