"""What became of each input of `run`: warnings, the closing summary and the --table file."""

import csv
import io
import logging
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from whisper_ane.cli.inputs import Input, Search
from whisper_ane.cli.outputs import Outputs
from whisper_ane.cli.terminal import complain, say
from whisper_ane.common.errors import StorageError
from whisper_ane.common.files import write_output
from whisper_ane.output.formats import clock, line_of
from whisper_ane.transcribe.policy import CURES
from whisper_ane.transcribe.results import Result, Skipped

COLUMNS = (
    "file", "status", "duration", "language", "speakers", "seconds_without_text", "outputs",
    "error", "text",
)  # fmt: skip
_LONGEST_CELL = 32_000  # characters; Excel holds 32,767
_MOST_NAMED = 10
# Sound without text is worth a warning from this many seconds, or this share of a short recording.
_NOTABLE_SECONDS, _NOTABLE_SHARE = 5.0, 0.25

log = logging.getLogger(__name__)


def warn_about_skipped_sound(name: str, result: Result) -> None:
    """One warning for each reason that matters, with its cure."""
    total = _seconds(result.skipped)
    if total < max(1.0, min(_NOTABLE_SECONDS, _NOTABLE_SHARE * result.duration)):
        return
    by_reason: dict[str, list[Skipped]] = defaultdict(list)
    for stretch in result.skipped:
        by_reason[stretch.reason].append(stretch)
    for reason, stretches in by_reason.items():
        if _seconds(stretches) < total / 10:
            continue
        longest = max(stretches, key=lambda stretch: stretch.end - stretch.start)
        where = "the longest stretch is " if len(stretches) > 1 else ""
        where += f"{_time(longest.start)} to {_time(longest.end)}"
        cure, *keywords = CURES[reason]
        message = f"%.0f s of %s gave no text (%s; %s). {cure}"
        log.warning(message, _seconds(stretches), name, reason, where, *keywords)


class Report:
    def __init__(self, search: Search, outputs: Outputs, table: Path | None) -> None:
        self._search, self._outputs, self._table = search, outputs, table
        # An input stays unfinished if the run is interrupted before its turn.
        self._rows = {item: {"file": item.path, "status": "unfinished"} for item in search.inputs}
        self._seconds_done = 0.0
        if table:
            _require_writable(table)

    def done(self, item: Input, result: Result) -> None:
        self._seconds_done += result.duration
        self._note(item, "done", result)

    def skipped(self, item: Input) -> None:
        self._note(item, "skipped", None)

    def failed(self, item: Input, error: Exception) -> None:
        complain(error)
        self._rows[item].update(status="failed", error=str(error))

    @property
    def failures(self) -> list[str]:
        return [row["file"] for row in self._rows.values() if row["status"] == "failed"]

    def finish(self) -> None:
        if {row["status"] for row in self._rows.values()} == {"unfinished"}:
            return  # the run never began, so an earlier table is worth more
        if self._search.searched_folders or len(self._rows) > 1:
            say(self._summary())
        if self._table:
            write_output(self._table, self._csv().encode(errors="backslashreplace"))

    def _note(self, item: Input, status: str, result: Result | None) -> None:
        row = self._rows[item]
        row["status"] = status
        if self._table:
            row["outputs"] = "; ".join(map(str, self._outputs.paths(item).values()))
            if result is not None:
                row.update(_describe(result))

    def _summary(self) -> str:
        counts = Counter(row["status"] for row in self._rows.values())
        parts = [f"{counts[status]} {status}" for status in ("done", "skipped", "failed")]
        if counts["done"]:
            parts[0] += f" ({_time(self._seconds_done)} of audio)"
        if counts["unfinished"]:
            parts.append(f"{counts['unfinished']} unfinished")
        lines = [f"Files: {', '.join(parts)}."]
        if self.failures:
            lines.append(f"Failed: {_first_few(self.failures)}")
        if others := self._search.passed_over:
            kinds = Counter(map(_kind_of, others)).most_common()
            listed = _first_few([f"{count} {kind}" for kind, count in kinds])
            lines.append(
                f"Passed over as not audio or video: {len(others)} ({listed}). "
                "Name a file to have it tried."
            )
        return "\n".join(lines)

    def _csv(self) -> str:
        text = io.StringIO()
        writer = csv.DictWriter(text, COLUMNS)
        writer.writeheader()
        for row in self._rows.values():
            writer.writerow({column: _cell(value) for column, value in row.items()})
        return text.getvalue()


def _require_writable(path: Path) -> None:
    """The table is written last, and a long run should not end in this error."""
    nearest = next(place for place in (path, *path.absolute().parents) if os.path.exists(place))
    is_right_kind = nearest.is_dir() != (nearest == path)
    if not (is_right_kind and os.access(nearest, os.W_OK)):
        raise StorageError(f"Cannot write {path}. Name a file in a place that you can write to.")


def _seconds(stretches: Sequence[Skipped]) -> float:
    return sum(stretch.end - stretch.start for stretch in stretches)


def _time(seconds: float) -> str:
    return clock(round(seconds))[:-4]


def _describe(result: Result) -> dict[str, str]:
    speakers = {segment.speaker for segment in result.segments if segment.speaker}
    return {
        "duration": f"{result.duration:.2f}",
        "language": result.language or "",
        "speakers": str(len(speakers) or ""),
        "seconds_without_text": f"{_seconds(result.skipped):.2f}",
        "text": " ".join(map(line_of, result.segments))[: _LONGEST_CELL + 1],
    }


def _cell(text: str) -> str:
    if len(text) > _LONGEST_CELL:
        text = text[: _LONGEST_CELL - 1] + "…"
    # A spreadsheet would run such a cell as a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _kind_of(path: Path) -> str:
    if path.is_dir():
        return "linked folder"
    return path.suffix.lower() or "without a suffix"


def _first_few(names: list[str]) -> str:
    shown = ", ".join(names[:_MOST_NAMED])
    return f"{shown} and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else shown
