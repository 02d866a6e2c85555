"""Any recording as a WAV file, which every browser plays and seeks in exactly."""

import logging
import os
import struct
import tempfile
import threading
from collections.abc import Iterator

import numpy as np

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.source import Source
from whisper_ane.common.errors import WhisperAneError
from whisper_ane.common.files import StrPath, writing
from whisper_ane.transcribe.results import Result

_HEADER = struct.Struct("<4sI8sIHHIIHH4sI")
_MOST_SAMPLES = (1 << 31) - _HEADER.size  # 37 hours
_PIECE = 1 << 18  # bytes

log = logging.getLogger(__name__)


class Wav:
    """Decoded in the background into a file without a name, so its start plays at once."""

    def __init__(self, recording: StrPath, result: Result) -> None:
        self._source = Source(recording, track=result.track)
        self._silenced = [[round(time * SAMPLE_RATE) for time in s] for s in result.silenced]
        ends = [segment.end for segment in result.segments]
        seconds = max(result.duration or self._source.duration or 0, *ends, 0)
        data = 2 * min(round(seconds * SAMPLE_RATE), _MOST_SAMPLES)
        self.size = _HEADER.size + data
        with writing(tempfile.gettempdir()):
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            format = (16, 1, 1, SAMPLE_RATE, 2 * SAMPLE_RATE, 2, 16)
            self._ready = self._file.write(
                _HEADER.pack(b"RIFF", self.size - 8, b"WAVEfmt ", *format, b"data", data)
            )
        self._grown = threading.Condition()
        self._is_closed = False
        self._decoder = threading.Thread(target=self._decode, name="whisper-ane wav", daemon=True)
        self._decoder.start()

    def read(self, start: int, stop: int) -> Iterator[bytes]:
        """Waits for what is not decoded yet. A recording that ends early goes on in silence."""
        for at in range(start, stop, _PIECE):
            end = min(at + _PIECE, stop)
            with self._grown:
                while self._ready < end:
                    self._grown.wait()
                if self._is_closed:
                    return
                piece = os.pread(self._file.fileno(), end - at, at)
            yield piece.ljust(end - at, b"\0")

    def close(self) -> None:
        self._is_closed = True
        self._decoder.join()
        with self._grown:
            self._file.close()

    def _decode(self) -> None:
        try:
            with self._source as source, writing(tempfile.gettempdir()):
                for block in source.blocks():
                    if self._is_closed or self._ready >= self.size:
                        break
                    first = (self._ready - _HEADER.size) // 2
                    samples = (np.clip(block, -1, 1) * 32767).astype("<i2")
                    for start, end in self._silenced:
                        samples[max(0, start - first) : max(0, end - first)] = 0
                    self._grow_to(self._ready + self._file.write(samples.tobytes()))
        except WhisperAneError as error:
            log.warning("The rest of the recording will be silent. %s", error)
        finally:
            self._grow_to(self.size)

    def _grow_to(self, size: int) -> None:
        with self._grown:
            self._ready = size
            self._grown.notify_all()
