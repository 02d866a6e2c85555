"""What became of each input."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from whisper_ane.archive.inputs import Found
from whisper_ane.common.errors import WhisperAneError
from whisper_ane.output import talk_time_text
from whisper_ane.output.formats import clock, line_of
from whisper_ane.transcribe.policy import CURES
from whisper_ane.transcribe.results import Result, Segment, Skipped

Status = Literal["done", "skipped", "failed", "unfinished"]

_MOST_NAMED = 10
# Sound without text is worth a warning from this many seconds, or this share of a short recording.
_NOTABLE_SECONDS, _NOTABLE_SHARE = 5.0, 0.25

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Entry:
    """One input, with the table's columns. What is not known is None."""

    file: str
    status: Status = "unfinished"
    outputs: list[Path] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)  # earlier files that made room for the outputs
    error: WhisperAneError | None = None
    duration: float | None = None
    language: str | None = None
    speakers: int | None = None
    seconds_without_text: float | None = None
    talk_time: str | None = None
    text: str | None = field(default=None, repr=False)
    # An archive's results would fill the memory, so one that is in files stays only for `on_file`.
    result: Result | None = field(default=None, repr=False)

    def describe(self, result: Result) -> None:
        vars(self).update(figures_of(result))
        self.talk_time = talk_time_text(result) or None
        self.text = " ".join(map(line_of, result.segments))

    def announce(self, on_file: "OnFile | None") -> None:
        if on_file:
            on_file(self)
        if self.outputs:
            self.result = None


OnFile = Callable[[Entry], object]
OnSegment = Callable[[Entry, Segment], object]


class Report:
    """An entry for each input, in order. As text, it is the summary that `run` prints."""

    def __init__(self, found: Found) -> None:
        self.entries = [Entry(item.path) for item in found.inputs]
        self.passed_over, self.problems = found.passed_over, found.problems
        self.is_of_many = found.has_folders or len(self.entries) > 1

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def done(self) -> list[Entry]:
        return self._with_status("done")

    @property
    def skipped(self) -> list[Entry]:
        return self._with_status("skipped")

    @property
    def failed(self) -> list[Entry]:
        return self._with_status("failed")

    @property
    def unfinished(self) -> list[Entry]:
        return self._with_status("unfinished")

    @property
    def ok(self) -> bool:
        return not (self.problems or self.failed or self.unfinished)

    def _with_status(self, status: Status) -> list[Entry]:
        return [entry for entry in self.entries if entry.status == status]

    def __str__(self) -> str:
        done = f"{len(self.done)} done"
        if self.done:
            done += f" ({time_of(sum(entry.duration or 0 for entry in self.done))} of audio)"
        unfinished = f", {len(self.unfinished)} unfinished" if self.unfinished else ""
        lines = [
            f"Files: {done}, {len(self.skipped)} skipped, {len(self.failed)} failed{unfinished}."
        ]
        if self.failed:
            lines.append(f"Failed: {_first_few([entry.file for entry in self.failed])}")
        if self.passed_over:
            kinds = Counter(map(_kind_of, self.passed_over)).most_common()
            listed = _first_few([f"{count} {kind}" for kind, count in kinds])
            lines.append(
                f"Passed over as not audio or video: {len(self.passed_over)} ({listed}). "
                "Name a file to have it tried."
            )
        return "\n".join(lines)


def figures_of(result: Result) -> dict[str, Any]:
    """The fields of an entry that give away nothing of what was said, or by whom."""
    return {
        "duration": float(result.duration),
        "language": result.language,
        "speakers": len({segment.speaker for segment in result.segments} - {None}) or None,
        "seconds_without_text": float(_seconds(result.skipped)),
    }


def warn_about_skipped_sound(name: str, result: Result) -> None:
    """One warning for each reason that matters, with its cure."""
    total = _seconds(result.skipped)
    if result.segments and total < max(
        1.0, min(_NOTABLE_SECONDS, _NOTABLE_SHARE * result.duration)
    ):
        return
    by_reason: dict[str, list[Skipped]] = defaultdict(list)
    for stretch in result.skipped:
        by_reason[stretch.reason].append(stretch)
    for reason, stretches in by_reason.items():
        if _seconds(stretches) < total / 10:
            continue
        longest = max(stretches, key=lambda stretch: stretch.end - stretch.start)
        where = "the longest stretch is " if len(stretches) > 1 else ""
        where += f"{time_of(longest.start)} to {time_of(longest.end)}"
        cure, *keywords = CURES.get(reason, ("",))
        message = f"%.0f s of %s gave no text (%s; %s). {cure}".rstrip()
        log.warning(message, max(1, _seconds(stretches)), name, reason, where, *keywords)


def time_of(seconds: float) -> str:
    return clock(round(seconds))[:-4]


def _seconds(stretches: Sequence[Skipped]) -> float:
    return sum(stretch.end - stretch.start for stretch in stretches)


def _kind_of(path: Path) -> str:
    if path.is_dir():
        return "linked folder"
    return path.suffix.lower() or "without a suffix"


def _first_few(names: list[str]) -> str:
    shown = ", ".join(names[:_MOST_NAMED])
    return f"{shown} and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else shown
