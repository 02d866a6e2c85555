"""What became of each input of `run`: the closing summary and the --table file."""

import csv
import io
from collections import Counter
from pathlib import Path

from whisper_ane.cli.inputs import Input, Search
from whisper_ane.cli.outputs import Outputs
from whisper_ane.cli.terminal import complain, say
from whisper_ane.common.files import write_output
from whisper_ane.output.formats import clock, line_of
from whisper_ane.transcribe.results import Result

COLUMNS = (
    "file", "status", "duration", "language", "speakers", "seconds_without_text", "outputs",
    "error", "text",
)  # fmt: skip
_LONGEST_CELL = 32_000  # characters; Excel holds 32,767
_MOST_NAMED = 10


class Report:
    def __init__(self, search: Search, outputs: Outputs, table: Path | None) -> None:
        self._search, self._outputs, self._table = search, outputs, table
        # An input stays unfinished if the run is interrupted before its turn.
        self._rows = {item: {"file": item.path, "status": "unfinished"} for item in search.inputs}
        self._seconds_done = 0.0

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
            parts[0] += f" ({clock(round(self._seconds_done))[:-4]} of audio)"
        if counts["unfinished"]:
            parts.append(f"{counts['unfinished']} unfinished")
        lines = [f"Files: {', '.join(parts)}."]
        if self.failures:
            lines.append(f"Failed: {_first_few(self.failures)}")
        if others := self._search.passed_over:
            kinds = Counter(map(_kind_of, others)).most_common()
            lines.append(
                f"{len(others)} passed over as not audio or video: "
                f"{_first_few([f'{count} {kind}' for kind, count in kinds])}. "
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


def _describe(result: Result) -> dict[str, str]:
    speakers = {segment.speaker for segment in result.segments if segment.speaker}
    return {
        "duration": f"{result.duration:.2f}",
        "language": result.language or "",
        "speakers": str(len(speakers) or ""),
        "seconds_without_text": f"{sum(each.end - each.start for each in result.skipped):.2f}",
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
