"""Where a bundle's files are: in a folder, or in a zip."""

import hashlib
import io
import struct
import zipfile
import zlib
from pathlib import Path
from typing import Protocol

from whisper_ane.bundle.ggml import map_file
from whisper_ane.bundle.manifest import MANIFEST, FileRecord
from whisper_ane.common.errors import FormatError
from whisper_ane.common.files import locked, replacing, writing

ZIP_MAGIC = b"PK\x03\x04"


class Container(Protocol):
    def size(self, name: str) -> int | None:
        """None for a missing file."""

    def read(self, name: str) -> memoryview: ...

    def on_disk(self, package: str, files: dict[str, FileRecord], cache: Path) -> Path:
        """A package as a folder, unpacked into `cache` if it has to be."""


def is_intact(data: memoryview, record: FileRecord) -> bool:
    return hashlib.sha256(data).hexdigest() == record.sha256


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path

    def size(self, name: str) -> int | None:
        file = self._path / name
        return file.stat().st_size if file.is_file() else None

    def read(self, name: str) -> memoryview:
        return map_file(self._path / name)

    def on_disk(self, package: str, files: dict[str, FileRecord], cache: Path) -> Path:
        return self._path / package


class _Reader(io.RawIOBase):
    """A file over memory. BytesIO would copy a memory map."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._at = data, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = max(0, offset + (0, self._at, len(self._data))[whence])
        return self._at

    def read(self, size: int = -1) -> bytes:
        piece = bytes(self._data[self._at : None if size < 0 else self._at + size])
        self._at += len(piece)
        return piece


class Zip:
    """Uncompressed members, which are what `export` writes, are read in place."""

    def __init__(self, data: memoryview) -> None:
        self._data = data
        try:
            self._archive = zipfile.ZipFile(_Reader(data))
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            raise FormatError("it is not a whole zip file") from None
        names = self._archive.namelist()
        manifests = [name for name in names if name.rpartition("/")[2] == MANIFEST]
        if not manifests:
            raise FormatError(f"the zip has no {MANIFEST}")
        root = min(manifests, key=len).removesuffix(MANIFEST)  # the Finder adds a folder
        self._members = {item.filename.removeprefix(root): item for item in self._archive.filelist}

    def size(self, name: str) -> int | None:
        return self._members[name].file_size if name in self._members else None

    def read(self, name: str) -> memoryview:
        member = self._members[name]
        try:
            if member.compress_type != zipfile.ZIP_STORED:
                return memoryview(self._archive.read(member))
            lengths = struct.unpack_from("<2H", self._data, member.header_offset + 26)
        except (zipfile.BadZipFile, zlib.error, struct.error, RuntimeError, EOFError):
            raise FormatError(f"{name} is damaged") from None
        begin = member.header_offset + 30 + sum(lengths)
        return self._data[begin : begin + member.file_size]

    def on_disk(self, package: str, files: dict[str, FileRecord], cache: Path) -> Path:
        unpacked = Folder(cache)
        with locked(cache / "unpack.lock"):
            if all(unpacked.size(name) == record.size for name, record in files.items()):
                return cache / package
            with replacing(cache / package) as draft:
                for name, record in files.items():
                    data = self.read(name)
                    if not is_intact(data, record):
                        raise FormatError(f"{name} is damaged")
                    path = draft / name.removeprefix(f"{package}/")
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(data)
        return cache / package


def write_zip(source: Container, names: list[str], target: Path) -> None:
    with replacing(target) as draft, writing(target), zipfile.ZipFile(draft, "w") as archive:
        for name in names:
            archive.writestr(zipfile.ZipInfo(name), source.read(name))
