"""Finished windows on disk, so that an interrupted transcription can go on where it stopped.

A line of JSON with the format version and a key, then a line per window, and one for each stretch
that was diarized.
"""

import json
import logging
import math
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from types import UnionType
from typing import Any, BinaryIO, get_args, get_origin, get_type_hints

from whisper_ane.common.files import remove, writing
from whisper_ane.transcribe.results import Segment, Skipped, Word
from whisper_ane.transcribe.state import State, Step

FORMAT_VERSION = 1

log = logging.getLogger(__name__)


class Journal:
    """`key` stands for the input, the model and the options: under another key it starts afresh.

    `earlier_keys` are what earlier releases would have called the same job.
    """

    def __init__(self, path: Path, key: str, earlier_keys: Iterable[str] = ()) -> None:
        self._path, self._header = path, _header(key)
        self._steps: list[tuple[int | None, Step]] = []
        self.checkpoints: list[dict[str, Any]] = []  # the diarizer's, which checks them itself
        self._valid_bytes = 0
        with suppress(OSError), path.open("rb") as file:
            if file.readline() in (self._header, *map(_header, earlier_keys)):
                self._read_steps(file)

    def _read_steps(self, file: BinaryIO) -> None:
        self._valid_bytes = file.tell()
        # A crash may have torn the last line, which is no cause for a warning.
        while (line := file.readline()).endswith(b"\n"):
            try:
                entry = json.loads(line)
                if "speakers" in entry:
                    self.checkpoints.append(entry["speakers"])
                else:
                    self._steps.append(_parse(entry))
            except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
                log.warning(
                    "Line %d of the journal %s is damaged. The work from there on is done again.",
                    len(self._steps) + len(self.checkpoints) + 2,
                    self._path,
                )
                return
            self._valid_bytes += len(line)

    def position(self) -> int:
        """Samples that an earlier run got through."""
        return self._steps[-1][1].state.position if self._steps else 0

    def steps(self, channel: int | None) -> list[Step]:
        return [step for its_channel, step in self._steps if its_channel == channel]

    def append(self, channel: int | None, step: Step) -> None:
        entry = {"channel": channel, "segments": step.segments, "skipped": step.skipped}
        self._write(_line({**entry, "state": asdict(step.state)}))

    def append_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._write(_line({"speakers": checkpoint}))

    def _write(self, line: bytes) -> None:
        data = line if self._valid_bytes else self._header + line
        with writing(self._path), self._path.open("ab") as file:
            file.truncate(self._valid_bytes)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        self._valid_bytes += len(data)

    def discard(self) -> None:
        remove(self._path)


def _header(key: str) -> bytes:
    return _line({"format_version": FORMAT_VERSION, "key": key})


def _line(entry: object) -> bytes:
    return json.dumps(entry).encode() + b"\n"


def _parse(entry: dict[str, Any]) -> tuple[int | None, Step]:
    entry["state"].pop("has_timestamps", None)  # the first release stored it; now the model knows
    state = State(**entry["state"])
    segments = [Segment.from_dict(segment) for segment in entry["segments"]]
    skipped = [Skipped._with_keys(stretch) for stretch in entry.get("skipped", ())]
    words: list[Word] = [word for segment in segments for word in segment.words]
    for record in (state, *segments, *words, *skipped):
        for name, hint in get_type_hints(type(record)).items():
            if not _is_a(getattr(record, name), hint):
                raise TypeError(name)
    if state.position < 0 or not _is_a(entry["channel"], int | None):
        raise ValueError(entry)
    return entry["channel"], Step(segments, state, skipped)


def _is_a(value: Any, hint: Any) -> bool:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is UnionType:
        return any(_is_a(value, each) for each in arguments)
    if origin is list:
        return isinstance(value, list) and all(_is_a(item, arguments[0]) for item in value)
    if origin is dict:
        return isinstance(value, dict) and _is_a(list(value.values()), list[arguments[1]])  # type: ignore[valid-type]
    if hint is float:
        return isinstance(value, int | float) and math.isfinite(value)
    return isinstance(value, origin or hint)
