"""A CSV file with a row for each input. What an earlier one knew of an input is not lost."""

import csv
import hashlib
import io
import os
import re
from collections.abc import Mapping
from pathlib import Path

from whisper_ane.archive.inputs import Input
from whisper_ane.archive.outputs import Outputs
from whisper_ane.archive.report import Entry
from whisper_ane.common.errors import OptionError, StorageError
from whisper_ane.common.files import read_text
from whisper_ane.common.guard import record_of
from whisper_ane.output.formats import cell

COLUMNS = (
    "file", "status", "duration", "language", "speakers", "seconds_without_text", "outputs",
    "error", "text", "talk_time", "recording",
)  # fmt: skip
_ABOUT_THIS_RUN = ("file", "status", "outputs", "error")
# A spreadsheet may have saved it with another separator, and a user may have added a title.
_HEADER = re.compile(r'^[ "]*file[ "]*([,;\t])[ "]*status\b', re.I | re.M)
_LONGEST_CELL = 32_000  # characters; Excel holds 32,767
_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")  # a spreadsheet takes 12e4 for a number

Row = dict[str, str]


def require_writable(path: Path) -> None:
    """The table is written last, and a long run should not end in this error."""
    nearest = next(place for place in (path, *path.absolute().parents) if os.path.exists(place))
    is_right_kind = nearest.is_dir() != (nearest == path)
    if not (is_right_kind and os.access(nearest, os.W_OK)):
        raise StorageError(f"Cannot write {path}. Name a file in a place that you can write to.")


def write_table(
    path: Path, entries: Mapping[Input, Entry], outputs: Outputs, is_adding: bool
) -> None:
    """When adding to an archive, other recordings' rows stay. Else the guard keeps their table."""
    record, earlier = record_of(path), _read(path)
    may_copy = not outputs.may_leak(path)
    by_key = {_key(row): row for row in earlier}
    rows, replaced = [], set()
    for item, entry in entries.items():
        row = _row(item, entry)
        # A row of release 0.1.0 has no recording, and so is known by its file.
        keys = [key for key in (_key(row), row["file"]) if key in by_key]
        if keys and may_copy and entry.status != "done":
            old = by_key[keys[0]]
            row = {**{k: v for k, v in old.items() if k not in _ABOUT_THIS_RUN}, **row}
        if "text" in row and item.digest:
            replaced.update(keys)
        rows.append(row)
    present = {*map(_key, rows), *replaced}
    others = [row for row in earlier if _key(row) not in replaced]
    if is_adding and may_copy:
        rows += [row for row in others if _key(row) not in present and _is_worth_keeping(row)]
    texts = {row.get("text") for row in rows}
    loses_text = any(row["text"] and row["text"] not in texts for row in others)
    content = _csv(rows)
    # A table that still tells of all that the last one did counts as made from the same source.
    source = record.source if record and not loses_text else hashlib.sha256(content).hexdigest()
    outputs.write_file(path, content, source)


def _key(row: Row) -> str:
    return row.get("recording") or row["file"]


def _is_worth_keeping(row: Row) -> bool:
    return bool(row.get("text") or row.get("outputs"))


def _row(item: Input, entry: Entry) -> Row:
    """Without the cells that are not known."""
    values = {
        **vars(entry),
        "outputs": "; ".join(map(str, entry.outputs)),
        "recording": item.digest and item.digest[:16].translate(_AS_LETTERS),
    }
    return {column: _as_cell(values[column]) for column in COLUMNS if values[column] is not None}


def _as_cell(value: object) -> str:
    text = f"{value:.2f}" if isinstance(value, float) else str(value)
    if len(text) > _LONGEST_CELL:
        text = text[: _LONGEST_CELL - 1] + "…"
    return cell(text)


def _read(path: Path) -> list[Row]:
    """Nothing if it is not one of our tables. The guard keeps such a file."""
    try:
        text = read_text(path) if path.is_file() else ""
        if not (header := _HEADER.search(text)):
            return []
        lines = io.StringIO(text[header.start() :])
        table = csv.DictReader(lines, delimiter=header[1], skipinitialspace=True)
        table.fieldnames = [name.strip().lower() for name in table.fieldnames or ()]
        rows = list(table)
    except (OptionError, csv.Error):
        return []
    return [
        {column: cell(row.get(column) or "") for column in COLUMNS}
        for row in rows
        if row.get("file") and row.get("status")
    ]


def _csv(rows: list[Row]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")
