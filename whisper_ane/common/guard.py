"""One rule for every output: what we did not write, or the user changed, is never destroyed.

Only our own unchanged output from the same source is replaced. Anything else is first renamed. To
tell them apart, a database holds a record of each output. It holds no text and no file names, and
where a record is missing the file is kept.
"""

import fcntl
import hashlib
import json
import logging
import os
import re
import shutil
import sqlite3
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from whisper_ane.bundle.home import home
from whisper_ane.common.errors import Keyword
from whisper_ane.common.files import (
    StrPath,
    as_path,
    digest_of,
    files_under,
    name_key,
    publish,
    remove,
    shortened,
    write_output,
    writing,
)

_DATABASE = "outputs-1.sqlite"
_SPARE_DATABASE = ".whisper-ane-outputs.sqlite"  # beside the outputs, if home cannot be written
_TABLES = """
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS files (path TEXT PRIMARY KEY, record TEXT);
    CREATE TABLE IF NOT EXISTS digests (stamp TEXT PRIMARY KEY, digest TEXT);
    CREATE TABLE IF NOT EXISTS outputs (path TEXT PRIMARY KEY, source);
"""
_KEPT = re.compile(r"\.kept-\d{8}-\d{6}(?:-\d+)?(?=(?:\.[^.]*)?$)")
_LONGEST_STEM = 200  # bytes of a kept copy's name, before its date
_QUICK_TO_HASH = 1 << 20  # bytes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Record:
    """What an output was when we wrote it."""

    source: str | None  # what it was made from, such as a recording's digest. None is unknown.
    digest: str | None = None  # None if release 0.1.0 wrote it; `source` is then a sampled digest
    has_edits: bool = False  # it was made from a user's own text
    notes: Mapping[str, Any] = field(default_factory=dict)


def write_guarded(
    path: StrPath,
    content: bytes,
    source: str | None,
    *,
    overwrite: bool = False,
    has_edits: bool = False,
    notes: Mapping[str, Any] | None = None,
    keep_apart: bool = False,
) -> Path | None:
    """Writes a file whole. Returns the name under which an earlier one was kept, if any.

    That is beside it, or with `keep_apart` in our home folder.
    """
    record = Record(source, hashlib.sha256(content).hexdigest(), has_edits, notes or {})
    kept = None

    def put_in_place(draft: Path, target: Path) -> None:
        nonlocal kept
        kept = _replace(draft, target, record, overwrite, as_path(path), keep_apart)

    write_output(path, content, put_in_place)
    return kept


def publish_guarded(
    draft: Path, target: Path, source: str | None, *, overwrite: bool = False
) -> Path | None:
    """`write_guarded` for a finished file or folder on the same disk."""
    with writing(target):
        record = Record(source, _digest(draft))
        return _replace(draft, Path(os.path.realpath(target)), record, overwrite, target)


def record_of(path: StrPath) -> Record | None:
    real = Path(os.path.realpath(path))
    spare = real.with_name(_SPARE_DATABASE)
    select = "SELECT record FROM files WHERE path = ?"
    rows = os.path.isfile(spare) and _query(spare, select, [_key(real.name)])
    if rows := rows or _query(home() / _DATABASE, select, [_key(real)]):
        with suppress(ValueError, TypeError):
            return Record(**json.loads(rows[0][0]))
    # Release 0.1.0 had only this table, which is no longer written.
    select = "SELECT source FROM outputs WHERE path = ?"
    rows = _query(home() / _DATABASE, select, [hashlib.sha256(os.fsencode(real)).hexdigest()])
    return Record(rows[0][0]) if rows else None


def holds_edits(path: Path) -> bool:
    """Whether a file may hold a user's own text, which is so unless we know better."""
    record = record_of(path)
    return record is None or record.has_edits or record.digest != _digest(path)


def can_keep_records() -> bool:
    """If not, an output without a record may well be ours, and of another recording."""
    return _query(home() / _DATABASE, "REPLACE INTO digests VALUES ('', '')", []) is not None


def is_kept_copy(path: Path) -> bool:
    return bool(_KEPT.search(path.name))


class KeptCopies:
    """Those of earlier runs. Each folder is listed once."""

    def __init__(self) -> None:
        self._folders: dict[Path, dict[str, list[Path]]] = {}

    def put_away(self, output: Path) -> None:
        """Moves an output's copies into our home folder."""
        if output.parent not in self._folders:
            by_name = self._folders.setdefault(output.parent, defaultdict(list))
            for copy in filter(is_kept_copy, output.parent.glob("*.kept-*")):
                by_name[_KEPT.sub("", copy.name)].append(copy)
        name = shortened(output.stem, _LONGEST_STEM) + output.suffix
        for copy in self._folders[output.parent].pop(name, []):
            if (place := _moved_home(copy)) != copy:
                log.warning("%s may hold what is now left out, so it is moved to %s.", copy, place)


