"""How `listen` prints its updates: for a terminal, for a pipe, or as JSON."""

import json
import shutil
import sys
from dataclasses import asdict

from whisper_ane.cli import terminal
from whisper_ane.live.utterance import Update
from whisper_ane.text.words import width_of
from whisper_ane.transcribe.policy import NOISE

_DIM, _NORMAL, _CLEAR_TO_END = "\x1b[2m", "\x1b[0m", "\x1b[K"
_COMMITTED_SHARE = 0.6  # of a terminal's line; the rest is for the tentative text


def print_json(update: Update) -> None:
    print(json.dumps(asdict(update), ensure_ascii=False), flush=True)


def for_stdout(is_flowing: bool) -> "PlainDisplay | TerminalDisplay":
    """Text that `is_flowing` has only the line breaks that were dictated."""
    return (TerminalDisplay if sys.stdout.isatty() else PlainDisplay)(is_flowing)


def _report_skipped(update: Update) -> None:
    for each in update.skipped:
        if each.reason != NOISE:
            terminal.say(f"No text from {each.start:.1f} to {each.end:.1f} s: {each.reason}.")


class PlainDisplay:
    """Committed text only, a line per utterance."""

    def __init__(self, is_flowing: bool = False) -> None:
        self._is_flowing, self._is_mid_line = is_flowing, False

    def show(self, update: Update) -> None:
        _report_skipped(update)
        text = update.committed if self._is_mid_line else update.committed.lstrip()
        self._is_mid_line = self._is_mid_line or bool(text)
        if update.is_utterance_end and self._is_mid_line and not self._is_flowing:
            text += "\n"
            self._is_mid_line = False
        print(text, end="", flush=True)

    def close(self) -> None:
        if self._is_mid_line:
            print()


class TerminalDisplay:
    """Also shows the tentative text, dimmed. Only the last line is ever drawn again."""

    def __init__(self, is_flowing: bool = False) -> None:
        self._is_flowing, self._line = is_flowing, ""

    def show(self, update: Update) -> None:
        if update.skipped:
            print(f"\r{_CLEAR_TO_END}", end="", flush=True)
            _report_skipped(update)
        columns = max(4, shutil.get_terminal_size().columns - 1)
        *whole, line = (self._line + update.committed).lstrip(" ").split("\n")
        if update.is_utterance_end and line and not self._is_flowing:
            whole, line = [*whole, line], ""
        for each in whole:
            print(f"\r{_print_full_lines(each, columns)}{_CLEAR_TO_END}")
        self._line = line = _print_full_lines(line, int(columns * _COMMITTED_SHARE))
        tentative = update.tentative.replace("\n", " ")
        while tentative and width_of(line + tentative) > columns:
            tentative = tentative[1:]
        print(f"\r{line}{_DIM}{tentative}{_NORMAL}{_CLEAR_TO_END}", end="", flush=True)

    def close(self) -> None:
        if self._line:
            print()


def _print_full_lines(text: str, width: int) -> str:
    """Returns the rest."""
    while width_of(text) > width:
        finished, text = _break_line(text, width)
        print(f"\r{finished}{_CLEAR_TO_END}")
    return text


def _break_line(text: str, width: int) -> tuple[str, str]:
    """What fits in `width`, up to a space if there is one, and the rest."""
    length = 1
    while length < len(text) and width_of(text[: length + 1]) <= width:
        length += 1
    space = text.rfind(" ", 1, length + 1)
    end = space if space > 0 else length
    return text[:end], text[end:].lstrip()
