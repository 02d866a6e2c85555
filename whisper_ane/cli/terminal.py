"""Progress, warnings and errors, all on stderr, and the state of the standard streams."""

import argparse
import errno
import logging
import os
import re
import sys
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TextIO

from whisper_ane.common.control import Progress
from whisper_ane.common.errors import AudioError, Keyword, WhisperAneError, fill

_bar: Any = None
_flags: Mapping[str, argparse.Action] = {}
_logger = logging.getLogger("whisper_ane")


def say(text: str, stream: TextIO | None = None) -> None:
    """Prints a line without tearing the progress bar."""
    if _bar is not None:
        _bar.clear()
    if stream is None:
        with suppress(OSError):  # work goes on when nobody reads the messages
            print(_fit_to_terminal(text), file=sys.stderr, flush=True)
    else:
        print(text, file=stream, flush=True)
    if _bar is not None:
        _bar.refresh()


def print_result(text: str, is_only_copy: bool) -> None:
    """Prints a line on stdout. If files are written too, it does not matter that nobody reads."""
    try:
        say(text, sys.stdout)
    except OSError as error:
        if is_only_copy or error.errno not in (errno.EPIPE, errno.EBADF):
            raise
        _discard(sys.stdout)


def complain(problem: object) -> None:
    say(f"error: {problem.spelled(_spell) if isinstance(problem, WhisperAneError) else problem}")


def _spell(keyword: Keyword) -> str:
    """An option as the flag of the command at hand: `vad=False` is `--no-vad`."""
    action = next((each for each in _flags.values() if each.dest == keyword.name), None)
    if action is None:
        return str(keyword)
    flag = action.option_strings[0]
    if action.nargs == 0:
        return action.option_strings[-1] if keyword.value is False else flag
    return flag if keyword.value is None else f"{flag} {keyword.value}"


def advise_in_terms_of(flags: Mapping[str, argparse.Action]) -> None:
    global _flags
    _flags = flags


def show_debug_lines() -> None:
    _logger.setLevel(logging.DEBUG)


def wrap(text: str, width: int) -> str:
    """Breaks lines between words, but not inside a flag, a path or a `command to copy`."""
    lines = []
    for line in text.split("\n"):
        glued = re.sub(r"`[^`]*`", lambda command: command[0].replace(" ", "\0"), line)
        lines.append(
            textwrap.fill(
                glued, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
            )
        )
    return "\n".join(lines).replace("\0", " ")


def _fit_to_terminal(text: str) -> str:
    """In a pipe or a log file, a message stays one line."""
    if not sys.stderr.isatty():
        return text
    return wrap(text, max(20, (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1))


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        values = record.args if isinstance(record.args, tuple) else ()
        message = fill(str(record.msg), values, _spell) if values else record.getMessage()
        if record.levelno <= logging.DEBUG:
            say(f"debug: {message}")
        else:
            say(message if record.levelno < logging.WARNING else f"warning: {message}")


@contextmanager
def attached() -> Iterator[None]:
    """Readies the standard streams, and shows the library's log on stderr meanwhile."""
    _replace_closed_streams()
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    handler, level = _Handler(), _logger.level
    _logger.setLevel(logging.INFO)
    _logger.addHandler(handler)
    try:
        yield
    finally:
        _logger.removeHandler(handler)
        _logger.setLevel(level)
        advise_in_terms_of({})
        try:
            sys.stderr.flush()
        except OSError:
            _discard(sys.stderr)


def _replace_closed_streams() -> None:
    """After `>&-` a stream is None, and the next file to be opened would get its number."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            # A read-only stdout makes each write fail, which is then reported like a full disk.
            access = os.O_WRONLY if name == "stderr" else os.O_RDONLY
            os.dup2(os.open(os.devnull, access), number)
            os.set_inheritable(number, True)
            setattr(sys, name, os.fdopen(number, "r" if name == "stdin" else "w", closefd=False))


def require_piped_stdin(cure: str) -> None:
    if sys.__stdin__ is None:
        raise AudioError(f"stdin is closed. {cure}")
    if sys.stdin.isatty():
        raise AudioError(f"Nothing is piped to stdin. {cure}")


def give_up_on_stdout(error: OSError) -> None:
    """Reports a failed write, unless the reader has just left, as `head` does."""
    if error.errno == errno.EBADF:
        complain("stdout is closed, so there is nowhere to print. Send it to a file or a pipe.")
    elif not isinstance(error, BrokenPipeError):
        complain(f"{error}. Check that the disk has room and that you may use that place.")
    _discard(sys.stdout)


def _discard(stream: TextIO) -> None:
    """Else Python would fail again when it flushes the stream at exit."""
    with suppress(OSError, ValueError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


class ProgressBars:
    """An `on_progress`: a bar on a terminal, else a line for each slow step."""

    def __init__(self) -> None:
        self._shown: object = None

    def __call__(self, progress: Progress) -> None:
        global _bar
        stage, detail = progress.stage, progress.detail
        if stage == "load" and detail == "reading the weights":
            return  # over before anyone could read it
        if not sys.stderr.isatty():
            if stage != "transcribe" and self._shown != (stage, detail):
                say(f"{stage}: {detail}" if detail else stage)
            self._shown = (stage, detail)
            return
        if self._shown != stage:
            self.close()
            _bar, self._shown = _new_bar(stage), stage
        _bar.n = round(progress.done)
        _bar.total = None if progress.total is None else round(progress.total)
        _bar.set_description_str(detail)

    def close(self) -> None:
        global _bar
        if _bar is not None:
            _bar.close()
        _bar = self._shown = None

    def __enter__(self) -> "ProgressBars":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _new_bar(stage: str) -> Any:
    from tqdm import tqdm

    unit = {"download": "B", "transcribe": " s"}.get(stage, "")
    layout = "{desc} {percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt}" + unit + " [{elapsed}]"
    # tqdm shows nothing on a terminal that reports no size.
    size = {} if all(os.get_terminal_size(sys.stderr.fileno())) else {"ncols": 80, "nrows": 24}
    return tqdm(bar_format=layout, unit_scale=stage == "download", leave=False, **size)
