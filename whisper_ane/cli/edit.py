"""`edit`: a saved transcript, as an editor in the browser."""

import argparse
from contextlib import suppress

from whisper_ane.cli.terminal import say
from whisper_ane.editor import edit

EXAMPLES = ("whisper-ane edit talk.json", "whisper-ane edit talk.json --audio moved/talk.m4a")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("result", metavar="RESULT.json", help="the formats beside it follow each change")
    add("--audio", metavar="FILE", help="the recording, if it has moved")
    add("--port", type=int, default=0, help="by default a free one")
    add("--no-browser", action="store_true", help="only print the address")


def execute(arguments: argparse.Namespace) -> None:
    settings = {"audio": arguments.audio, "port": arguments.port}
    editor = edit(arguments.result, open_browser=not arguments.no_browser, **settings)
    with editor, suppress(KeyboardInterrupt):  # that is how it is meant to end
        print(editor.url, flush=True)
        say("Each change is saved as you make it. Ctrl-C stops the editor.")
        editor.wait()
