"""Cutting one window's speech into short pieces of one voice, each with an embedding."""

import base64
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from whisper_ane.audio.vad import runs
from whisper_ane.kernels.operands import Floats
from whisper_ane.speakers.embedding import (
    FBANK_HOP,
    FBANK_LENGTH,
    FEWEST_FBANKS,
    Embedder,
    filterbanks,
)
from whisper_ane.speakers.segmentation import (
    FIRST_FRAME_SAMPLE,
    FRAME_SAMPLES,
    FRAME_SECONDS,
    HOP_FRAMES,
    VOICES,
    WINDOW_FRAMES,
)

SPEECH_THRESHOLD = 0.4  # under a half, because the model misses much of a second voice
PIECE_SECONDS = 1.5  # long enough to know a voice by, and too short to span many turns
_PIECE_FBANKS = 150


class Run(NamedTuple):
    """Speech without a pause, by one of a window's voices."""

    voice: int
    start: int
    stop: int


class Piece(NamedTuple):
    window: int
    voice: int  # as that window's segmentation numbers them
    start: int  # in segmentation frames from the start of the recording
    stop: int
    alone: int  # how many of its frames nobody else speaks in
    embedding: NDArray[np.float16]
    context: tuple[Run, ...] = ()  # all the speech in its window

    @property
    def seconds_alone(self) -> float:
        """Never zero, so that it can serve as a weight."""
        return max(self.alone, 1) * FRAME_SECONDS

    def to_json(self) -> list[Any]:
        packed = base64.b64encode(self.embedding.astype("<f2").tobytes()).decode()
        return [self.window, self.voice, self.start, self.stop, self.alone, packed, *self.context]

    @classmethod
    def from_json(cls, stored: list[Any]) -> "Piece":
        window, voice, start, stop, alone = map(int, stored[:5])
        embedding = np.frombuffer(base64.b64decode(stored[5]), "<f2")
        last = window * HOP_FRAMES + WINDOW_FRAMES
        if not (0 <= start < stop <= last and 0 <= voice < VOICES and np.isfinite(embedding).all()):
            raise ValueError("not a piece")
        context = tuple(Run(*map(int, run)) for run in stored[6:])
        return cls(window, voice, start, stop, alone, embedding, context)


def cut_pieces(
    window: int, samples: Floats, speech: Floats, owned: range, embed: Embedder
) -> list[Piece]:
    """The pieces within a window's `owned` frames. The rest of the window is their context."""
    active = speech > SPEECH_THRESHOLD
    if not active[owned].any():
        return []
    alone = active & (active.sum(1, keepdims=True) == 1)
    features = filterbanks(samples)
    centres = np.arange(len(features)) * FBANK_HOP + FBANK_LENGTH // 2
    frame_of_fbank = np.clip((centres - FIRST_FRAME_SAMPLE) // FRAME_SAMPLES, 0, WINDOW_FRAMES - 1)

    first = window * HOP_FRAMES
    found = [Run(voice, *run) for voice, flags in enumerate(active.T) for run in runs(flags)]
    context = tuple(Run(voice, first + start, first + stop) for voice, start, stop in found)
    pieces = []
    for run in found:
        in_run = (run.start <= frame_of_fbank) & (frame_of_fbank < run.stop)
        is_alone, is_heard = alone[frame_of_fbank, run.voice], active[frame_of_fbank, run.voice]
        # Its own run comes first: a short reply is often taken for the voice beside it.
        choices = map(np.flatnonzero, (is_alone & in_run, is_alone))
        usable = next((c for c in choices if len(c) >= FEWEST_FBANKS), np.flatnonzero(is_heard))
        for start, stop in _spans(max(run.start, owned.start), min(run.stop, owned.stop)):
            distances = np.abs(frame_of_fbank[usable] - (start + stop) / 2)
            nearest = np.sort(usable[np.argsort(distances, kind="stable")[:_PIECE_FBANKS]])
            embedding = embed(features[nearest]).astype(np.float16)
            frames = first + start, first + stop, int(alone[start:stop, run.voice].sum())
            pieces.append(Piece(window, run.voice, *frames, embedding, context))
    return pieces


def _spans(start: int, stop: int) -> Iterable[tuple[int, int]]:
    """Divides frames evenly into spans of about a piece's length."""
    if start >= stop:
        return ()
    count = max(1, round((stop - start) * FRAME_SECONDS / PIECE_SECONDS))
    return pairwise(start + (stop - start) * part // count for part in range(count + 1))
