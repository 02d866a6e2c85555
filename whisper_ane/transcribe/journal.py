"""Finished windows on disk, so that an interrupted transcription can go on where it stopped.

A line of JSON with the format version and a key, then a line per window.
"""

import json
import os
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from whisper_ane.common.files import remove, writing
from whisper_ane.transcribe.context import State
from whisper_ane.transcribe.pipeline import Step
from whisper_ane.transcribe.results import Segment

FORMAT_VERSION = 1


class Journal:
    """`key` stands for the input, the model and the options: under another key it starts afresh."""

    def __init__(self, path: Path, key: str) -> None:
        self._path = path
        self._header = _line({"format_version": FORMAT_VERSION, "key": key})
        self._steps: list[tuple[int | None, Step]] = []
        self._sound_bytes = 0
        # A crash may have torn the last line. All before it is good.
        with suppress(OSError, ValueError, KeyError, TypeError), path.open("rb") as file:
            if file.readline() != self._header:
                return
            self._sound_bytes = len(self._header)
            while (line := file.readline()).endswith(b"\n"):
                entry = json.loads(line)
                segments = [Segment.from_dict(segment) for segment in entry["segments"]]
                self._steps.append((entry["channel"], Step(segments, State(**entry["state"]))))
                self._sound_bytes += len(line)

    def position(self) -> int:
        """Samples that an earlier run got through."""
        return self._steps[-1][1].state.position if self._steps else 0

    def steps(self, channel: int | None) -> list[Step]:
        return [step for its_channel, step in self._steps if its_channel == channel]

    def append(self, channel: int | None, step: Step) -> None:
        line = _line({"channel": channel, "segments": step.segments, "state": asdict(step.state)})
        data = line if self._sound_bytes else self._header + line
        with writing(self._path), self._path.open("ab") as file:
            file.truncate(self._sound_bytes)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        self._sound_bytes += len(data)

    def discard(self) -> None:
        remove(self._path)


def _line(entry: object) -> bytes:
    return json.dumps(entry).encode() + b"\n"
