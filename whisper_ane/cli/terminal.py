"""Progress, warnings and errors, all on stderr."""

import logging
import os
import sys
from typing import Any, TextIO

from whisper_ane.common.control import Progress

_bar: Any = None


def say(text: str, stream: TextIO | None = None) -> None:
    """Prints a line without tearing the progress bar."""
    if _bar is not None:
        _bar.clear()
    print(text, file=stream or sys.stderr, flush=True)
    if _bar is not None:
        _bar.refresh()


def complain(problem: object) -> None:
    say(f"error: {problem}")


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say("warning: " * (record.levelno >= logging.WARNING) + record.getMessage())


def start_logging() -> None:
    logger = logging.getLogger("whisper_ane")
    logger.setLevel(logging.INFO)
    if not any(isinstance(handler, _Handler) for handler in logger.handlers):
        logger.addHandler(_Handler())
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")


class ProgressBars:
    """An `on_progress`: a bar on a terminal, else a line for each slow step."""

    def __init__(self, title: str = "") -> None:
        self._title = title
        self._shown: object = None

    def __call__(self, progress: Progress) -> None:
        global _bar
        stage, detail = progress.stage, progress.detail
        if stage == "load" and detail == "reading the weights":
            return  # over before anyone could read it
        if not sys.stderr.isatty():
            if stage != "transcribe" and self._shown != (stage, detail):
                say(f"{stage}: {detail}")
            self._shown = (stage, detail)
            return
        if self._shown != stage:
            from tqdm import tqdm

            self.__exit__()
            counts = "{n_fmt}/{total_fmt}" + {"download": "B", "transcribe": " s"}.get(stage, "")
            layout = "{desc} {percentage:3.0f}%|{bar}| " + counts + " [{elapsed}]"
            # tqdm shows nothing on a terminal that reports no size.
            size = {} if all(os.get_terminal_size(2)) else {"ncols": 80, "nrows": 24}
            _bar = tqdm(bar_format=layout, unit_scale=stage == "download", leave=False, **size)
            self._shown = stage
        _bar.n, _bar.total = round(progress.done), progress.total and round(progress.total)
        _bar.set_description_str(detail or self._title)

    def __enter__(self) -> "ProgressBars":
        return self

    def __exit__(self, *_: object) -> None:
        global _bar
        if _bar is not None:
            _bar.close()
        _bar = self._shown = None
