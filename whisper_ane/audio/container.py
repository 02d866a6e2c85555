"""Opening a file with FFmpeg, and the few facts about a container that FFmpeg does not report."""

import io
import os
import struct
from typing import Any, BinaryIO

from whisper_ane.audio.suffixes import HEADERLESS
from whisper_ane.common.errors import AudioError

_PLAYLISTS = {"concat", "dash", "hls", "imf", "sdp"}
_SIGNATURES = (b"RIFF", b".snd", b"FORM", b"OggS", b"fLaC")
_WAV_PLACEHOLDER = 0x7FFF0000  # a program that writes to a pipe states this length, or more
_OGG_PAGE, _OGG_FIRST_PAGE = b"OggS\0", b"OggS\0\2"
_OGG_HEADER_BYTES, _OGG_MAX_PAGE_BYTES, _OGG_LAST_PAGE_FLAG = 27, 65_307, 4
_SEARCH_BYTES = 1 << 20


class FileView(io.RawIOBase):
    """A seekable file from `origin` on, with its own position and no name for FFmpeg to parse."""

    def __init__(self, file: BinaryIO, origin: int, title: str) -> None:
        self._file, self._origin, self._position = file, origin, 0
        self.title = title  # what messages call it
        file.seek(0, os.SEEK_END)
        self.size = max(0, file.tell() - origin)

    def starting_at(self, offset: int) -> "FileView":
        return FileView(self._file, self._origin + offset, self.title)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        base = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self.size}[whence]
        self._position = max(0, base + offset)
        return self._position

    def read(self, size: int = -1) -> bytes:
        data = self.read_at(self._position, size)
        self._position += len(data)
        return data

    def read_at(self, offset: int, size: int) -> bytes:
        try:
            self._file.seek(self._origin + min(offset, self.size))
            return bytes(self._file.read(size))
        except (OSError, TypeError, ValueError) as error:
            raise unreadable(self.title, error) from None


def unreadable(title: str, error: Exception) -> AudioError:
    reason = getattr(error, "strerror", None) or error
    return AudioError(f"Cannot read {title}: {reason}. Pass a binary file that you may read.")


def open_container(view: FileView) -> Any:
    try:
        import av
    except ImportError:
        raise AudioError("Files need PyAV: `pip install av`, or pass an array.") from None
    if not view.size:
        raise AudioError(f"{view.title} is empty. Check the program that wrote it.")

    # No protocol is allowed, so nothing that the file names can be fetched or opened.
    options = {"protocol_whitelist": "none"}
    settings: dict[str, Any] = {}
    if _wav_understates_length(view):
        options["ignore_length"] = "1"
    headerless = HEADERLESS.get(_suffix(view))
    if headerless and not view.read_at(0, 4).startswith(_SIGNATURES):
        settings["format"] = headerless.demuxer
        if headerless.sample_rate:
            options["sample_rate"] = str(headerless.sample_rate)
    if int(av.__version__.split(".")[0]) < 19:
        settings["metadata_errors"] = "ignore"  # or tags that are not UTF-8 fail the file

    try:
        container = av.open(view.starting_at(0), "r", options=options, **settings)
    except (av.FFmpegError, EOFError):
        raise _not_audio(view) from None
    if container.format.name in _PLAYLISTS:
        container.close()
        raise _not_audio(view)
    return container


def _suffix(view: FileView) -> str:
    return os.path.splitext(view.title)[1].lower()


def _not_audio(view: FileView) -> AudioError:
    if _suffix(view) in (".pcm", ".raw"):
        return AudioError(
            f"{view.title} has no header to give its sample rate. If it is 16-bit mono, rename "
            "it to end in .sln (8 kHz), .sln16, .sln44 or .sln48. Otherwise convert it to WAV."
        )
    return AudioError(
        f"{view.title} is not an audio or video file, or its header is damaged. "
        "Pass the recording itself: playlists and links are not followed."
    )


def _wav_data_chunk(view: FileView) -> tuple[int, int] | None:
    """Where a WAV's samples begin, and how many bytes of them the header states."""
    header = view.read_at(0, 12)
    if header[:4] != b"RIFF" or header[8:] != b"WAVE":
        return None
    offset = len(header)
    while len(chunk := view.read_at(offset, 8)) == 8:
        name, size = struct.unpack("<4sI", chunk)
        offset += len(chunk)
        if name == b"data":
            return offset, size
        offset += size + size % 2
    return None


def _wav_understates_length(view: FileView) -> bool:
    """A recorder that was stopped, or wrote to a pipe, leaves samples after the stated end."""
    data_chunk = _wav_data_chunk(view)
    if not data_chunk:
        return False
    start, size = data_chunk
    end = start + size + size % 2
    after = view.read_at(end, 8)
    if len(after) < 8 or after.startswith((b"ID3", b"TAG")):
        return False
    name, size = struct.unpack("<4sI", after)
    is_chunk = name.replace(b" ", b"").replace(b"_", b"").isalnum() and end + size <= view.size
    return not is_chunk


def wav_is_truncated(view: FileView) -> bool:
    data_chunk = _wav_data_chunk(view)
    if not data_chunk:
        return False
    start, size = data_chunk
    return size < _WAV_PLACEHOLDER and start + size > view.size


def ogg_is_truncated(view: FileView) -> bool:
    """A whole Ogg ends with a complete page that is marked as the last."""
    tail = view.read_at(max(0, view.size - _OGG_MAX_PAGE_BYTES), _OGG_MAX_PAGE_BYTES)
    start = tail.rfind(_OGG_PAGE)
    page = tail[start:]
    if start < 0 or len(page) < _OGG_HEADER_BYTES:
        return True
    flags, segment_count = page[5], page[26]
    body_start = _OGG_HEADER_BYTES + segment_count
    body_size = sum(page[_OGG_HEADER_BYTES:body_start])
    return len(page) < body_start + body_size or not flags & _OGG_LAST_PAGE_FLAG


def next_ogg_link(view: FileView, after: int) -> FileView | None:
    """The rest of a chained Ogg, from the first link that begins after the given byte."""
    for start in range(after + 1, view.size, _SEARCH_BYTES):
        found = view.read_at(start, _SEARCH_BYTES + len(_OGG_FIRST_PAGE)).find(_OGG_FIRST_PAGE)
        if found >= 0:
            return view.starting_at(start + found)
    return None
