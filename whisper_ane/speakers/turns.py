"""Who speaks in each frame of a recording, and the turns that this makes."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from whisper_ane.audio.vad import runs
from whisper_ane.kernels.numpy_form import product
from whisper_ane.kernels.operands import Array, Floats
from whisper_ane.speakers.clustering import by_speaker, unit, voiceprint
from whisper_ane.speakers.pieces import Piece
from whisper_ane.speakers.segmentation import FRAME_SECONDS, VOICES, frame_at, seconds_at

_LONGEST_PAUSE = int(0.5 / FRAME_SECONDS)  # a speaker who goes on sooner is in the same turn
_SHORTEST_TURN = round(0.1 / FRAME_SECONDS)
_NOBODY = -1


class SpeakerTurn(NamedTuple):
    start: float
    end: float
    speaker: str


class Diarization:
    """`speakers` has each label's name. Those without one are numbered as they first speak."""

    def __init__(
        self, pieces: Sequence[Piece], labels: Sequence[int], names: Mapping[int, str]
    ) -> None:
        self._centroids = np.array([unit(voiceprint(own)) for own in by_speaker(pieces, labels)])
        frames = max((piece.stop for piece in pieces), default=0)
        self._labels = np.full((frames, VOICES), _NOBODY, np.int16)
        for piece, label in zip(pieces, labels, strict=True):
            self._labels[piece.start : piece.stop, piece.voice] = label
        self._spoken = np.flatnonzero((self._labels != _NOBODY).any(1))

        in_order = dict.fromkeys([*(label for *_, label in self._spans(len(set(labels)))), *labels])
        numbered = (f"SPEAKER_{number:02}" for number in count())
        named = {label: names.get(label) or next(numbered) for label in in_order}
        self.speakers = [named[label] for label in sorted(named)]

    def turns(self) -> list[SpeakerTurn]:
        """By their start."""
        return [
            SpeakerTurn(seconds_at(start), seconds_at(stop), self.speakers[label])
            for start, stop, label in self._spans(len(self.speakers))
        ]

    def seconds_during(self, start: float, end: float) -> Array:
        """How long each speaks in that time. In a pause, who speaks nearest gets a moment."""
        first, stop = _frames(start, end)
        labels = self._labels[first:stop]
        if not (labels != _NOBODY).any():
            after = int(np.searchsorted(self._spoken, first))
            around = self._spoken[max(0, after - 1) : after + 1]
            labels = self._labels[around[np.abs(around - (first + stop) / 2).argmin()]]
        return np.bincount(labels[labels != _NOBODY], minlength=len(self.speakers)) * FRAME_SECONDS

    def similarities(self, embedding: Floats) -> Floats:
        return product(self._centroids, embedding)

    def give(self, start: float, end: float, label: int) -> None:
        """Corrects the turns: that speaker was found to say the words in this time."""
        first, stop = _frames(start, end)
        labels = self._labels[first:stop]
        is_spoken, is_own = (labels != _NOBODY).any(1), (labels == label).any(1)
        if 2 * is_own.sum() > is_spoken.sum():
            return
        stop = max(stop, first + _SHORTEST_TURN)
        if (missing := stop - len(self._labels)) > 0:
            self._labels = np.pad(self._labels, ((0, missing), (0, 0)), constant_values=_NOBODY)
        labels = self._labels[first:stop]
        wrong = np.flatnonzero((labels != label).all(1))
        labels[wrong, labels[wrong].argmax(1)] = label

    def _spans(self, speakers: int) -> list[tuple[int, int, int]]:
        spans = []
        for label in range(speakers):
            own: list[tuple[int, int]] = []
            for start, stop in runs(np.any(self._labels == label, axis=1)):
                if own and start - own[-1][1] <= _LONGEST_PAUSE:
                    own[-1] = own[-1][0], stop
                else:
                    own.append((start, stop))
            spans += [(start, stop, label) for start, stop in own if stop - start >= _SHORTEST_TURN]
        return sorted(spans)


def _frames(start: float, end: float) -> tuple[int, int]:
    """At least one: a word may have no length."""
    return frame_at(start), max(frame_at(end), frame_at(start) + 1)
