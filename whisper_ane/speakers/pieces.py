"""Cutting one window's speech into short pieces of one voice, each with an embedding."""

import base64
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from whisper_ane.audio.vad import runs
from whisper_ane.kernels.operands import Array, Floats
from whisper_ane.speakers.embedding import FBANK_HOP, FBANK_LENGTH, Embedder, filterbanks
from whisper_ane.speakers.segmentation import (
    FIRST_FRAME_SAMPLE,
    FRAME_SAMPLES,
    FRAME_SECONDS,
    HOP_FRAMES,
    WINDOW_FRAMES,
    seconds_at,
)

Flags = NDArray[np.bool_]

SPEECH_THRESHOLD = 0.4  # under a half, because the model misses much of a second voice
PIECE_SECONDS = 1.5  # long enough to know a voice by, and too short to span many turns
_PIECE_FBANKS = 150
_FEWEST_FBANKS = 25  # CAM++ has nothing to go by in less


class Piece(NamedTuple):
    window: int
    voice: int  # as that window's segmentation numbers them
    start: int  # in segmentation frames from the start of the recording
    stop: int
    alone: int  # how many of its frames nobody else speaks in
    embedding: NDArray[np.float16]

    @property
    def seconds_alone(self) -> float:
        """Never zero, so that it can serve as a weight."""
        return max(self.alone, 1) * FRAME_SECONDS

    @property
    def span(self) -> tuple[float, float]:
        """Its start and end in seconds."""
        return seconds_at(self.start), seconds_at(self.stop)

    def to_json(self) -> list[Any]:
        packed = base64.b64encode(self.embedding.astype("<f2").tobytes()).decode()
        return [self.window, self.voice, self.start, self.stop, self.alone, packed]

    @classmethod
    def from_json(cls, stored: list[Any]) -> "Piece":
        window, voice, start, stop, alone = map(int, stored[:-1])
        embedding = np.frombuffer(base64.b64decode(stored[-1]), "<f2")
        if not (start < stop and np.isfinite(embedding).all()):
            raise ValueError("not a piece")
        return cls(window, voice, start, stop, alone, embedding)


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

    pieces = []
    first_frame = window * HOP_FRAMES
    for voice in range(active.shape[1]):
        usable = _clearest_fbanks(alone[frame_of_fbank, voice], active[frame_of_fbank, voice])
        embeddings: dict[bytes, Array] = {}  # short pieces often share their nearest speech
        for start, stop in _spans(active[:, voice], owned):
            distances = np.abs(frame_of_fbank[usable] - (start + stop) / 2)
            nearest = np.sort(usable[np.argsort(distances, kind="stable")[:_PIECE_FBANKS]])
            key = nearest.tobytes()
            if key not in embeddings:
                repeated = np.resize(nearest, max(len(nearest), _FEWEST_FBANKS))
                embeddings[key] = embed(features[repeated]).astype(np.float16)
            frames_alone = int(alone[start:stop, voice].sum())
            start, stop = first_frame + start, first_frame + stop
            pieces.append(Piece(window, voice, start, stop, frames_alone, embeddings[key]))
    return pieces


def _clearest_fbanks(alone: Flags, active: Flags) -> Array:
    """Where a voice is heard alone or, if it hardly ever is, wherever it is heard."""
    return np.flatnonzero(alone if alone.sum() >= _FEWEST_FBANKS else active)


def _spans(active: Flags, owned: range) -> Iterator[tuple[int, int]]:
    """Each run of speech, divided evenly into spans of about a piece's length."""
    for start, stop in runs(active[owned]):
        count = max(1, round((stop - start) * FRAME_SECONDS / PIECE_SECONDS))
        edges = [owned.start + start + (stop - start) * part // count for part in range(count + 1)]
        yield from pairwise(edges)