def source_digest(path: StrPath) -> str | None:
    """A file's SHA-256, which is remembered for a large one. None for a pipe or a missing file."""
    if not os.path.isfile(path):
        return None
    try:
        status = os.stat(path)
        if status.st_size <= _QUICK_TO_HASH:
            return digest_of(Path(path))
        times = status.st_mtime_ns, status.st_ctime_ns
        stamp = _key(f"{os.path.realpath(path)} {status.st_size} {times}")
        database = home() / _DATABASE
        if rows := _query(database, "SELECT digest FROM digests WHERE stamp = ?", [stamp]):
            return str(rows[0][0])
        digest = digest_of(Path(path))
    except OSError:
        return None
    _query(database, "REPLACE INTO digests VALUES (?, ?)", [stamp, digest])
    return digest


def _replace(
    draft: Path, target: Path, new: Record, overwrite: bool, shown: Path, keep_apart: bool = False
) -> Path | None:
    """In this order, a kill at any point leaves no file with another source's record."""
    if target.is_dir() and not draft.is_dir():
        raise IsADirectoryError(0, "It is a folder")
    kept = None
    with _only_writer_in(target.parent):
        if os.path.lexists(target):
            old = record_of(target)
            if not overwrite and (reason := _reason_to_keep(target, old, new)):
                kept = _keep(target)
                kept = _moved_home(kept) if keep_apart else kept
                is_beside = kept.parent == target.parent and not shown.is_symlink()
                log.warning(
                    "%s %s, so it is kept as %s. %s replaces such files.",
                    shown, reason, shown.with_name(kept.name) if is_beside else kept,
                    Keyword("overwrite", True),
                )  # fmt: skip
            elif old is None or old.source != new.source:
                remove(target)
        _store(target, new)
        publish(draft, target)
    return kept


def _reason_to_keep(target: Path, old: Record | None, new: Record) -> str | None:
    digest = _digest(target)
    if old is None or old.digest is None:
        return None if digest == new.digest else "was there before, and may hold your own work"
    if old.source not in (None, new.source):
        return "was made from another source"
    if digest == new.digest:
        return None
    if digest != old.digest:
        return "was changed after it was written"
    if old.source is None:
        return "may have been made from another source"
    return "was made from your own text" if old.has_edits and not new.has_edits else None


def _keep(target: Path) -> Path:
    stem, moment = shortened(target.stem, _LONGEST_STEM), time.strftime("%Y%m%d-%H%M%S")
    endings = (f"{moment}-{number}" if number > 1 else moment for number in count(1))
    names = (target.with_name(f"{stem}.kept-{each}{target.suffix[:16]}") for each in endings)
    kept = next(name for name in names if not os.path.lexists(name))
    target.rename(kept)
    return kept


def _moved_home(copy: Path) -> Path:
    """Into a folder that only its owner can read."""
    try:
        (home() / "kept").mkdir(parents=True, exist_ok=True)
        folder = tempfile.mkdtemp(prefix="", dir=home() / "kept")
        return Path(shutil.move(copy, folder))
    except OSError as error:
        message = "%s may hold what is now left out, and cannot be moved (%s). Do not share it."
        log.warning(message, copy, error.strerror)
        return copy


@contextmanager
def _only_writer_in(folder: Path) -> Iterator[None]:
    """Two runs may write the same name at once. Some network disks have no locks."""
    with ExitStack() as stack:
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _digest(path: Path) -> str:
    try:
        if not path.is_dir():
            return digest_of(path)
        contents = [(str(file.relative_to(path)), digest_of(file)) for file in files_under(path)]
    except OSError:
        return "unreadable"
    return hashlib.sha256(json.dumps(contents).encode()).hexdigest()


def _key(path: StrPath) -> str:
    name = name_key(path) if sys.platform == "darwin" else path
    return hashlib.sha256(os.fsencode(name)).hexdigest()


def _store(path: Path, record: Record) -> None:
    spare, text = path.with_name(_SPARE_DATABASE), json.dumps(vars(record))
    replace = "REPLACE INTO files VALUES (?, ?)"
    is_stored = _query(home() / _DATABASE, replace, [_key(path), text]) is not None
    if not is_stored or os.path.isfile(spare):
        _query(spare, replace, [_key(path.name), text])


def _query(database: Path, statement: str, values: Sequence[str]) -> list[Any] | None:
    """None after any failure: a database that cannot be used is no reason to stop."""
    try:
        if not database.exists():
            if statement.startswith("SELECT"):
                return []
            database.parent.mkdir(parents=True, exist_ok=True)
            database.touch(0o600)
        with closing(sqlite3.connect(database)) as connection, connection:
            if not statement.startswith("SELECT"):
                connection.executescript(_TABLES)
            return connection.execute(statement, values).fetchall()
    except (OSError, sqlite3.Error) as error:
        log.debug("Cannot use %s: %s", database, error)
        return None
