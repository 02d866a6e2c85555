"""Audio and video files, decoded by FFmpeg as a stream."""

import logging
import math
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.container import (
    FileView,
    next_ogg_link,
    ogg_is_truncated,
    open_container,
    wav_is_truncated,
)
from whisper_ane.audio.convert import MAX_RATE, MIN_RATE, Converter
from whisper_ane.audio.timeline import MAX_GAP_HOURS, Timeline
from whisper_ane.common.errors import AudioError
from whisper_ane.kernels.operands import Array, Floats

_SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
_MAX_SAMPLE = 1e6  # a float beyond this is damage
_BLOCK_SECONDS = 2
_READ_RETRIES = 200
_SMALL_FILE_BYTES = 8 << 20
_MICROSECONDS = 1e6

# The clock of these formats may jump, so a longer step, in seconds, is not a gap. FFmpeg's own
# threshold is 10. An Ogg's clock only jumps where two recordings were joined.
_MAX_GAPS = {"mpegts": 10.0, "mpeg": 10.0, "ogg": 600.0}
# These state their duration. For the others, FFmpeg estimates it from the file's size.
_STATE_DURATION = {"aiff", "au", "flac", "flv", "matroska", "mov"}

log = logging.getLogger(__name__)


class _FrameFormat(NamedTuple):
    rate: int
    sample_type: str
    layout: Any


class Media:
    """One audio track of a file, to be read once."""

    def __init__(self, view: FileView, track: int | None) -> None:
        self._track = track
        self._is_damaged = False
        self._last_packet_end = 0.0  # a timestamp, of any stream
        self._open(view)
        self.channels: int = self._stream.codec_context.channels
        claimed = (self._container.duration or 0) / _MICROSECONDS
        self.duration: float | None = claimed if claimed > 0 else None

        start = (self._container.start_time or 0) / _MICROSECONDS
        self._stated_duration = self.duration if self._states_duration() else None
        end = start + self._stated_duration + 1 if self._stated_duration else math.inf
        self._timeline = Timeline(view.title, start, end, _MAX_GAPS.get(self._format, math.inf))

    def _open(self, view: FileView) -> None:
        container = open_container(view)
        try:
            self._stream = _choose_stream(container, self._track, view.title)
        except AudioError:
            container.close()
            raise
        self._view, self._container = view, container
        self._format: str = container.format.name.split(",")[0]

    def close(self) -> None:
        self._container.close()

    def check_gaps(self) -> None:
        """Refuses a small file with too many hours of gaps now, not after working through them."""
        might_be_long = (self.duration or math.inf) > MAX_GAP_HOURS * 3600
        if not might_be_long or self._view.size > _SMALL_FILE_BYTES:
            return
        with closing(Media(self._view, self._track)) as trial:
            for packet in trial._packets():
                if packet.pts is not None:
                    length = (packet.duration or 0) * packet.time_base
                    trial._timeline.place(float(packet.pts * packet.time_base), float(length))

    def blocks(self, channel: int | None) -> Iterator[Floats]:
        """Mono float32 at 16 kHz: one channel, or the mix of all."""
        rate, convert, total = SAMPLE_RATE, Converter(SAMPLE_RATE, channel), 0
        for form, frames in self._native_blocks():
            if form.rate != rate:
                yield convert.finish()
                rate, convert = form.rate, Converter(form.rate, channel)
            if channel is None and frames.shape[1] > 2:
                convert.set_layout([each.name for each in form.layout.channels])
            total += len(frames)
            yield convert(frames)
        yield convert.finish()
        if not total:
            raise AudioError(
                f"{self._view.title} holds no audio that can be decoded. Check the file."
            )
        if not channel:  # once for a file, however many of its channels are read
            self._warn_of_loss()

    def _warn_of_loss(self) -> None:
        if self._is_truncated():
            problem = "is damaged: it ends early"
        elif self._is_damaged or self._timeline.has_gaps:
            problem = "is damaged or has gaps"
        else:
            return
        log.warning("%s %s. What could be read of it was used.", self._view.title, problem)

    def _states_duration(self) -> bool:
        if self._format == "mp3":
            return bool(self._stream.start_time)  # the tag with the encoder's delay has it
        return self._format in _STATE_DURATION

    def _is_truncated(self) -> bool:
        if self._format == "wav":
            return wav_is_truncated(self._view)
        if self._format == "ogg":
            return ogg_is_truncated(self._view)
        # The last picture of a video may be shown for longer than its packet says.
        tolerance = 2.0 if self._container.streams.video else 0.25
        return self._last_packet_end + tolerance < (self._stated_duration or 0)

    def _packets(self) -> Iterator[Any]:
        """The track's packets. Reading goes on after damage."""
        from av import FFmpegError

        failures = last_byte = 0
        last_video_time = math.inf
        while failures < _READ_RETRIES:
            try:
                for packet in self._container.demux():
                    time = self._note_time(packet)
                    if packet.stream is self._stream:
                        last_byte = packet.pos or last_byte
                        yield packet
                    elif packet.stream.type == "video" and time is not None:
                        self._timeline.video_played(time - last_video_time)
                        last_video_time = time
                return
            except (FFmpegError, EOFError):
                if self._open_next_link(last_byte):
                    last_byte = 0
                else:
                    self._is_damaged = True
                    failures += 1
            except IndexError:  # PyAV's answer to a stream that appears part-way
                failures += 1

    def _note_time(self, packet: Any) -> float | None:
        """Keeps track of how far the file goes, and returns the packet's time of decoding."""
        ticks = packet.pts if packet.dts is None else packet.dts
        if ticks is None:
            return None
        tick = float(packet.time_base)
        end = (ticks + (packet.duration or 0)) * tick
        self._last_packet_end = max(self._last_packet_end, end)
        return ticks * tick

    def _open_next_link(self, after: int) -> bool:
        """FFmpeg gives up where a chained Ogg changes its rate, but opens that link on its own."""
        if self._format != "ogg":
            return False
        link = next_ogg_link(self._view, after)
        if not link:
            return False
        finished = self._container
        try:
            self._open(link)
        except AudioError:
            return False
        finished.close()
        return True

    def _frames(self) -> Iterator[Any]:
        from av import FFmpegError

        # A short packet is marked as corrupt, but is the usual end of samples of unstated length.
        is_pcm = self._stream.codec_context.name.startswith("pcm")
        trusts_marks = not is_pcm or self._format in ("caf", "w64")
        for packet in self._packets():
            if packet.is_corrupt and trusts_marks:
                self._is_damaged = True
            try:
                yield from packet.decode()
            except (FFmpegError, EOFError):
                self._is_damaged = True

    def _native_blocks(self) -> Iterator[tuple[_FrameFormat, Array]]:
        """Runs of [frame, channel] in the file's own rate and type, with gaps as silence."""
        block: _Block | None = None
        first_rate = self._stream.codec_context.sample_rate
        for frame in self._frames():
            form = _FrameFormat(frame.sample_rate, frame.format.name, frame.layout)
            channels = form.layout.nb_channels
            if not (frame.samples and channels and MIN_RATE <= form.rate <= MAX_RATE):
                continue
            # Raw AAC has no timestamps. FFmpeg's are wrong once the rate has changed.
            is_made_up = self._format == "aac" and form.rate != first_rate
            gap = self._timeline.place(
                None if is_made_up else frame.time, frame.samples / form.rate
            )
            if gap is None:
                continue
            if block and (gap or block.is_full or block.form != form):
                yield block.form, self._samples_of(block)
                block = None
            for left in range(round(gap * form.rate), 0, -form.rate):
                yield form, np.zeros((min(left, form.rate), 1), np.float32)
            block = block or _Block(form)
            block.append(frame)
        if block:
            yield block.form, self._samples_of(block)

    def _samples_of(self, block: "_Block") -> Array:
        samples = block.samples()
        if samples.dtype == np.int64:
            return samples / 2.0**63
        if samples.dtype.kind == "f" and not np.abs(samples).max() < _MAX_SAMPLE:
            self._is_damaged = True
            return np.where(np.abs(samples) < _MAX_SAMPLE, samples, 0)
        return samples


