"""--replacements and --speaker-names, as people type them."""

import argparse
import csv
import logging
import re

from whisper_ane.common.errors import OptionError
from whisper_ane.common.files import read_text
from whisper_ane.output.corrections import Replacer, names_by_label, rename_speakers, replace_words
from whisper_ane.transcribe.results import Result, Segment

_ARROW = re.compile(r"\s*(?:=+>|-+>|→)\s*")
_SEPARATORS = "\t=;|,"  # a line's own is the first of these that it holds
_OLD = {"from", "old", "wrong", "find", "search", "heard", "original", "before", "incorrect"}
_NEW = {"to", "new", "right", "replace", "replace with", "replacement", "correct", "after"}

Row = tuple[int, list[str]]  # a line's number and its fields

log = logging.getLogger(__name__)


def add_correction_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("corrections").add_argument
    add("--replacements", metavar="FILE", help="spellings to fix, a line each: wrong => right")
    add(
        "--speaker-names",
        metavar="NAMES",
        help="Ann,Bob in the order of first speaking, or SPEAKER_01=Bob",
    )


def read_replacements(path: str) -> dict[str, str]:
    """A phrase alone on a line fixes its capitals. A header, and any title above it, is dropped."""
    pairs: dict[str, tuple[str, str]] = {}
    lines = [line.strip() for line in read_text(path).splitlines()]
    rows = [(n, _fields(line)) for n, line in enumerate(lines, 1) if not line.startswith("# ")]
    rows = [(number, fields) for number, fields in rows if any(fields)]
    for number, fields in _under_header(rows):
        if len(fields) > 2 or not fields[0]:
            raise OptionError(
                f"Line {number} of {path} is not one pair: {lines[number - 1][:60]!r}. "
                "Write it as: wrong => right"
            )
        old, new = fields[0], fields[-1]
        if pairs.setdefault(old.casefold(), (old, new))[1] != new:
            raise OptionError(f"{path} replaces {old!r} in two ways. Remove one (line {number}).")
    if not pairs:
        raise OptionError(f"{path} holds no replacements. Write a line each: wrong => right")
    return dict(pairs.values())


def _fields(line: str) -> list[str]:
    if _ARROW.search(line):
        return _ARROW.split(line)
    separator = next((mark for mark in _SEPARATORS if mark in line), ",")
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # a line of more than 128 kB
        cells = ["", line]
    fields = [cell.strip() for cell in cells]
    while fields and not fields[-1]:  # a spreadsheet's empty cells
        fields.pop()
    return fields


def _under_header(rows: list[Row]) -> list[Row]:
    """A header says which two columns count, in whatever order they stand."""
    for at, (_, header) in enumerate(rows[:4]):
        names = [name.casefold() for name in header]
        old, new = ([i for i, name in enumerate(names) if name in side] for side in (_OLD, _NEW))
        if len(old) == len(new) == 1:
            return [
                (number, [fields[i] for i in (*old, *new) if i < len(fields)] or [""])
                for number, fields in rows[at + 1 :]
            ]
    return rows


def parse_names(text: str) -> dict[str, str] | list[str]:
    items = [item.strip() for item in re.split(r"[,;\n]", text)]
    pairs = [item.split("=", 1) for item in items if item]
    lengths = {len(pair) for pair in pairs}
    if len(lengths) != 1:
        raise OptionError(
            f"speaker_names cannot be {text!r}. Give names in order, as Ann,Bob, or a label with "
            "each, as SPEAKER_00=Ann,SPEAKER_01=Bob."
        )
    return items if lengths == {1} else {label.strip(): name.strip() for label, name in pairs}


class Corrections:
    def __init__(self, arguments: argparse.Namespace) -> None:
        path, names = arguments.replacements, getattr(arguments, "speaker_names", None)
        self._replacements = {} if path is None else read_replacements(path)
        self._replace = Replacer(self._replacements)
        self.names = {} if names is None else parse_names(names)
        names_by_label(self.names)  # a wrong one is refused before any long work

    def of_result(self, result: Result) -> Result:
        if self._replacements:
            result = replace_words(result, self._replacements)
        if self.names:
            labels = dict.fromkeys(segment.who for segment in result.segments if segment.who)
            result = rename_speakers(result, self.names)
            self._warn_of_unused_names(result, list(labels))
        return result

    def of_segment(self, segment: Segment) -> Segment:
        """For text that is shown before the rest is known."""
        (corrected,) = rename_speakers(Result([segment], None), self.names).segments or [segment]
        return Segment.from_dict({**corrected, "text": self._replace([segment.text])[0]})

    def _warn_of_unused_names(self, result: Result, labels: list[str]) -> None:
        used = {segment.speaker for segment in result.segments}
        names = self.names.values() if isinstance(self.names, dict) else self.names
        if unused := [name for name in names if name and name not in used]:
            message = "No speaker was named %s. The speakers are: %s."
            log.warning(message, " or ".join(unused), ", ".join(labels) or "none; use --diarize")
