"""What `skip_existing` finds under an input's name, and whether it was made from that input.

Recorders use the same names again and again, so a name alone cannot tell.
"""

import hashlib
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from whisper_ane.archive.inputs import STDIN, Input, numbered_names
from whisper_ane.archive.outputs import UNKNOWN_RECORDING, Outputs
from whisper_ane.archive.report import Entry
from whisper_ane.archive.transcripts import read_transcript
from whisper_ane.common.errors import OptionError
from whisper_ane.common.files import name_key
from whisper_ane.common.guard import can_keep_records, record_of
from whisper_ane.output import load_result
from whisper_ane.transcribe.results import Result

log = logging.getLogger(__name__)


class Existing:
    """The files under one name."""

    def __init__(self, outputs: Outputs, item: Input, name: Path | None = None) -> None:
        self._outputs, self._item = outputs, item
        self._named = Input(item.path, name or item.output)
        self.json = outputs.path(self._named, "json")
        paths = {**outputs.paths(self._named), "json": self.json}
        self._records = {name: record_of(p) for name, p in paths.items() if os.path.exists(p)}

    def _is_from_input(self, format: str) -> bool | None:
        """None if nothing tells."""
        item, record = self._item, self._records.get(format)
        if item.path != STDIN and not os.path.exists(item.path):
            return None  # the outputs are all that is left
        if record and record.digest is None:
            return record.source == _sampled_digest(item.path) if record.source else None
        if record and not (record.source or "").startswith(UNKNOWN_RECORDING):
            return record.source is not None and record.source == item.digest
        if format != "json":
            return self._is_from_input("json")
        stored = self._result and self._result.audio_sha256
        return stored == item.digest if stored else None

    def _counts(self, format: str) -> bool:
        """A file of unknown origin is taken to be the input's, unless we could not have known."""
        if format not in self._records:
            return False
        is_from_input = self._is_from_input(format)
        return can_keep_records() if is_from_input is None else is_from_input

    @cached_property
    def _result(self) -> Result | None:
        try:
            return load_result(self.json) if "json" in self._records else None
        except OptionError as error:
            log.warning("The saved result is not used. %s", error)
            return None

    def is_taken(self) -> bool:
        """Whether another recording's outputs have this name."""
        there = [name for name in self._outputs.formats if name in self._records]
        return any(self._is_from_input(name) is False for name in there)

    def is_free(self) -> bool:
        """Whether the name has no files, or only the input's."""
        return all(map(self._is_from_input, self._records))

    def is_certain(self) -> bool:
        return all(map(self._is_from_input, self._outputs.formats))

    def missing(self) -> list[str]:
        """The formats still to write. A file that holds what is to be withheld is among them."""

        paths = self._outputs.paths(self._named).items()
        return [name for name, p in paths if not self._counts(name) or self._outputs.may_leak(p)]

    def result(self) -> Result | None:
        """The input's saved result, with the user's corrections."""
        if not self._counts("json") or self._result is None:
            return None
        if self._is_from_input("json"):
            self._result.audio, self._result.audio_sha256 = self._item.path, self._item.digest
        return self._result

    def describe(self, entry: Entry) -> None:
        """Fills in what the outputs, and their records, tell of an input that was skipped."""
        if result := self.result():
            entry.describe(self._outputs.corrected(result, self.json))
            return
        for name in self._outputs.formats:
            if record := self._records.get(name):
                vars(entry).update(record.notes.get("figures", {}))
        for name in ("txt", "srt", "vtt"):
            if name in self._outputs.formats and entry.text is None:
                with suppress(OptionError):
                    passages = read_transcript(self._outputs.path(self._named, name))
                    entry.text = " ".join(passage.line for passage in passages)


def avoid_others_outputs(outputs: Outputs, inputs: Sequence[Input]) -> None:
    """Renames each input whose name is taken by the outputs of another recording."""
    taken = {name_key(item.output) for item in inputs}
    for item in inputs:
        if not Existing(outputs, item).is_taken():
            continue
        for name in _other_names(item):
            if name_key(name) not in taken and Existing(outputs, item, name).is_free():
                item.output = name
                taken.add(name_key(name))
                break


def _other_names(item: Input) -> Iterator[Path]:
    yield Path(os.path.abspath(item.path)).parent.name / item.output
    yield from numbered_names(item.output)


def _sampled_digest(path: str) -> str | None:
    """How release 0.1.0 identified a recording: by its size, and 16 blocks spread over it."""
    block = 16_384
    if not os.path.isfile(path):
        return None
    with suppress(OSError), open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        digest = hashlib.sha256(str(size).encode())
        for start in range(0, size, max(block, size // 16)):
            file.seek(start)
            digest.update(file.read(block))
        return digest.hexdigest()
    return None
