"""From a stream of audio to speaker turns."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.buffer import AudioBuffer
from whisper_ane.common.control import Control
from whisper_ane.common.files import digest_of
from whisper_ane.common.machine import performance_cores
from whisper_ane.kernels.operands import Floats
from whisper_ane.speakers import models
from whisper_ane.speakers.embedding import Embedder
from whisper_ane.speakers.pieces import Piece, cut_pieces
from whisper_ane.speakers.recognition import label_and_name
from whisper_ane.speakers.segmentation import (
    FIRST_FRAME_SAMPLE,
    FRAME_SAMPLES,
    HOP_FRAMES,
    WINDOW_FRAMES,
    WINDOW_SAMPLES,
    Segmenter,
)
from whisper_ane.speakers.turns import Diarization

_HOP_SAMPLES = HOP_FRAMES * FRAME_SAMPLES
_MARGIN_FRAMES = (WINDOW_FRAMES - HOP_FRAMES) // 2
_WINDOWS_PER_THREAD = 6  # in a batch, which is the unit of progress and of saving
_CHECKPOINT_VERSION = 1

Checkpoint = dict[str, Any]


class _Window(NamedTuple):
    number: int
    samples: Floats  # only the last window is short


class Diarizer:
    """Opening one fetches the segmentation model. Threads may share it."""

    def __init__(self, embedding_model: Path, threads: int | None, control: Control) -> None:
        self.embedding_model = embedding_model
        self.embed = Embedder(embedding_model)
        self._segment = Segmenter(models.fetch(models.SEGMENTATION, control))
        self._threads = threads or min(performance_cores(), 8)
        self.embedding_sha256 = digest_of(embedding_model)
        recipe = f"{_CHECKPOINT_VERSION} {models.SEGMENTATION.sha256} {self.embedding_sha256}"
        self._identity = hashlib.sha256(recipe.encode()).hexdigest()[:16]

    def diarize(
        self,
        blocks: Iterator[Floats],
        control: Control,
        *,
        duration: float | None = None,
        min_speakers: int | None = None,
        max_speakers: int | None = None,
        voiceprints: Mapping[str, Sequence[float]] | None = None,
        saved: Iterable[Checkpoint] = (),
        save: Callable[[Checkpoint], object] | None = None,
    ) -> Diarization:
        """Who speaks when in 16 kHz mono audio. Raises `Cancelled` if told to stop.

        `save` gets a JSON object for each stretch that is done. Pass those as `saved` to go on
        from there, with blocks that begin at the start again. `duration` is only for progress.
        """
        pieces = self.find_pieces(blocks, control, duration, saved, save)
        found = label_and_name(pieces, voiceprints or {}, min_speakers, max_speakers, control)
        return Diarization(pieces, *found)

    def find_pieces(
        self,
        blocks: Iterator[Floats],
        control: Control,
        duration: float | None = None,
        saved: Iterable[Checkpoint] = (),
        save: Callable[[Checkpoint], object] | None = None,
    ) -> list[Piece]:
        """The slow half, which runs the models. It holds one batch of audio at a time."""
        pieces, done, finished = self._restore(saved)
        if finished:
            return pieces
        audio = AudioBuffer(blocks, control)
        windows = _windows(audio, done)

        def analyse(window: _Window) -> list[Piece]:
            control.check()
            return self._pieces_of(window)

        control.report("diarize", done * _HOP_SAMPLES / SAMPLE_RATE, duration)
        with ThreadPoolExecutor(self._threads, "whisper-ane-speakers") as pool:
            while batch := list(islice(windows, _WINDOWS_PER_THREAD * self._threads)):
                found = [piece for each in pool.map(analyse, batch) for piece in each]
                pieces += found
                finished = len(batch[-1].samples) < WINDOW_SAMPLES
                if save:
                    save(self._checkpoint(done, done + len(batch), finished, found))
                done += len(batch)
                seconds = (audio.length if finished else done * _HOP_SAMPLES) / SAMPLE_RATE
                total = seconds if finished else duration and max(duration, seconds)
                control.report("diarize", seconds, total)
        return pieces

    def _pieces_of(self, window: _Window) -> list[Piece]:
        length = len(window.samples)
        first = _MARGIN_FRAMES if window.number else 0
        if length == WINDOW_SAMPLES:
            stop = _MARGIN_FRAMES + HOP_FRAMES
        else:
            stop = min(WINDOW_FRAMES, (length - FIRST_FRAME_SAMPLE) // FRAME_SAMPLES)
        samples = np.pad(window.samples, (0, WINDOW_SAMPLES - length))
        speech = self._segment(samples)
        return cut_pieces(window.number, samples, speech, range(first, stop), self.embed)

    def _checkpoint(self, first: int, stop: int, finished: bool, pieces: list[Piece]) -> Checkpoint:
        return {
            "models": self._identity,
            "windows": [first, stop],
            "finished": finished,
            "pieces": [piece.to_json() for piece in pieces],
        }

    def _restore(self, saved: Iterable[Checkpoint]) -> tuple[list[Piece], int, bool]:
        """The pieces so far, the windows that they cover, and whether that is all of them."""
        pieces: list[Piece] = []
        done, finished = 0, False
        for checkpoint in saved:
            # What is damaged, or was made with other models, is computed again.
            with suppress(LookupError, TypeError, ValueError):
                first, stop = map(int, checkpoint["windows"])
                found = [Piece.from_json(stored) for stored in checkpoint["pieces"]]
                whole = all(len(piece.embedding) == self.embed.width for piece in found)
                if checkpoint["models"] == self._identity and first == done and whole:
                    done, finished = stop, checkpoint["finished"]
                    pieces += found
        return pieces, done, finished


def _windows(audio: AudioBuffer, first: int) -> Iterator[_Window]:
    number = first
    while True:
        start = number * _HOP_SAMPLES
        audio.release(start)
        samples = audio.read(start, start + WINDOW_SAMPLES)
        yield _Window(number, samples)
        if len(samples) < WINDOW_SAMPLES:
            return
        number += 1
