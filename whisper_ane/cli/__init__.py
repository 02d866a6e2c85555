"""The whisper-ane command. Each module adds its arguments, calls the API and prints."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from whisper_ane import __version__
from whisper_ane.cli.flags import normalize
from whisper_ane.cli.terminal import complain, start_logging
from whisper_ane.common.errors import OptionError, WhisperAneError

COMMANDS = {
    "generate": "make a model from a stock name, a hub id, a folder or a file",
    "run": "transcribe audio and video files",
    "listen": "transcribe the microphone, or raw PCM on stdin, as it comes",
    "serve": "answer OpenAI's audio API on this machine",
    "models": "list, locate, verify and remove generated models",
    "export": "write a model as one zip, or as whisper.cpp's files",
    "doctor": "check the set-up, and show where the encoder runs",
    "bench": "time each stage on this machine",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser("whisper-ane", description="Whisper for Apple Silicon.")
    parser.add_argument("--version", action="version", version=f"whisper-ane {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    parsers = {
        name: commands.add_parser(name, help=text, description=text)
        for name, text in COMMANDS.items()
    }
    if not words or words[0] not in COMMANDS:
        parser.parse_args(words)  # prints help, the version or what is wrong, and exits
    try:
        command, own = importlib.import_module(f"{__name__}.{words[0]}"), parsers[words[0]]
        command.add_arguments(own)
        arguments = own.parse_intermixed_args(normalize(words[1:], own))
        start_logging()
        status = command.execute(arguments) or 0
        sys.stdout.flush()
        return status
    except WhisperAneError as error:
        complain(error)
        return 2 if isinstance(error, OptionError) else 1
    except KeyboardInterrupt:
        complain("Interrupted.")
        return 130
    except OSError as error:
        if not isinstance(error, BrokenPipeError):  # as after `| head`
            complain(f"{error}. Check that the disk has room and that you may use that place.")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python fails again, flushing at exit
        return 1
