"""Deciding how many people speak, and which of them says each piece.

The thresholds are cosine similarities between CAM++ embeddings.
"""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from whisper_ane.common.control import Control
from whisper_ane.kernels.numpy_form import product
from whisper_ane.kernels.operands import Array, Floats
from whisper_ane.speakers.linkage import Merge, average_linkage, clusters_after
from whisper_ane.speakers.pieces import Piece

_RELIABLE_SECONDS = 0.7  # of a voice alone; shorter pieces get a speaker but do not define one
_SAME_PIECES = 0.35  # the mean between two people's pieces is lower than this
_SAME_CENTROIDS = 0.55  # centroids are less noisy than pieces, so they agree more
# A small cluster is usually a laugh or a mumble. It is a speaker only if it is like nobody else.
_SMALL_SECONDS, _SMALL_SHARE = 4.0, 0.01
_DISTINCT_CENTROIDS = 0.30
_FEWEST_SECONDS = 2.0  # of speech that make a speaker
_VOICE_WEIGHT = 0.5  # of the other pieces that the segmentation gave to the same voice
_OVERLAP_PENALTY = 1.0


def centroid(pieces: Sequence[Piece]) -> Floats:
    embeddings = np.array([piece.embedding for piece in pieces], np.float32)
    return np.average(embeddings, 0, [piece.seconds_alone for piece in pieces])


def label_pieces(
    pieces: Sequence[Piece], min_speakers: int | None, max_speakers: int | None, control: Control
) -> list[int]:
    """A speaker's number for each piece."""
    if not pieces:
        return []
    fewest = min(min_speakers or 1, len(pieces))
    embeddings = np.array([piece.embedding for piece in pieces], np.float32)
    seconds = np.array([piece.seconds_alone for piece in pieces], np.float32)
    reliable = np.flatnonzero(seconds >= _RELIABLE_SECONDS)
    if len(reliable) < fewest:
        reliable = np.argsort(-seconds, kind="stable")[:fewest]

    clusters = _Clusters(embeddings[reliable], seconds[reliable], control)
    speakers = clusters.natural()
    if len(speakers) < fewest:
        speakers = clusters.split_into(fewest)
    speakers = clusters.merged_into(speakers, max_speakers or len(speakers))

    similarities = product(embeddings, clusters.centroids(speakers).T)
    labels: list[int] = []
    for _, group in groupby(pieces, key=lambda piece: piece.window):
        window = list(group)
        labels += _label_window(window, similarities[len(labels) : len(labels) + len(window)])
    for number, rows in enumerate(speakers):  # nobody may lose all their speech to a similar voice
        members = reliable[rows]
        labels[members[similarities[members, number].argmax()]] = number
    return labels


class _Clusters:
    """Ways to group embeddings. A cluster is an array of their rows."""

    def __init__(self, embeddings: Floats, seconds: Floats, control: Control) -> None:
        self._embeddings, self._seconds = embeddings, seconds
        self._merges = average_linkage(embeddings, control)

    def centroids(self, clusters: Sequence[Array]) -> Floats:
        sums = np.array([product(self._seconds[rows], self._embeddings[rows]) for rows in clusters])
        return sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)

    def natural(self) -> list[Array]:
        """The speakers that the embeddings themselves suggest."""
        clusters = self._cut([merge for merge in self._merges if merge.similarity >= _SAME_PIECES])
        small = max(_SMALL_SECONDS, _SMALL_SHARE * float(self._seconds.sum()))
        speakers = clusters[:1]
        for rows in clusters[1:]:
            seconds = self._duration(rows)
            if seconds < _FEWEST_SECONDS:
                break
            similarities = product(self.centroids(speakers), self.centroids([rows])[0])
            nearest = int(similarities.argmax())
            if similarities[nearest] >= _SAME_CENTROIDS:
                speakers[nearest] = np.concatenate([speakers[nearest], rows])
            elif seconds >= small or similarities[nearest] < _DISTINCT_CENTROIDS:
                speakers.append(rows)
        return speakers

    def split_into(self, count: int) -> list[Array]:
        """Undoes the last merges. Those that only took in a few outliers do not count."""
        outliers = max(1.0, _SMALL_SHARE * len(self._seconds))
        steps = [step for step, merge in enumerate(self._merges) if merge.smaller_size > outliers]
        if len(steps) < count - 1:
            steps = list(range(len(self._merges)))
        return self._cut(self._merges[: steps[1 - count]])[:count]

    def merged_into(self, clusters: list[Array], count: int) -> list[Array]:
        """Joins the pairs whose mixing mislabels least: short clusters, and similar ones (Ward)."""
        clusters = list(clusters)
        while len(clusters) > count:
            centroids = self.centroids(clusters)
            rarities = 1 / np.array([self._duration(rows) for rows in clusters])
            costs = (1 - product(centroids, centroids.T)) / np.add.outer(rarities, rarities)
            np.fill_diagonal(costs, np.inf)
            first, second = sorted(divmod(int(costs.argmin()), len(clusters)))
            clusters[first] = np.concatenate([clusters[first], clusters.pop(second)])
        return clusters

    def _cut(self, merges: Sequence[Merge]) -> list[Array]:
        """Longest first."""
        return sorted(clusters_after(merges, len(self._seconds)), key=self._duration, reverse=True)

    def _duration(self, rows: Array) -> float:
        return float(self._seconds[rows].sum())


def _label_window(pieces: Sequence[Piece], similarities: Floats) -> list[int]:
    """The nearest speakers for one window's pieces, with what its segmentation knows added."""
    voices = np.array([piece.voice for piece in pieces])
    weights = np.array([piece.seconds_alone for piece in pieces])
    scores = similarities.copy()
    for voice in np.unique(voices):
        own = voices == voice
        scores[own] += _VOICE_WEIGHT * np.average(similarities[own], 0, weights[own])

    # Two voices that speak at once are two people, so the surer piece chooses first.
    labels = [0] * len(pieces)
    for index in np.argsort(-scores.max(1), kind="stable"):
        piece, labels[index] = pieces[index], int(scores[index].argmax())
        for other, other_scores in zip(pieces, scores, strict=True):
            shared = max(0, min(piece.stop, other.stop) - max(piece.start, other.start))
            other_scores[labels[index]] -= _OVERLAP_PENALTY * shared / (other.stop - other.start)
    return labels
