"""Reading users' text, and writing so that a crash or a full disk never leaves half a file."""

import errno
import hashlib
import io
import os
import reprlib
import shutil
import stat
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from whisper_ane.common.control import POLL_SECONDS, Control
from whisper_ane.common.errors import OptionError, StorageError

StrPath = str | os.PathLike[str]
Publish = Callable[[Path, Path], None]  # gives a finished draft its target's name


def as_path(path: object) -> Path:
    """A caller's path, with `~` expanded."""
    name = ""
    if isinstance(path, str | os.PathLike):
        with suppress(UnicodeError):
            name = os.fsdecode(os.fsencode(path))
    if not name or "\0" in name:
        raise OptionError(f"{reprlib.repr(path)} is not a path. Give a file's name.")
    return Path(os.path.expanduser(name))


def name_key(path: StrPath) -> str:
    """Equal for names that macOS takes as one."""
    return unicodedata.normalize("NFD", os.fspath(path)).casefold()


def shortened(name: str, longest: int) -> str:
    """At most `longest` bytes. Names that differ still do."""
    encoded = os.fsencode(name)
    if len(encoded) <= longest:
        return name
    start = encoded[: longest - 9].decode(errors="ignore")
    return f"{start}-{hashlib.sha256(encoded).hexdigest()[:8]}"


def read_bytes(path: StrPath) -> bytes:
    try:
        return as_path(path).read_bytes()
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", error)
        raise OptionError(f"Cannot read {path}: {reason}. Check the path.") from None


def read_text(path: StrPath) -> str:
    """A user's text file, without its byte-order mark, and with "\\n" for every line ending."""
    try:
        text = io.TextIOWrapper(io.BytesIO(read_bytes(path)), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise OptionError(f"{path} is not UTF-8 text. Save it as plain text, encoded as UTF-8.")
    return text


@contextmanager
def writing(target: StrPath) -> Iterator[None]:
    """Turns the system's refusals into errors that name the cure."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cure = "Free some disk space" if full else "Choose a place that you can write to"
        reason = error.strerror or error
        raise StorageError(f"Cannot write {target}: {reason}. {cure} and try again.") from error


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()


def _set_aside(target: Path) -> Path:
    return target.with_name(f".{target.name}.previous")


def restore_interrupted(target: Path) -> None:
    """Puts back a folder whose replacement was killed between its two renames."""
    if not target.exists():
        with suppress(OSError):
            _set_aside(target).rename(target)


def publish(draft: Path, target: Path) -> None:
    for path in files_under(draft):
        with path.open("rb") as file:
            os.fsync(file.fileno())
    if not (draft.is_dir() and target.is_dir()):
        draft.replace(target)
        return
    previous = _set_aside(target)
    remove(previous)
    try:
        target.rename(previous)
        draft.rename(target)
    finally:
        restore_interrupted(target)
    remove(previous)


@contextmanager
def replacing(target: Path, put_in_place: Publish = publish) -> Iterator[Path]:
    """Yields a free name beside `target`; the file or folder made there then becomes `target`."""
    draft = target.with_name(f".{os.urandom(6).hex()}.partial{target.suffix[:12]}")
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            put_in_place(draft, target)
        finally:
            remove(draft)


def write_output(path: StrPath, content: bytes, put_in_place: Publish = publish) -> None:
    """Writes a user's file whole or not at all. A link is followed, and a file keeps its mode."""
    path = as_path(path)
    with writing(path):
        mode = None
        with suppress(FileNotFoundError):  # one look, as another writer may be moving it aside
            mode = path.stat().st_mode
        if mode is not None and not stat.S_ISREG(mode):
            path.write_bytes(content)  # a pipe or a device, which a rename would replace
            return
        target = Path(os.path.realpath(path))
        with replacing(target, put_in_place) as draft, draft.open("wb") as file:
            if mode is not None:
                draft.chmod(stat.S_IMODE(mode))  # first, so that private text is never readable
            file.write(content)


@contextmanager
def locked(path: Path, control: Control | None = None) -> Iterator[None]:
    """Holds a lock between processes. The system releases it when its holder dies."""
    import filelock

    lock = filelock.FileLock(path)
    with writing(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        while not lock.is_locked:
            if control:
                control.check()
            with suppress(filelock.Timeout):
                lock.acquire(timeout=POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()


def is_locked(path: Path) -> bool:
    import filelock

    if not path.exists():
        return False
    try:
        with filelock.FileLock(path, timeout=0):
            return False
    except filelock.Timeout:
        return True


def files_under(path: Path) -> list[Path]:
    return sorted(p for p in path.rglob("*") if p.is_file()) if path.is_dir() else [path]


def size_of(path: Path) -> int:
    """In bytes. A file with several hard links counts once."""
    statuses = (file.stat() for file in files_under(path))
    return sum({status.st_ino: status.st_size for status in statuses}.values())


def stamp_of(path: Path) -> list[list[str | int]]:
    """Names, sizes and times: enough to notice a change without reading the contents."""
    found = [(str(file.relative_to(path)), file.stat()) for file in files_under(path)]
    return [[name, status.st_size, status.st_mtime_ns] for name, status in found]


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
