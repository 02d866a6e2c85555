"""How `listen` prints its updates: for a terminal, for a pipe, or as JSON."""

import json
import shutil
import sys
from dataclasses import asdict

from whisper_ane.live.utterance import Update
from whisper_ane.text.words import width_of

_DIM, _NORMAL, _CLEAR_TO_END = "\x1b[2m", "\x1b[0m", "\x1b[K"
_COMMITTED_SHARE = 0.6  # of a terminal's line; the rest is for the tentative text


def print_json(update: Update) -> None:
    print(json.dumps(asdict(update), ensure_ascii=False), flush=True)


def for_stdout() -> "PlainDisplay | TerminalDisplay":
    return TerminalDisplay() if sys.stdout.isatty() else PlainDisplay()


class PlainDisplay:
    """Committed text only, a line per utterance."""

    def __init__(self) -> None:
        self._is_mid_line = False

    def show(self, update: Update) -> None:
        text = update.committed if self._is_mid_line else update.committed.lstrip()
        self._is_mid_line = self._is_mid_line or bool(text)
        if update.is_utterance_end and self._is_mid_line:
            text += "\n"
            self._is_mid_line = False
        print(text, end="", flush=True)


class TerminalDisplay:
    """Also shows the tentative text, dimmed. Only the last line is ever drawn again."""

    def __init__(self) -> None:
        self._line = ""

    def show(self, update: Update) -> None:
        columns = max(4, shutil.get_terminal_size().columns - 1)
        limit = columns if update.is_utterance_end else int(columns * _COMMITTED_SHARE)
        line = (self._line + update.committed).lstrip()
        while width_of(line) > limit:
            finished, line = _break_line(line, limit)
            print(f"\r{finished}{_CLEAR_TO_END}")
        tentative = update.tentative
        while tentative and width_of(line + tentative) > columns:
            tentative = tentative[1:]
        print(f"\r{line}{_DIM}{tentative}{_NORMAL}{_CLEAR_TO_END}", end="")
        if update.is_utterance_end and line:
            print()
            line = ""
        self._line = line
        sys.stdout.flush()


def _break_line(text: str, width: int) -> tuple[str, str]:
    """What fits in `width`, up to a space if there is one, and the rest."""
    length = 1
    while length < len(text) and width_of(text[: length + 1]) <= width:
        length += 1
    space = text.rfind(" ", 1, length + 1)
    end = space if space > 0 else length
    return text[:end], text[end:].lstrip()
