"""Where a bundle's files are: in a folder, or in a zip."""

import hashlib
import io
import struct
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from whisper_ane.bundle.ggml import map_file
from whisper_ane.bundle.manifest import MANIFEST, FileRecord
from whisper_ane.common.control import Control
from whisper_ane.common.errors import FormatError

ZIP_MAGIC = b"PK\x03\x04"
# Weights hardly compress, so a zip that unpacks to more than this is not a model.
MAX_GROWTH_FACTOR, MAX_GROWTH_BYTES = 10, 16 << 20

_LOCAL_HEADER = struct.Struct("<26x2H")  # it ends with the lengths of the name and the extra field
_CHUNK_BYTES = 16 << 20


class Container(Protocol):
    def size(self, name: str) -> int | None:
        """None for a missing file."""

    def read(self, name: str) -> memoryview: ...

    def stamp(self, name: str) -> str | None:
        """Text that changes whenever the file is written to. None if nothing can tell."""

    def matches(self, name: str, data: memoryview, record: FileRecord) -> bool:
        """Whether what `read` gave is what the manifest recorded."""


def write_stamp(path: Path) -> str:
    # Unlike the modification time, the change time cannot be set back.
    status = path.stat()
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def size(self, name: str) -> int | None:
        file = self.path / name
        return file.stat().st_size if file.is_file() else None

    def read(self, name: str) -> memoryview:
        return map_file(self.path / name)

    def stamp(self, name: str) -> str:
        return write_stamp(self.path / name)

    def matches(self, name: str, data: memoryview, record: FileRecord) -> bool:
        return hashlib.sha256(data).hexdigest() == record.sha256


class _MemoryFile(io.RawIOBase):
    """A file over memory. BytesIO would copy a memory map."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._position = data, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: len(self._data)}
        self._position = max(0, origins[whence] + offset)
        return self._position

    def read(self, size: int = -1) -> bytes:
        end = None if size < 0 else self._position + size
        piece = bytes(self._data[self._position : end])
        self._position += len(piece)
        return piece


class Zip:
    """Uncompressed weights, which are what `export` writes, are read in place."""

    def __init__(self, data: memoryview, stamp: str | None = None) -> None:
        self._data, self._stamp = data, stamp
        try:
            self._archive = zipfile.ZipFile(_MemoryFile(data))
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            raise FormatError("it is not a whole zip file") from None
        members = self._archive.infolist()
        unpacked_size = sum(member.file_size for member in members)
        if unpacked_size > MAX_GROWTH_FACTOR * len(data) + MAX_GROWTH_BYTES:
            raise FormatError(
                f"it unpacks to {unpacked_size:,} bytes, over the limit of {MAX_GROWTH_FACTOR} "
                "times its own size"
            )
        names = self._archive.namelist()
        manifests = [name for name in names if name.rpartition("/")[2] == MANIFEST]
        if not manifests:
            raise FormatError(f"the zip has no {MANIFEST}")
        root = min(manifests, key=len).removesuffix(MANIFEST)  # the Finder adds a folder
        self._members = {member.filename.removeprefix(root): member for member in members}

    def size(self, name: str) -> int | None:
        return self._members[name].file_size if name in self._members else None

    def read(self, name: str) -> memoryview:
        member = self._members[name]
        # zipfile cannot stop the other methods at the size that a member claims.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise FormatError(f"{name} is compressed with another method than deflate")
        try:
            # The manifest has no digest, so it goes through zipfile, which checks its CRC.
            if member.compress_type == zipfile.ZIP_DEFLATED or name == MANIFEST:
                with self._archive.open(member) as file:
                    return memoryview(file.read(member.file_size))
            lengths = _LOCAL_HEADER.unpack_from(self._data, member.header_offset)
        except (zipfile.BadZipFile, zlib.error, struct.error, RuntimeError, EOFError, ValueError):
            raise FormatError(f"{name} is damaged") from None
        begin = member.header_offset + _LOCAL_HEADER.size + sum(lengths)
        return self._data[begin : begin + member.file_size]

    def stamp(self, name: str) -> str | None:
        return self._stamp

    def matches(self, name: str, data: memoryview, record: FileRecord) -> bool:
        if zlib.crc32(data) != self._members[name].CRC:
            return False
        return hashlib.sha256(data).hexdigest() == record.sha256


def write_zip(
    read: Callable[[str], memoryview], names: list[str], target: Path, control: Control
) -> None:
    with zipfile.ZipFile(target, "w") as archive:
        for done, name in enumerate(names):
            control.report("generate", done, len(names), f"writing {name}")
            data, member = read(name), zipfile.ZipInfo(name)
            member.file_size = len(data)  # zipfile decides on 64-bit sizes from this
            with archive.open(member, "w") as file:
                for begin in range(0, len(data), _CHUNK_BYTES):
                    control.check()
                    file.write(data[begin : begin + _CHUNK_BYTES])
    control.report("generate", len(names), len(names), "done")
