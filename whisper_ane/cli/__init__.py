"""The whisper-ane command: it finds the command, runs it, and turns errors into a status."""

import os
import shlex
import sys
from collections.abc import Sequence
from difflib import get_close_matches

from whisper_ane import __version__
from whisper_ane.cli import terminal
from whisper_ane.cli.commands import COMMANDS, PROGRAM, module_of, parser_of
from whisper_ane.cli.parser import UsageError
from whisper_ane.common.errors import OptionError, WhisperAneError

_OVERVIEW = """\
usage: {program} COMMAND [flags]

Whisper speech-to-text for Apple Silicon.

examples:
  {program} run talk.m4a
  {program} run talks/ --output-format srt --model turbo
  {program} listen

commands:
{commands}

`{program} COMMAND --help` explains each, and `{program} --version` shows the version."""


def main(argv: Sequence[str] | None = None) -> int:
    with terminal.attached():
        try:
            status = _dispatch(list(sys.argv[1:] if argv is None else argv))
            sys.stdout.flush()
            return status
        except WhisperAneError as error:
            terminal.complain(error)
            return 2 if isinstance(error, OptionError) else 1
        except KeyboardInterrupt:
            terminal.complain("Interrupted.")
            return 130
        except OSError as error:
            terminal.give_up_on_stdout(error)
            return 1


def _dispatch(words: list[str]) -> int:
    if not words:
        print(_overview(), file=sys.stderr)
        return 2
    command, *rest = words
    if command in ("-h", "help") or _abbreviates(command, "--help"):
        print(parser_of(rest[0]).format_help() if rest and rest[0] in COMMANDS else _overview())
        return 0
    if _abbreviates(command, "--version"):
        print(f"{PROGRAM} {__version__}")
        return 0
    if command not in COMMANDS:
        if command.startswith("-") or os.path.exists(command):
            raise UsageError(f"A command comes first. Try `{PROGRAM} run {shlex.join(words)}`.")
        similar = get_close_matches(command, COMMANDS, n=1) or COMMANDS
        raise UsageError(f"There is no command {command!r}. Use {', '.join(similar)}.")
    parser = parser_of(command)
    arguments = parser.parse(rest)
    terminal.advise_in_terms_of(parser.flags)
    return module_of(command).execute(arguments) or 0


def _abbreviates(word: str, flag: str) -> bool:
    return len(word) > 2 and flag.startswith(word)


def _overview() -> str:
    commands = "\n".join(f"  {name:<12}{summary}" for name, summary in COMMANDS.items())
    return _OVERVIEW.format(program=PROGRAM, commands=commands)
