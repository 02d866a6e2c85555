"""The thread and the queues around a dictation."""

import queue
import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from whisper_ane.audio.convert import Converter, as_frames, require_numbers, require_rate
from whisper_ane.common.control import CancelEvent, Control
from whisper_ane.common.errors import AudioError, Cancelled
from whisper_ane.kernels.operands import Array
from whisper_ane.transcribe.dictation import Dictation
from whisper_ane.transcribe.engine import Engine
from whisper_ane.transcribe.options import WindowOptions
from whisper_ane.transcribe.results import Update

_PIECE_SECONDS = 5  # bounds the work between two looks at the queue


class LiveStream:
    """Feed it audio from one thread, and iterate over its updates in another, or afterwards."""

    def __init__(
        self, engine: Engine, sample_rate: int, options: WindowOptions, cancel: CancelEvent | None
    ) -> None:
        self._rate, self._cancel = require_rate(sample_rate), cancel
        self._dictation = Dictation(engine, options, Control(cancel=self))
        self._audio: queue.SimpleQueue[Array | None] = queue.SimpleQueue()
        self._channels: int | None = None
        self._updates: deque[Update] = deque()
        self._changed = threading.Condition()
        self._finishing = self._closed = self._over = False
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run, name="whisper-ane live", daemon=True)
        self._thread.start()

    def feed(self, samples: ArrayLike) -> None:
        """Copies the samples and returns. It takes no lock, so an audio callback may call it."""
        if self._finishing:
            raise AudioError("This stream is finished. Open another with model.stream().")
        frames = as_frames(samples, self._channels)
        if len(frames) and not self._over:
            self._channels = frames.shape[1]
            self._audio.put(frames.copy())

    def finish(self) -> None:
        """No more audio is coming. The updates end once all of it is text."""
        self._finishing = True
        self._audio.put(None)

    def close(self) -> None:
        """Stops. After `finish`, it first waits for the remaining text."""
        self._closed = not self._finishing
        self._audio.put(None)
        self._thread.join()

    def is_set(self) -> bool:
        """Whether the work should stop: the stream is its own cancel event."""
        return self._closed or bool(self._cancel and self._cancel.is_set())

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
                self._changed.wait_for(lambda: self._updates or self._over)
                if not self._updates:
                    break
                update = self._updates.popleft()
            yield update
        if self._error:
            raise self._error

    def __enter__(self) -> "LiveStream":
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        self._finishing &= error_type is None
        self.close()

    def _run(self) -> None:
        try:
            self._listen()
        except Cancelled:
            pass
        except Exception as error:
            self._error = error
        with self._changed:
            self._over = True
            self._changed.notify_all()

    def _listen(self) -> None:
        convert, dictation = Converter(self._rate), self._dictation
        for frames in self._pieces():
            require_numbers(frames)
            for update in dictation.hear(convert(frames)):
                self._publish(update)
            # Behind the speaker, guesses are skipped. Audio never is.
            if self._audio.empty() and len(frames) < _PIECE_SECONDS * self._rate:
                self._publish(dictation.guess())
        for update in [*dictation.hear(convert.finish()), *dictation.finish()]:
            self._publish(update)

    def _pieces(self) -> Iterator[Array]:
        """All the audio that is waiting, a few seconds at most at a time."""
        limit = _PIECE_SECONDS * self._rate
        waiting: list[Array] = []
        held = 0
        while not self.is_set():
            try:
                frames = self._audio.get(timeout=0.1 if self._cancel else None)
            except queue.Empty:
                continue
            if self.is_set():
                break
            changes_form = frames is None or (
                waiting
                and (frames.dtype, frames.shape[1]) != (waiting[0].dtype, waiting[0].shape[1])
            )
            if waiting and changes_form:
                yield np.concatenate(waiting)
                waiting, held = [], 0
            if frames is None:
                return
            waiting.append(frames)
            held += len(frames)
            if held >= limit or self._audio.empty():
                joined = np.concatenate(waiting)
                yield from (joined[start : start + limit] for start in range(0, held, limit))
                waiting, held = [], 0
        raise Cancelled

    def _publish(self, update: Update | None) -> None:
        if update is None:
            return
        with self._changed:
            # A guess that nobody has read is out of date, so it need not pile up.
            if self._updates and not self._updates[-1].is_utterance_end:
                update = replace(update, committed=self._updates.pop().committed + update.committed)
            self._updates.append(update)
            self._changed.notify_all()
