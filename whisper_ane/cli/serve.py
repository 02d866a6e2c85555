import argparse
import os

from whisper_ane.cli.flags import add_runtime_flags, given_options, open_model
from whisper_ane.cli.terminal import say
from whisper_ane.common.errors import WhisperAneError
from whisper_ane.server.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, usual = parser.add_argument, Settings()
    add("--host", default=usual.host, help="any address but loopback needs a key (%(default)s)")
    add("--port", type=int, default=usual.port, help="0 picks a free one (%(default)s)")
    add("--api-key", default=os.environ.get("WHISPER_ANE_API_KEY"), help="or WHISPER_ANE_API_KEY")
    add("--allow-origin", action="append", default=[], help="a web page that may call it")
    add("--max-upload-mb", type=float, default=usual.max_upload_mb, help="(%(default)s)")
    add("--max-audio-seconds", type=float, default=usual.max_audio_seconds, help="(%(default)s)")
    add("--max-queue", type=int, default=usual.max_queue, help="waiting requests (%(default)s)")
    add(
        "--workers",
        type=int,
        default=usual.workers,
        help="requests worked on at once (%(default)s)",
    )
    add_runtime_flags(parser)


def execute(arguments: argparse.Namespace) -> None:
    settings = Settings(**given_options(arguments, Settings))
    try:
        import python_multipart  # noqa: F401
        import uvicorn

        from whisper_ane.server.app import create_app
    except ImportError as error:
        raise WhisperAneError(
            f"The server needs the [serve] extra ({error.name} not found). "
            "In whisper-ane's checkout, run `pip install '.[serve]'`."
        ) from None
    with settings.listen() as listener, open_model(arguments, warm=True) as model:
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        say(f"Serving {model.name} at http://{host}:{listener.getsockname()[1]}/v1")
        config = uvicorn.Config(
            create_app(model, settings), log_level="warning", timeout_graceful_shutdown=5
        )
        uvicorn.Server(config).run([listener])
