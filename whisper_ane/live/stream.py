"""The thread and the queues around a live transcriber."""

import logging
import os
import queue
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from enum import Enum

import numpy as np
from numpy.typing import ArrayLike

from whisper_ane.audio.convert import Converter, as_frames, require_rate
from whisper_ane.common.control import POLL_SECONDS, AnyOf, CancelEvent, Control
from whisper_ane.common.errors import AudioError, Cancelled
from whisper_ane.kernels.operands import Array
from whisper_ane.live.options import LiveOptions
from whisper_ane.live.transcriber import LiveTranscriber
from whisper_ane.live.utterance import Update
from whisper_ane.transcribe.engine import Engine

_PIECE_SECONDS = 5  # bounds the work between two looks at the queue
_ROOM_SECONDS = 30  # the backlog at which `wait_for_room` waits

log = logging.getLogger(__name__)

_Signal = Enum("_Signal", "FLUSH FINISH")


class LiveStream:
    """Feed it audio from one thread, and iterate over its updates in another, or afterwards."""

    def __init__(
        self, engine: Engine, sample_rate: int, options: LiveOptions, cancel: CancelEvent | None
    ) -> None:
        self._rate = require_rate(sample_rate)
        self._closed = threading.Event()
        self._stop = AnyOf(self._closed, cancel)
        self._poll_seconds = POLL_SECONDS if cancel else None
        self._transcriber = LiveTranscriber(engine, options, Control(cancel=self._stop))
        self._audio: queue.SimpleQueue[Array | _Signal] = queue.SimpleQueue()
        self._channels: int | None = None
        self._frames_fed = self._frames_heard = 0  # each is written by one thread only
        self._updates: deque[Update] = deque()
        self._changed = threading.Condition()
        self._is_finishing = self._is_over = self._is_signal_next = self._has_warned = False
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run, name="whisper-ane live", daemon=True)
        self._thread.start()

    def feed(self, samples: ArrayLike) -> None:
        """Copies the samples and returns. It takes no lock, so an audio callback may call it."""
        self._require_open()
        if isinstance(samples, bytes | bytearray | str | os.PathLike) or hasattr(samples, "read"):
            raise AudioError(
                f"feed takes an array of samples, not {type(samples).__name__}. For 16-bit PCM, "
                "pass np.frombuffer(data, np.int16); for a file, whisper_ane.load_audio(file)."
            )
        frames = as_frames(samples, self._channels)
        if len(frames) and not self._is_over:
            self._channels = frames.shape[1]
            self._frames_fed += len(frames)
            self._audio.put(frames.copy())

    def flush(self) -> None:
        """Ends the utterance now, and returns. An update with `is_flush` brings the last text."""
        self._require_open()
        self._audio.put(_Signal.FLUSH)

    def _require_open(self) -> None:
        if self._is_finishing:
            raise AudioError("This stream is finished. Open another with model.stream().")

    @property
    def backlog(self) -> float:
        """Seconds of audio that were fed and are still waiting."""
        return 0.0 if self._is_over else (self._frames_fed - self._frames_heard) / self._rate

    def wait_for_room(self) -> None:
        """Returns when the backlog is small. It paces a source that is faster than the model."""
        with self._changed:
            self._changed.wait_for(lambda: self.backlog < _ROOM_SECONDS)

    def finish(self) -> None:
        """No more audio is coming. The updates end once all of it is text."""
        self._is_finishing = True
        self._audio.put(_Signal.FINISH)

    def close(self) -> None:
        """Stops at once, and drops any backlog."""
        self._closed.set()
        self._audio.put(_Signal.FINISH)
        self._thread.join()

    def is_set(self) -> bool:
        """Whether the stream was closed or cancelled."""
        return self._stop.is_set()

    def poll(self) -> list[Update]:
        """The updates so far, without waiting: for a UI's timer."""
        with self._changed:
            updates, self._updates = list(self._updates), deque()
            if self._error and not updates:
                raise self._error
        return updates

    def __iter__(self) -> Iterator[Update]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._updates or self._is_over)
                if not self._updates:
                    break
                update = self._updates.popleft()
            yield update
        if self._error:
            raise self._error

    def __enter__(self) -> "LiveStream":
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        """After `finish`, and without an error, it first waits for the remaining text."""
        try:
            if self._is_finishing and error_type is None:
                self._thread.join()
        finally:
            self.close()

    def _run(self) -> None:
        try:
            self._listen()
        except Cancelled:
            pass
        except Exception as error:
            self._error = error
        with self._changed:
            self._is_over = True
            self._changed.notify_all()

    def _listen(self) -> None:
        convert, transcriber = Converter(self._rate), self._transcriber
        for piece in self._pieces():
            if isinstance(piece, _Signal):
                self._publish(transcriber.hear(convert.finish()))
                self._publish(transcriber.flush(is_last=piece is _Signal.FINISH))
                convert = Converter(self._rate)
                continue
            # Behind the speaker, tentative text is skipped. Audio never is.
            has_time = self._frames_heard + len(piece) == self._frames_fed and self._audio.empty()
            has_time &= not self._is_signal_next and len(piece) < _PIECE_SECONDS * self._rate
            self._publish(transcriber.hear(convert(piece), has_time))
            with self._changed:
                self._frames_heard += len(piece)
                self._changed.notify_all()

    def _pieces(self) -> Iterator[Array | _Signal]:
        """All the audio that is waiting, a few seconds at most at a time, and each signal."""
        limit = _PIECE_SECONDS * self._rate
        waiting: list[Array] = []
        held, item = 0, None
        while item is not _Signal.FINISH:
            item = self._take()
            self._is_signal_next = isinstance(item, _Signal)
            if waiting and (isinstance(item, _Signal) or _layout(item) != _layout(waiting[0])):
                yield np.concatenate(waiting)
                waiting, held = [], 0
            if isinstance(item, _Signal):
                yield item
                continue
            waiting.append(self._silenced_if_invalid(item))
            held += len(item)
            if held >= limit or self._audio.empty():
                joined = np.concatenate(waiting)
                yield from (joined[start : start + limit] for start in range(0, held, limit))
                waiting, held = [], 0

    def _take(self) -> Array | _Signal:
        while not self.is_set():
            try:
                item = self._audio.get(timeout=self._poll_seconds)
            except queue.Empty:
                continue
            if not self.is_set():
                return item
        raise Cancelled

    def _silenced_if_invalid(self, frames: Array) -> Array:
        if np.isfinite(frames).all():
            return frames
        if not self._has_warned:
            self._has_warned = True
            log.warning(
                "A piece of live audio holds NaN or infinite values. Such pieces are taken as "
                "silence. Check the audio's source."
            )
        return np.zeros_like(frames)

    def _publish(self, updates: Iterable[Update]) -> None:
        for update in updates:
            with self._changed:
                # Tentative text that nobody has read is out of date, so it need not pile up.
                if self._updates and not self._updates[-1].is_utterance_end:
                    update = self._updates.pop().then(update)
                self._updates.append(update)
                self._changed.notify_all()


def _layout(frames: Array) -> tuple[object, int]:
    return frames.dtype, frames.shape[1]
