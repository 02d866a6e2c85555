"""Audio and video files, decoded by FFmpeg as a stream."""

import io
import logging
import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.convert import Converter
from whisper_ane.common.errors import AudioError
from whisper_ane.kernels.operands import Array, Floats

_SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
_BLOCK_SECONDS = 2
_GAP_SECONDS = (0.1, 600)  # jumps in time that are filled with silence; others are clock noise
_READ_RETRIES = 200
_SEARCH_BYTES = 1 << 20
_PLAYLISTS = {"concat", "dash", "hls", "imf", "sdp"}

log = logging.getLogger(__name__)


class _View(io.RawIOBase):
    """A position of its own in a seekable file, and no name for FFmpeg to interpret."""

    def __init__(self, file: BinaryIO, origin: int) -> None:
        self._file, self._origin, self._at = file, origin, 0
        self.size = file.seek(0, os.SEEK_END) - origin

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = max(0, offset + (0, self._at, self.size)[whence])
        return self._at

    def read(self, size: int = -1) -> bytes:
        self._file.seek(self._origin + min(self._at, self.size))
        data = self._file.read(size)
        self._at += len(data)
        return data


def _wav_understates_length(view: _View) -> bool:
    """A recorder that was stopped, or wrote to a pipe, leaves samples after the stated end."""
    header = view.read(12)
    if header[:4] != b"RIFF" or header[8:] != b"WAVE":
        return False
    while len(chunk := view.read(8)) == 8:
        name, size = struct.unpack("<4sI", chunk)
        end = view.seek(size + size % 2, os.SEEK_CUR)
        if name == b"data":
            after = view.read(8)
            if len(after) < 8 or after[:3] in (b"ID3", b"TAG"):
                return False
            is_named = after[:4].replace(b" ", b"").replace(b"_", b"").isalnum()
            return not (is_named and end + struct.unpack("<I", after[4:])[0] <= view.size)
    return False


