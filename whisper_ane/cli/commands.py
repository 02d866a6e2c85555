"""The commands. Each is a module with `add_arguments` and `execute`, imported only when used.

A module may also have EXAMPLES and COMMON_FLAGS, which shape its --help.
"""

import importlib
from types import ModuleType

from whisper_ane.cli.parser import Parser

PROGRAM = "whisper-ane"
COMMANDS = {
    "run": "transcribe audio and video files",
    "listen": "transcribe the microphone, or raw PCM on stdin, as it comes",
    "align": "time a script of your own against its recording",
    "render": "write saved JSON transcripts in other formats, with your corrections",
    "edit": "correct a transcript in the browser, while listening to it",
    "search": "find a phrase in your transcripts",
    "voices": "add, list and remove the people whom --diarize knows by name",
    "serve": "answer OpenAI's audio API on this machine",
    "generate": "make a model from a stock name, a hub id, a folder or a file",
    "models": "list, locate, verify and remove generated models",
    "export": "write a model as one zip, or as whisper.cpp's files",
    "doctor": "check the set-up, and show where the encoder runs",
    "bench": "time each stage on this machine",
    "completion": "print a script that lets your shell complete these commands",
}


def module_of(command: str) -> ModuleType:
    return importlib.import_module(f"whisper_ane.cli.{command}")


def parser_of(command: str) -> Parser:
    module, summary = module_of(command), COMMANDS[command]
    parser = Parser(f"{PROGRAM} {command}", f"{summary[0].upper()}{summary[1:]}.")
    parser.examples = getattr(module, "EXAMPLES", ())
    parser.common_flags = getattr(module, "COMMON_FLAGS", ())
    module.add_arguments(parser)
    return parser
