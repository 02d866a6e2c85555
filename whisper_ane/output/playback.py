"""The sound that a page plays: of the right recording, and only what the transcript shows."""

import glob
import io
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.source import Audio, Source
from whisper_ane.audio.suffixes import MEDIA_SUFFIXES
from whisper_ane.common.errors import AudioError
from whisper_ane.common.files import digest_of
from whisper_ane.kernels.operands import Floats
from whisper_ane.output.spans import Spans
from whisper_ane.text.redaction import MARK
from whisper_ane.transcribe.results import Result

# Every browser plays MP3, and seeks exactly at a constant rate. An hour adds 19 MB to the page.
_BITS_PER_SECOND = 32_000
_AROUND_SEGMENT = 0.5  # seconds


def find_recording(result: Result) -> str | None:
    """The file that was transcribed, where it was or beside the JSON. Never another."""
    for path in dict.fromkeys(filter(os.path.isfile, _places(result))):
        with suppress(OSError, AudioError):
            if _is_recording_of(result, path):
                return path
    return None


def _places(result: Result) -> Iterator[str]:
    stored = result.path
    if result.audio and "\0" not in result.audio:
        named = os.path.expanduser(result.audio)
        places = [result.audio, named]
        if stored:
            folder = os.path.dirname(os.path.abspath(stored))
            places += [os.path.join(folder, os.path.basename(named)), os.path.join(folder, named)]
            places.append(os.path.join(os.path.dirname(folder), named))
        yield from places
        if MARK in named:  # a part of the name was redacted
            for place in places:
                yield from glob.iglob("*".join(map(glob.escape, place.split(MARK))))
    if stored:
        stem = os.path.splitext(stored)[0]
        for suffix in sorted(MEDIA_SUFFIXES):
            yield from (stem + suffix, stem + suffix.upper())


def _is_recording_of(result: Result, path: str) -> bool:
    if result.audio_sha256:
        return _sha256(path) == result.audio_sha256
    # Result JSON 1 has only the length, to the sample. Files that were cut to a round length share
    # theirs, and so do the tracks of one file.
    if not result.audio or round(result.duration * SAMPLE_RATE) % SAMPLE_RATE == 0:
        return False
    with suppress(AudioError), Source(path, track=1):
        return False
    with Source(path) as source:
        return sum(map(len, source.blocks())) == round(result.duration * SAMPLE_RATE)


def _sha256(path: str) -> str:
    status = os.stat(path)
    return _digest(path, status.st_ino, status.st_size, status.st_ctime_ns)


@lru_cache(100_000)
def _digest(path: str, *stamp: int) -> str:
    """Redacted names in one folder may all fit the same files, which are then read once."""
    return digest_of(Path(path))


def mp3(result: Result, audio: Audio, is_asked_for: bool = True) -> bytes:
    """On the recording's clock. What was not transcribed, or was redacted, is silent."""
    import av

    clips = result.clips or [(0.0, math.inf)]
    if not is_asked_for and not result.audio_sha256:  # result JSON 1 does not name its clips
        clips = [(s.start - _AROUND_SEGMENT, s.end + _AROUND_SEGMENT) for s in result.segments]
    file = io.BytesIO()
    with _open(result, audio) as source, av.open(file, "w", "mp3") as container:
        stream = container.add_stream("mp3", SAMPLE_RATE, layout="mono", bit_rate=_BITS_PER_SECOND)
        for block in _audible(source, Spans(clips), Spans(result.silenced)):
            frame = av.AudioFrame.from_ndarray(block.clip(-1, 1)[None], "fltp", "mono")
            frame.sample_rate = SAMPLE_RATE
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return file.getvalue()


def _open(result: Result, audio: Audio) -> Source:
    """A copy of the recording in another form need not have its tracks."""
    is_copy = isinstance(audio, np.ndarray | list)
    if isinstance(audio, str | os.PathLike) and result.audio_sha256 and os.path.isfile(audio):
        is_copy = _sha256(os.fspath(audio)) != result.audio_sha256
    if is_copy and result.track:
        with suppress(AudioError, ValueError):
            return Source(audio, track=result.track)
    return Source(audio, track=None if is_copy else result.track)


def _audible(source: Source, clips: Spans, silenced: Spans) -> Iterator[Floats]:
    last, position = max((end for _, end in clips), default=0.0), 0
    for block in filter(len, source.blocks()):
        start, end = position / SAMPLE_RATE, (position + len(block)) / SAMPLE_RATE
        is_heard = np.zeros(len(block), bool)
        for spans, value in ((clips, True), (silenced, False)):
            for span in spans.within(start, end):
                first, stop = (round(time * SAMPLE_RATE) - position for time in span)
                is_heard[first:stop] = value
        yield block * is_heard
        position += len(block)
        if end >= last:
            return
