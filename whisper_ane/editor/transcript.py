"""A transcript's file while it is being edited. Any thread may call its methods."""

import fcntl
import json
import math
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from whisper_ane.archive import render_again
from whisper_ane.common.errors import OptionError, WhisperAneError
from whisper_ane.common.files import digest_of, read_bytes, write_output
from whisper_ane.common.guard import record_of, write_guarded
from whisper_ane.editor.lines import Line, Typed, result_of, retyped
from whisper_ane.output import ALL_FORMATS, load_result, render, talk_time
from whisper_ane.output.page import DOUBTFUL
from whisper_ane.text.replacements import Replacer
from whisper_ane.transcribe.results import Result, Segment
from whisper_ane.transcribe.retiming import whole_words


class Edit(msgspec.Struct):
    """Lines that follow each other, and what replaces them. Known ids bring back earlier lines."""

    old: list[str]
    new: list[Typed]


class Change(msgspec.Struct):
    revision: int  # the one that the page last saw
    edits: list[Edit]


class Conflict(WhisperAneError):
    """Another tab or another program changed the transcript first."""


class Transcript:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.RLock()
        self._revision = self._followed = 0
        self._content: bytes | None = None  # of the file, when it was last read or written
        self._is_saved_once = False  # since the file was last read
        self._lines: dict[str, Line] = {}  # earlier ones too, for undo
        self._order: list[str] = []
        self._notices: list[str] = []
        self._writer = ThreadPoolExecutor(1, "whisper-ane formats")
        self._read_if_changed()
        self._followed = self._revision
        if self._has_stale_formats():
            self._followed = 0
            self._writer.submit(self._follow)

    def describe(self) -> dict[str, Any]:
        with self._lock:
            self._read_if_changed()
            return self._news(self._order) | {
                "title": self.path.stem,
                "language": self.result.language,
                "skipped": self.result.skipped,
                "files": [path.name for path in (self.path, *self._formats())],
            }

    def revision(self) -> int:
        with self._lock:
            self._read_if_changed()
            return self._revision

    def change(self, change: Change) -> dict[str, Any]:
        """Returns once the JSON holds it. The other formats follow in the background."""
        with self._lock, _only_editor_of(self.path):
            self._read_if_changed()
            if change.revision != self._revision:
                raise Conflict(f"{self.path.name} was changed in another tab or another program.")
            order = list(self._order)
            for edit in change.edits:
                self._apply(edit, order)
            result = result_of([self._lines[key] for key in order], self._opened)
            self._save(render(result, "json").encode(errors="replace"))
            self._order, self.result = order, result
            self._revision += 1
            self._writer.submit(self._follow)
            return self._news([typed.id for edit in change.edits for typed in edit.new])

    def replaced(self, old: str, new: str) -> dict[str, str]:
        """The texts that a replacement would give, by the ids of the lines that it changes."""
        replace = Replacer({old: new})
        with self._lock:
            texts = {key: self._lines[key].segment.text for key in self._order}
        changed = {key: replace([text])[0] for key, text in texts.items()}
        return {key: text.strip() for key, text in changed.items() if text != texts[key]}

    def wait_for_formats(self) -> list[str]:
        """Returns what the user should know about them, once."""
        self._writer.submit(self._follow).result()
        with self._lock:
            notices, self._notices = self._notices, []
        return list(dict.fromkeys(notices))

    def close(self) -> None:
        with self._lock:
            last = self._writer.submit(self._follow)
        try:
            last.result()
        finally:
            self._writer.shutdown()

    def _read_if_changed(self) -> None:
        # Read first: a file that changes between the two reads is then read again next time.
        if (content := read_bytes(self.path)) == self._content:
            return
        newer = load_result(self.path)
        if self._content and self._is_saved_once:
            self._keep_if_undone(self._content, newer)
        self.result = self._opened = newer
        self._content, self._is_saved_once = content, False
        self._revision += 1
        self._lines = {
            f"{self._revision}.{number}": Line.of(segment)
            for number, segment in enumerate(self.result.segments)
        }
        self._order = list(self._lines)

    def _keep_if_undone(self, content: bytes, newer: Result) -> None:
        """A text editor that had the file open from earlier saves over the changes made here."""
        if not _said(self.result) - _said(self._opened) - _said(newer):
            return
        kept = self.path.with_stem(f"{self.path.stem}.kept-{time.strftime('%Y%m%d-%H%M%S')}")
        write_guarded(kept, content, None, has_edits=True)
        self._notices.append(
            f"Another program saved {self.path.name} without some changes that were made here. "
            f"They are kept in {kept.name}."
        )

    def _apply(self, edit: Edit, order: list[str]) -> None:
        keys = [typed.id for typed in edit.new]
        start = order.index(edit.old[0]) if edit.old and edit.old[0] in order else len(order)
        stop = start + len(edit.old)
        if not (edit.old and keys) or order[start:stop] != edit.old:
            raise OptionError("The change names lines that are not there. Load the page again.")
        if not all(key in self._lines for key in keys):
            after = self._lines[order[stop]].segment.start if stop < len(order) else math.inf
            lines = retyped([self._lines[key] for key in edit.old], edit.new, after)
            self._lines.update(zip(keys, lines, strict=True))
        order[start:stop] = keys

    def _save(self, content: bytes) -> None:
        if self._is_saved_once or _keys(self._content) <= _keys(content):
            write_output(self.path, content)
        elif kept := write_guarded(self.path, content, None, has_edits=True):
            self._notices.append(f"{self.path.name} held more, so it is kept as {kept.name}.")
        self._content, self._is_saved_once = content, True

    def _follow(self) -> None:
        with self._lock:
            revision, result = self._revision, self.result
        if revision != self._followed:
            notices = render_again(self.path, result)
            with self._lock:
                self._notices += notices
            self._followed = revision

    def _formats(self) -> list[Path]:
        paths = (self.path.with_suffix(f".{name}") for name in ALL_FORMATS if name != "json")
        return [path for path in paths if path.is_file()]

    def _has_stale_formats(self) -> bool:
        """After an edit by hand, or a kill between the JSON and the other formats."""
        record, saved = record_of(self.path), self.path.stat().st_mtime_ns
        if record and record.digest == digest_of(self.path):
            return False
        older = (record_of(path) for path in self._formats() if path.stat().st_mtime_ns <= saved)
        return any(each and each.digest for each in older)

    def _news(self, keys: Sequence[str]) -> dict[str, Any]:
        return {
            "revision": self._revision,
            "lines": [_shown(key, self._lines[key].segment) for key in keys],
            "talkTime": list(talk_time(self.result).items()),
        }


def _shown(key: str, segment: Segment) -> dict[str, Any]:
    words = whole_words(segment)
    return {
        "id": key,
        "text": segment.text.strip(),
        "speaker": segment.who,
        "start": segment.start,
        "end": segment.end,
        "words": [(w.word.strip(), w.start, w.end, w.probability < DOUBTFUL) for w in words],
    }


def _said(result: Result) -> Counter[tuple[str, str]]:
    return Counter((segment.who, segment.text.strip()) for segment in result.segments)


def _keys(content: bytes | None) -> set[str]:
    """Another tool's JSON can hold more than a result does."""
    stored = json.loads(content or b"{}")
    return set(stored) if isinstance(stored, dict) else {""}


@contextmanager
def _only_editor_of(path: Path) -> Iterator[None]:
    """A second editor waits here, and then finds the file changed. Some disks have no locks."""
    with ExitStack() as stack:
        with suppress(OSError):
            fcntl.flock(stack.enter_context(path.open("rb")), fcntl.LOCK_EX)
        yield
