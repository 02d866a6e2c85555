"""Whatever the caller passed as audio."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.container import FileView, unreadable
from whisper_ane.audio.convert import NOTHING, Converter, as_frames, require_numbers, require_rate
from whisper_ane.audio.media import Media
from whisper_ane.common.errors import AudioError, Keyword, OptionError
from whisper_ane.common.files import StrPath, digest_of, writing
from whisper_ane.common.options import require_number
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
        require_number("track", track, 0, whole=True)
        self._track = None if track is None else int(track)
        self._frames: Array | None = None
        self.path = os.fsdecode(audio) if isinstance(audio, str | os.PathLike) else None
        is_path_or_data = isinstance(audio, str | os.PathLike | bytes | bytearray | memoryview)
        with ExitStack() as stack:
            if is_path_or_data or hasattr(audio, "read"):
                if sample_rate is not None:
                    raise OptionError(
                        "%s is for arrays: a file has its own. Leave it out.",
                        Keyword("sample_rate"),
                    )
                self._open_file(audio, stack)
            else:
                if track:
                    raise OptionError(
                        "%s is for files: an array has only one. Leave it out.", Keyword("track")
                    )
                self._open_array(audio, SAMPLE_RATE if sample_rate is None else sample_rate)
            self._opened = stack.pop_all()

    def _open_array(self, samples: object, sample_rate: int) -> None:
        self._rate = require_rate(sample_rate)
        self._frames = as_frames(samples)
        if not self._frames.size:
            raise AudioError("The array of samples is empty. Pass some audio.")
        require_numbers(self._frames)
        self.duration, self.channels = len(self._frames) / self._rate, self._frames.shape[1]

    def _open_file(self, audio: object, stack: ExitStack) -> None:
        self._view = _view_of(audio, stack)
        media = self._open_media(stack)
        media.check_gaps()
        self._unread = [media]
        self.duration, self.channels = media.duration, media.channels

    def _open_media(self, stack: ExitStack) -> Media:
        media = Media(self._view, self._track)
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

    def sha256(self) -> str | None:
        """What identifies a recording in a file of its own. None for anything else."""
        if self.path is None or not os.path.isfile(path := _expanded(self.path)):
            return None
        try:
            return digest_of(Path(path))
        except OSError as error:
            raise unreadable(self.path, error) from None

    def __enter__(self) -> "Source":
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()


def missing_file(path: str) -> AudioError:
    cure = "Download it first: only local files are read." if "://" in path else "Check the path."
    return AudioError(f"{path} does not exist. {cure}")


def _expanded(path: str) -> str:
    return path if os.path.exists(path) else os.path.expanduser(path)


def _view_of(audio: Any, stack: ExitStack) -> FileView:
    title = "The audio data"
    try:
        if isinstance(audio, str | os.PathLike):
            title = os.fsdecode(audio)
            file: BinaryIO = stack.enter_context(open(_expanded(title), "rb"))  # noqa: SIM115
        elif isinstance(audio, bytes | bytearray | memoryview):
            file = io.BytesIO(bytes(audio))
        elif isinstance(audio, io.TextIOBase) or getattr(audio, "closed", False):
            raise AudioError("The audio file is closed or in text mode. Open it with 'rb'.")
        else:
            file = audio
            if isinstance(getattr(audio, "name", None), str):
                title = audio.name
        if not (hasattr(file, "seekable") and file.seekable()):
            file = _stored(file, stack)
        return FileView(file, file.tell(), title)
    except FileNotFoundError:
        raise missing_file(title) from None
    except (OSError, TypeError, ValueError) as error:
        raise unreadable(title, error) from None


def _stored(pipe: BinaryIO, stack: ExitStack) -> BinaryIO:
    """A copy that can seek: an m4a keeps its index at its end."""
    with writing(tempfile.gettempdir()):
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(pipe, copy)
        copy.seek(0)
    return copy


def load_audio(audio: Audio, sample_rate: int | None = None, track: int | None = None) -> Floats:
    """A whole recording as mono float32 at 16 kHz."""
    with Source(audio, sample_rate, track) as source:
        return np.concatenate([NOTHING, *source.blocks()])
