"""`serve`: the server, on one model."""

import argparse
import dataclasses
import os

from whisper_ane.cli.flags import add_runtime_flags, open_model
from whisper_ane.cli.terminal import say
from whisper_ane.common.errors import WhisperAneError
from whisper_ane.common.loopback import listen
from whisper_ane.server.settings import Settings

EXAMPLES = (
    "whisper-ane serve --model turbo",
    "whisper-ane serve --allow-origin app://obsidian.md",
    "whisper-ane serve --host 0.0.0.0 --api-key SECRET",
)

_LIMITS = (
    ("max_upload_mb", float, "the largest upload"),
    ("max_audio_seconds", float, "the longest recording"),
    ("upload_timeout", float, "seconds for which an upload may stall"),
    ("workers", int, "requests that are worked on at once"),
    ("max_queue", int, "requests that may wait"),
    ("max_sessions", int, "realtime sessions that may be open"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    usual = Settings()
    add = parser.add_argument_group("access").add_argument
    add("--host", default=usual.host, help="any address but loopback needs a key (%(default)s)")
    add("--port", type=int, default=usual.port, help="0 picks a free one (%(default)s)")
    add(
        "--api-key",
        default=os.environ.get("WHISPER_ANE_API_KEY"),
        help="the key that clients must send; or set WHISPER_ANE_API_KEY",
    )
    add("--allow-origin", action="append", default=[], help="a web page that may call it, or '*'")
    add("--allow-host", action="append", default=[], help="a name for it besides localhost")
    add = parser.add_argument_group("limits").add_argument
    for name, kind, meaning in _LIMITS:
        flag = "--" + name.replace("_", "-")
        add(flag, type=kind, default=getattr(usual, name), help=f"{meaning} (%(default)s)")
    add_runtime_flags(parser)


def execute(arguments: argparse.Namespace) -> None:
    names = [field.name for field in dataclasses.fields(Settings)]
    settings = Settings(**{name: getattr(arguments, name) for name in names})
    try:
        import python_multipart  # noqa: F401
        import websockets  # noqa: F401

        from whisper_ane.server.app import Server
    except ImportError as error:
        raise WhisperAneError(
            f"The server needs the [serve] extra ({error.name} not found). "
            "In whisper-ane's checkout, run `pip install '.[serve]'`."
        ) from None
    with (
        listen(settings.host, settings.port) as listener,
        open_model(arguments, warm=True) as model,
    ):
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        say(f"Serving {model.name} at http://{host}:{listener.getsockname()[1]}/v1")
        Server(model, settings).run([listener])
