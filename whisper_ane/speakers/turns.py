"""Joining labelled pieces into turns."""

from collections.abc import Sequence
from typing import NamedTuple

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.speakers.pieces import Piece
from whisper_ane.speakers.segmentation import FIRST_FRAME_SAMPLE, FRAME_SAMPLES, FRAME_SECONDS

LONGEST_PAUSE = 0.5  # seconds: a speaker who goes on after less is still in the same turn
SHORTEST_TURN = 0.1


class SpeakerTurn(NamedTuple):
    start: float
    end: float
    speaker: str


def join_turns(pieces: Sequence[Piece], labels: Sequence[int]) -> list[SpeakerTurn]:
    """Speakers are numbered in the order in which they first speak."""
    spans: list[list[int]] = []  # start, stop and label
    latest: dict[int, list[int]] = {}
    for piece, label in sorted(zip(pieces, labels, strict=True), key=lambda pair: pair[0].start):
        span = latest.get(label)
        if span and (piece.start - span[1]) * FRAME_SECONDS <= LONGEST_PAUSE:
            span[1] = max(span[1], piece.stop)
        else:
            latest[label] = [piece.start, piece.stop, label]
            spans.append(latest[label])

    turns = []
    numbers: dict[int, int] = {}
    for start, stop, label in spans:
        if (stop - start) * FRAME_SECONDS >= SHORTEST_TURN:
            number = numbers.setdefault(label, len(numbers))
            turns.append(SpeakerTurn(_seconds(start), _seconds(stop), f"SPEAKER_{number:02}"))
    return turns


def _seconds(frame: int) -> float:
    return round((FIRST_FRAME_SAMPLE + frame * FRAME_SAMPLES) / SAMPLE_RATE, 3)