class Media:
    """One track of a file."""

    def __init__(self, file: BinaryIO, origin: int, name: str, track: int | None) -> None:
        try:
            import av
        except ImportError:
            raise AudioError("Files need PyAV: `pip install av`, or pass an array.") from None
        self._file, self._name, self._track, self._damaged = file, name, track, False
        self._av, self._errors = av, (av.FFmpegError, EOFError)
        self._open(origin)
        self.channels: int = self._stream.codec_context.channels
        length = self._container.duration
        self.duration: float | None = length / 1e6 if length and length > 0 else None

    def _open(self, origin: int) -> None:
        view = _View(self._file, origin)
        if not view.size:
            raise AudioError(f"{self._name} is empty. Check the program that wrote it.")
        # No protocol is allowed, so nothing that the file names can be fetched or opened.
        options = {"protocol_whitelist": "none"}
        if _wav_understates_length(view):
            options["ignore_length"] = "1"
        view.seek(0)
        # Before version 19, PyAV fails on tags that are not UTF-8 unless told otherwise.
        is_strict = int(self._av.__version__.split(".")[0]) < 19
        lenient: dict[str, Any] = {"metadata_errors": "ignore"} if is_strict else {}
        try:
            container = self._av.open(view, "r", options=options, **lenient)
        except self._errors:
            raise self._not_audio() from None
        try:
            self._stream = self._choose(container, self._track)
        except AudioError:
            container.close()
            raise
        self._container: Any = container
        self._origin = origin

    def _open_next_link(self, after: int) -> bool:
        """FFmpeg gives up where a chained Ogg changes its rate, but opens that part on its own."""
        before, view = self._container, _View(self._file, self._origin)
        if before.format.name != "ogg":
            return False
        for start in range(after + 1, view.size, _SEARCH_BYTES):
            view.seek(start)
            if (found := view.read(_SEARCH_BYTES + 5).find(b"OggS\0\2")) >= 0:
                with suppress(AudioError):
                    self._open(self._origin + start + found)
                    before.close()
                break
        return self._container is not before

    def _not_audio(self) -> AudioError:
        return AudioError(
            f"{self._name} is not an audio or video file, or its header is damaged. "
            "Pass the recording itself: playlists and links are not followed."
        )

    def _choose(self, container: Any, track: int | None) -> Any:
        if container.format.name in _PLAYLISTS:
            raise self._not_audio()
        tracks = container.streams.audio
        if not tracks:
            raise AudioError(f"{self._name} has no audio track. Pass a file with sound.")
        if track is None:
            default = self._av.stream.Disposition.default
            track = next((i for i, each in enumerate(tracks) if each.disposition & default), 0)
        if not 0 <= track < len(tracks):
            raise AudioError(f"{self._name} has no track {track}. Use 0 to {len(tracks) - 1}.")
        if tracks[track].codec_context is None:
            raise AudioError(f"FFmpeg cannot decode the audio of {self._name}. Convert it first.")
        return tracks[track]

    def close(self) -> None:
        self._container.close()

    def blocks(self, channel: int | None) -> Iterator[Floats]:
        rate, convert, total = 0, Converter(SAMPLE_RATE), 0
        for block_rate, frames in self._native_blocks():
            if block_rate != rate:
                yield convert.finish()
                rate, convert = block_rate, Converter(block_rate, channel)
            total += len(frames)
            yield convert(frames)
        yield convert.finish()
        if not total:
            raise AudioError(f"{self._name} holds no audio that can be decoded. Check the file.")
        if self._damaged and not channel:
            log.warning(
                "%s is damaged or has gaps. What could be read of it was transcribed.", self._name
            )

    def _frames(self) -> Iterator[Any]:
        failures = reached = 0
        while failures < _READ_RETRIES:
            try:
                for packet in self._container.demux(self._stream):
                    reached = packet.pos or reached
                    self._damaged |= (
                        packet.is_corrupt and not self._stream.codec_context.name.startswith("pcm")
                    )
                    try:
                        yield from packet.decode()
                    except self._errors:
                        self._damaged = True
                return
            except self._errors:
                if self._open_next_link(reached):
                    reached = 0
                else:
                    self._damaged, failures = True, failures + 1
            except IndexError:  # PyAV's answer to a stream that appears part-way
                failures += 1

    def _native_blocks(self) -> Iterator[tuple[int, Array]]:
        """Runs of [frame, channel] in the file's own rate and type, with gaps as silence."""
        form, planes, held = None, list[bytearray](), 0
        expected = (self._container.start_time or 0) / 1e6
        for frame in self._frames():
            rate, count, channels = frame.sample_rate, frame.samples, frame.layout.nb_channels
            if not (count and channels and rate >= 1000):
                continue
            this, began = (rate, frame.format.name, channels), frame.time
            gap = 0.0 if began is None else began - expected
            expected += gap + count / rate
            has_gap = _GAP_SECONDS[0] < gap < _GAP_SECONDS[1]
            if form and held and (this != form or has_gap or held >= _BLOCK_SECONDS * rate):
                yield form[0], self._join(planes, *form[1:])
                held = 0
            if has_gap:
                self._damaged |= form is not None  # some demuxers skip damage without a word
                for left in range(round(gap * rate), 0, -rate):
                    yield rate, np.zeros((min(left, rate), channels), np.float32)
            sources = frame.planes
            if not held:
                form, planes = this, [bytearray() for _ in sources]
            size = count * frame.format.bytes * channels // len(sources)
            for plane, source in zip(planes, sources, strict=True):
                plane += memoryview(source)[:size]
            held += count
        if form and held:
            yield form[0], self._join(planes, *form[1:])

    def _join(self, planes: list[bytearray], form: str, channels: int) -> Array:
        values = np.frombuffer(b"".join(planes), _SAMPLE_TYPES[form.removesuffix("p")])
        if values.dtype == np.int64:
            values = values / 2.0**63
        elif values.dtype.kind == "f" and not np.abs(values).max() < 1e6:
            self._damaged = True
            values = np.where(np.abs(values) < 1e6, values, 0)
        return values.reshape(channels, -1).T if len(planes) > 1 else values.reshape(-1, channels)
