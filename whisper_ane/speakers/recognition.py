"""Finding people whose voices are known among a recording's speakers."""

from collections.abc import Mapping, Sequence

import numpy as np

from whisper_ane.common.control import Control
from whisper_ane.kernels.numpy_form import product
from whisper_ane.kernels.operands import Floats
from whisper_ane.speakers.clustering import by_speaker, label_pieces, voiceprint
from whisper_ane.speakers.pieces import Piece

_MATCH = 0.55  # of the way from a stranger's likeness to 1
_STRANGERS, _UNLIKE_STRANGERS = 0.45, 0.3  # their likeness: usually, and at the least
_USUAL_WEIGHT = 4  # in comparisons


def label_and_name(
    pieces: Sequence[Piece],
    voiceprints: Mapping[str, Sequence[float]],
    min_speakers: int | None,
    max_speakers: int | None,
    control: Control,
) -> tuple[list[int], dict[int, str]]:
    """A speaker's number for each piece, and the names of the speakers who are known."""
    labels = label_pieces(pieces, min_speakers, max_speakers, control)
    if not (labels and voiceprints):
        return labels, {}
    from scipy.optimize import linear_sum_assignment

    names, known = list(voiceprints), np.array(list(voiceprints.values()), np.float32)
    matches = _matches(pieces, labels, known)
    # A speaker who is like two known people may be both of them.
    while (matches > 0).sum(1).max() > 1 and len(matches) < (max_speakers or len(pieces)):
        finer = label_pieces(pieces, len(matches) + 1, max_speakers, control)
        finer_matches = _matches(pieces, finer, known)
        if _people_found(finer_matches) <= _people_found(matches):
            break
        labels, matches = finer, finer_matches
    pairs = zip(*linear_sum_assignment(matches, maximize=True), strict=True)
    return labels, {int(label): names[index] for label, index in pairs if matches[label, index]}


def _matches(pieces: Sequence[Piece], labels: Sequence[int], known: Floats) -> Floats:
    """How far each speaker is over the threshold for each known voice, or else zero.

    On a telephone line everyone sounds alike, so a pair must be more alike than either of them is
    with the other people at hand.
    """
    speakers = np.array([voiceprint(own) for own in by_speaker(pieces, labels)])
    everyone = np.concatenate([speakers, known])
    likeness = product(speakers, known.T)
    with_others = product(everyone, everyone.sum(0)) - (everyone**2).sum(1)
    total = np.add.outer(*np.split(with_others, [len(speakers)])) - 2 * likeness
    comparisons = 2 * (len(everyone) - 2)
    strangers = (total + _USUAL_WEIGHT * _STRANGERS) / (comparisons + _USUAL_WEIGHT)
    strangers = np.maximum(strangers, _UNLIKE_STRANGERS)
    return np.maximum(likeness - strangers - _MATCH * (1 - strangers), 0)


def _people_found(matches: Floats) -> int:
    """Only a speaker's best match counts, so one person's two halves are found once."""
    return len({row.argmax() for row in matches if row.any()})
