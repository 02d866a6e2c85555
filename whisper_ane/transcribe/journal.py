"""Finished windows on disk, so that an interrupted transcription can go on where it stopped.

A line of JSON with the format version and a key, then a line per window, and one for each stretch
that was diarized.
"""

import json
import logging
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, BinaryIO, NamedTuple

import msgspec

from whisper_ane.common.files import remove, writing
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.transcribe.results import Segment, Skipped, Word

FORMAT_VERSION = 1

log = logging.getLogger(__name__)


class State(msgspec.Struct):
    """What a channel needs in order to go on."""

    position: Annotated[int, msgspec.Meta(ge=0)] = 0  # samples
    language: str | None = None  # None until it is settled
    history: list[int] | None = None  # the next window's previous text; None until there is text
    last_speech: float = 0.0
    encoders: list[str] = []
    compute_units: list[str] = []
    # Until the language is settled: each candidate's score, and the seconds of speech behind them.
    language_scores: dict[str, float] = {}
    language_seconds: float = 0.0
    latest_language: str | None = None  # differs from `language` after a change
    languages_heard: list[str] = []  # beyond doubt, with `multilingual`
    first_text: list[int] = msgspec.field(default_factory=list, name="opening")  # shows the style
    first_language: str | None = msgspec.field(default=None, name="opening_language")
    ignores_style: bool = False  # a prompt brought no punctuation, as with some fine-tunes

    @property
    def likeliest_language(self) -> str | None:
        scores = self.language_scores
        return self.language or max(scores, key=scores.__getitem__, default=None)


class Step(NamedTuple):
    """What one planned window gave, and the state to resume from after it."""

    segments: list[Segment]
    state: State
    skipped: Sequence[Skipped] = ()
    language: str | None = None  # of the segments
    encoded: EncodedWindow | None = None  # of a window that is not final, for the next to extend


class _StoredStep(msgspec.Struct):
    channel: int | None
    segments: list[dict[str, Any]]
    state: State
    skipped: list[Skipped] = []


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
                entry = msgspec.json.decode(line, type=dict[str, Any])
                if "speakers" in entry:
                    self.checkpoints.append(entry["speakers"])
                else:
                    self._steps.append(_parse(entry))
            except (msgspec.DecodeError, RecursionError):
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
        self._write(_line({**entry, "state": msgspec.to_builtins(step.state)}))

    def append_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._write(_line({"speakers": checkpoint}))

    def _write(self, line: bytes) -> None:
        data = line if self._valid_bytes else self._header + line
        with writing(self._path), open(self._path, "ab", opener=_private) as file:
            file.truncate(self._valid_bytes)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        self._valid_bytes += len(data)

    def discard(self) -> None:
        remove(self._path)


def _private(path: str, flags: int) -> int:
    """The diarizer's checkpoints describe people's voices."""
    return os.open(path, flags, 0o600)


def _header(key: str) -> bytes:
    return _line({"format_version": FORMAT_VERSION, "key": key})


def _line(entry: object) -> bytes:
    return json.dumps(entry).encode() + b"\n"


def _parse(entry: dict[str, Any]) -> tuple[int | None, Step]:
    stored = msgspec.convert(entry, _StoredStep)
    # Converting only checks them: it would drop their optional keys.
    for segment in stored.segments:
        msgspec.convert((segment, segment.get("words", [])), tuple[Segment, list[Word]])
    segments = [Segment.from_dict(segment) for segment in stored.segments]
    skipped = [Skipped._with_keys(stretch) for stretch in entry.get("skipped", ())]
    return stored.channel, Step(segments, stored.state, skipped)
