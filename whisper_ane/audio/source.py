"""Whatever the caller passed as audio."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.convert import NOTHING, Converter, as_frames, require_numbers, require_rate
from whisper_ane.audio.media import Media
from whisper_ane.common.errors import AudioError, OptionError
from whisper_ane.common.files import StrPath, writing
from whisper_ane.kernels.operands import Array, Floats

Audio = StrPath | bytes | bytearray | memoryview | BinaryIO | ArrayLike

_ARRAY_BLOCK_SECONDS = 10


class Source:
    """Can be read several times at once, as mono or one channel at a time."""

    duration: float | None  # as claimed: only for showing progress
    channels: int

    def __init__(
        self, audio: Audio, sample_rate: int | None = None, track: int | None = None
    ) -> None:
        self._frames: Array | None = None
        self._track = track
        is_file = isinstance(audio, str | os.PathLike | bytes | bytearray | memoryview)
        if is_file or hasattr(audio, "read"):
            if sample_rate is not None:
                raise OptionError("sample_rate is for arrays: a file has its own. Leave it out.")
            with ExitStack() as stack:
                self._open(audio, stack)
                self._opened = stack.pop_all()
            return
        if track:
            raise OptionError("track is for files: an array has only one. Leave it out.")
        self._opened = ExitStack()
        self._rate = require_rate(SAMPLE_RATE if sample_rate is None else sample_rate)
        self._frames = as_frames(audio)
        if not self._frames.size:
            raise AudioError("The array of samples is empty. Pass some audio.")
        require_numbers(self._frames)
        self.duration, self.channels = len(self._frames) / self._rate, self._frames.shape[1]

    def _open(self, audio: object, stack: ExitStack) -> None:
        file: BinaryIO
        if isinstance(audio, str | os.PathLike):
            self._name = os.fspath(audio)
            file = stack.enter_context(_open_path(self._name))
        elif isinstance(audio, bytes | bytearray | memoryview):
            self._name, file = "The audio data", io.BytesIO(audio)
        elif isinstance(audio, io.TextIOBase) or getattr(audio, "closed", False):
            raise AudioError("The audio file is closed or in text mode. Open it with 'rb'.")
        else:
            name = getattr(audio, "name", None)
            self._name, file = name if isinstance(name, str) else "The audio data", audio  # type: ignore[assignment]
        if not (hasattr(file, "seekable") and file.seekable()):
            # An m4a keeps its index at its end, so a pipe has to be stored first.
            with writing(tempfile.gettempdir()):
                copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                shutil.copyfileobj(file, copy)
                copy.seek(0)
            file = copy
        self._file, self._origin = file, file.tell()
        self._unread = [self._open_media(stack)]
        self.duration, self.channels = self._unread[0].duration, self._unread[0].channels

    def _open_media(self, stack: ExitStack) -> Media:
        media = Media(self._file, self._origin, self._name, self._track)
        stack.callback(media.close)
        return media

    def blocks(self, channel: int | None = None) -> Iterator[Floats]:
        """Mono float32 at 16 kHz."""
        if self._frames is None:
            media = self._unread.pop() if self._unread else self._open_media(self._opened)
            yield from media.blocks(channel)
            return
        convert, step = Converter(self._rate, channel), _ARRAY_BLOCK_SECONDS * self._rate
        for start in range(0, len(self._frames), step):
            yield convert(self._frames[start : start + step])
        yield convert.finish()

    def __enter__(self) -> "Source":
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()


def missing_file(path: str) -> AudioError:
    cure = "Download it first: only local files are read." if "://" in path else "Check the path."
    return AudioError(f"{path} does not exist. {cure}")


def _open_path(path: str) -> BinaryIO:
    try:
        return open(path if os.path.exists(path) else os.path.expanduser(path), "rb")
    except FileNotFoundError:
        raise missing_file(path) from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise AudioError(f"Cannot read {path}: {reason}. Pass a file that you may read.") from None


def load_audio(audio: Audio, sample_rate: int | None = None, track: int | None = None) -> Floats:
    """A whole recording as mono float32 at 16 kHz."""
    with Source(audio, sample_rate, track) as source:
        return np.concatenate([NOTHING, *source.blocks()])