class _Block:
    """Decoded frames of one format, gathered as bytes: an array for each frame is far slower."""

    def __init__(self, form: _FrameFormat) -> None:
        self.form = form
        self._channels: int = form.layout.nb_channels
        self._is_planar = form.sample_type.endswith("p")
        self._dtype = np.dtype(_SAMPLE_TYPES[form.sample_type.removesuffix("p")])
        self._planes = [bytearray() for _ in range(self._channels if self._is_planar else 1)]
        self._length = 0

    @property
    def is_full(self) -> bool:
        return self._length >= _BLOCK_SECONDS * self.form.rate

    def append(self, frame: Any) -> None:
        size = frame.samples * self._dtype.itemsize * self._channels // len(self._planes)
        for plane, source in zip(self._planes, frame.planes, strict=True):
            plane += memoryview(source)[:size]
        self._length += frame.samples

    def samples(self) -> Array:
        values = np.frombuffer(b"".join(self._planes), self._dtype)
        if self._is_planar:
            return values.reshape(self._channels, -1).T
        return values.reshape(-1, self._channels)


def _choose_stream(container: Any, track: int | None, title: str) -> Any:
    from av.stream import Disposition

    streams = container.streams.audio
    if not streams:
        raise AudioError(f"{title} has no audio track. Pass a file with sound.")
    if track is None:
        defaults = [each for each in streams if each.disposition & Disposition.default]
        stream = (defaults or streams)[0]
    elif 0 <= track < len(streams):
        stream = streams[track]
    else:
        raise AudioError(f"{title} has no track {track}. Use 0 to {len(streams) - 1}.")
    if stream.codec_context is None:
        raise AudioError(f"FFmpeg cannot decode the audio of {title}. Convert it first.")
    rate = stream.codec_context.sample_rate  # 0 if only decoding will tell
    if rate and not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(
            f"{title} claims a sample rate of {rate:,} Hz, and the limits are {MIN_RATE:,} and "
            f"{MAX_RATE:,}. Repair its header, or resample it."
        )
    return stream
