"""A file of replacements: typed with arrows, or saved from a spreadsheet."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

from whisper_ane.common.errors import OptionError
from whisper_ane.common.files import StrPath, as_path, read_text
from whisper_ane.text.replacements import phrase_key

_ARROW = re.compile(r"=+>|-+>|→")
_NO_RULE = re.compile(r'"?# |#$|sep=.$')  # a comment, or Excel's hint
_OLD = {"from", "old", "wrong", "find", "search", "heard", "original", "before", "incorrect"}
_NEW = {"to", "new", "right", "replace", "replace with", "replacement", "correct", "after"}
_TITLE_ROWS = 6  # at most, above a header


class _Row(NamedTuple):
    line: int
    cells: list[str]
    has_arrow: bool = False


def read_replacements(path: StrPath) -> dict[str, str]:
    """A phrase alone on a line fixes its capitals. A header, and any title above it, is dropped."""
    lines = ["" if _NO_RULE.match(line) else line for line in read_text(path).split("\n")]
    # Where two separators fit equally well, the first wins.
    separators = ";,\t=|" if as_path(path).suffix.lower() == ".csv" else "\t;=|,"
    held = [mark for mark in separators if any(mark in line for line in lines)]
    tables = (_table_rows(lines, mark) for mark in held or ",")
    rows = max(tables, key=lambda rows: sum(len(row.cells) > 1 for row in rows))
    if any(map(_has_arrow, lines)) and _under_header(rows) is None:
        rows = _arrow_rows(lines)
    pairs: dict[str, tuple[str, str]] = {}
    for line, cells, has_arrow in rows if (body := _under_header(rows)) is None else body:
        old, new, *more = *cells, ""
        key = phrase_key(old)
        if any(more) or not key or "\n" in old + new:
            raise OptionError(
                f"Line {line} of {path} is not one pair: {lines[line - 1][:60]!r}. "
                "Write it as: wrong => right"
            )
        # An empty cell deletes a phrase, unless that has capitals to fix.
        if not new and not has_arrow and (len(cells) == 1 or old != old.lower()):
            new = old
        if pairs.setdefault(key, (old, new))[1] != new:
            raise OptionError(f"{path} replaces {old!r} in two ways. Remove one (line {line}).")
    if not pairs:
        raise OptionError(f"{path} holds no replacements. Write a line each: wrong => right")
    return dict(pairs.values())


def _has_arrow(line: str) -> bool:
    return bool(_ARROW.search(line) and _ARROW.search(re.sub(r'"[^"]*"', "", line)))


def _arrow_rows(lines: Sequence[str]) -> list[_Row]:
    """Among arrows, a comma is text. Only a tab parts two phrases as well."""
    rows = []
    for number, line in enumerate(lines, 1):
        has_arrow = _has_arrow(line)
        cells = _ARROW.split(line) if has_arrow else line.strip().split("\t")
        rows.append(_Row(number, [re.sub(r'^"(.*)"$', r"\1", c.strip()) for c in cells], has_arrow))
    return [row for row in rows if any(row.cells)]


def _table_rows(lines: Sequence[str], separator: str) -> list[_Row]:
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    rows, first = [], 1
    try:
        for cells in reader:
            rows.append(_Row(first, [cell.strip() for cell in cells]))
            first = reader.line_num + 1
    except csv.Error:  # a cell of more than 128 kB
        rows.append(_Row(first, ["", "?"]))
    rows = [row for row in rows if any(row.cells)]
    if len(rows) > 1 and not any(row.cells[0] for row in rows):  # the table begins in column B
        rows = [row._replace(cells=row.cells[1:]) for row in rows]
    return _with_names_whole(rows, lines) if separator == "," else rows


def _with_names_whole(rows: list[_Row], lines: Sequence[str]) -> list[_Row]:
    """A line such as "Smith, John" is one phrase, unless the others have that space too."""
    pairs = {row.line: lines[row.line - 1] for row in rows if len(row.cells) > 1}
    spaced = {number for number, line in pairs.items() if re.match(r'[^",]+, [^"]', line)}
    names = {number for number in spaced if pairs[number].lstrip()[0].isupper()}
    is_style = names < spaced and 2 * len(spaced - names) > len(pairs) - len(names)
    if is_style or _under_header([row for row in rows if row.line in spaced]) is not None:
        return rows
    return [_Row(r.line, [pairs[r.line].strip(" ,")]) if r.line in names else r for r in rows]


def _under_header(rows: list[_Row]) -> list[_Row] | None:
    """A header says which two columns count, in whatever order they stand."""
    for at, header in enumerate(rows[:_TITLE_ROWS]):
        names = [name.casefold() for name in header.cells]
        old, new = ([i for i, name in enumerate(names) if name in side] for side in (_OLD, _NEW))
        if len(old) == len(new) == 1:
            return [
                row._replace(
                    cells=[row.cells[i] for i in (*old, *new) if i < len(row.cells)] or [""]
                )
                for row in rows[at + 1 :]
            ]
        if header.has_arrow:  # a rule, not a title
            break
    return None
