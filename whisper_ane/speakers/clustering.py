"""Deciding how many people speak, and which of them says each piece.

How similar two pieces of one voice are depends on the room and the line, so no fixed similarity
tells people apart. Two clusters are measured against themselves instead: their likeness is the mean
similarity between them, as a share of the mean similarity within them. For one person it is near 1.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, groupby

import numpy as np

from whisper_ane.common.control import Control
from whisper_ane.kernels.numpy_form import product
from whisper_ane.kernels.operands import Array, Floats
from whisper_ane.speakers.pieces import PIECE_SECONDS, Piece

_RELIABLE_SECONDS = 0.3  # of a voice alone; shorter pieces get a speaker but do not define one
_BLOCK = 1000  # pieces that are linked at once, since linkage holds every pair's distance
_TIGHT = 1.2  # Ward's distance, under which a cluster is surely one person's
_SAME_PERSON = 0.78  # likeness
_SEGMENTATION_SHIFT = 0.15  # how much less is enough where the segmentation hears one voice
_OUTLIER_SHIFT = 0.12  # the same for a small cluster, which may be a laugh or a mumble
_MINOR_SHARE = 0.03  # of the speech: a cluster with less counts as small, however long
_USUAL_SIMILARITY = 0.5  # within a cluster that is too small to tell
_VOICE_WEIGHT = 0.5  # of the other pieces that the segmentation gave to the same voice
_OVERLAP_PENALTY = 1.0


def label_pieces(
    pieces: Sequence[Piece], min_speakers: int | None, max_speakers: int | None, control: Control
) -> list[int]:
    """A speaker's number for each piece. No number is left out."""
    if not pieces:
        return []
    fewest = min(min_speakers or 1, len(pieces))
    seconds = np.array([piece.seconds_alone for piece in pieces])
    reliable = np.flatnonzero(seconds >= _RELIABLE_SECONDS)
    if len(reliable) < fewest:
        reliable = np.sort(np.argsort(-seconds, kind="stable")[:fewest])

    clustering = _Clustering([pieces[index] for index in reliable.tolist()], fewest, control)
    speakers = clustering.speakers(max_speakers or len(pieces))

    similarities = product(_embeddings(pieces), clustering.centroids(speakers).T)
    labels: list[int] = []
    for _, group in groupby(pieces, key=lambda piece: piece.window):
        window = list(group)
        labels += _label_window(window, similarities[len(labels) : len(labels) + len(window)])
    for number, rows in enumerate(speakers):  # nobody may lose all their speech to a similar voice
        members = reliable[rows]
        labels[members[similarities[members, number].argmax()]] = number
    return labels


def by_speaker(pieces: Sequence[Piece], labels: Sequence[int]) -> list[list[Piece]]:
    speakers: list[list[Piece]] = [[] for _ in set(labels)]
    for piece, label in zip(pieces, labels, strict=True):
        speakers[label].append(piece)
    return speakers


def voiceprint(pieces: Sequence[Piece]) -> Floats:
    """Their mean embedding, scaled so that the product of two is their likeness."""
    pieces = [piece for piece in pieces if piece.seconds_alone >= _RELIABLE_SECONDS] or pieces
    sizes = _sizes(pieces)
    total = product(np.sqrt(sizes), _embeddings(pieces))
    within = _similarity_within((total**2).sum(), sizes.sum(), (sizes**2).sum())
    return total / (sizes.sum() * np.sqrt(within))


def unit(vectors: Floats) -> Floats:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def _embeddings(pieces: Sequence[Piece]) -> Floats:
    return np.array([piece.embedding for piece in pieces], np.float32)


def _sizes(pieces: Sequence[Piece]) -> Floats:
    """As shares of a whole piece. The voice's part of an embedding grows about as their root."""
    return np.array([min(piece.seconds_alone / PIECE_SECONDS, 1) for piece in pieces], np.float32)


def _similarity_within(squared_sum: Floats, size: Floats, squared_sizes: Floats) -> Floats:
    """Between two whole pieces of a cluster, from its sums. One made-up pair steadies it."""
    mean = (squared_sum - size + 2 * _USUAL_SIMILARITY) / (size**2 - squared_sizes + 2)
    return np.clip(mean, 0.1, 1)


class _Clustering:
    """A cluster is an array of the pieces' rows."""

    def __init__(self, pieces: Sequence[Piece], fewest: int, control: Control) -> None:
        self._fewest, self._control = fewest, control
        self._embeddings, self._sizes = _embeddings(pieces), _sizes(pieces)
        self._votes = np.fromiter(chain.from_iterable(_votes(pieces)), np.int32).reshape(-1, 3)

    def speakers(self, most: int) -> list[Array]:
        clusters: list[Array] = []
        count = len(self._sizes)
        for block in np.array_split(np.arange(count), math.ceil(count / _BLOCK)):
            needed = max(1, self._fewest - len(clusters))
            clusters = self._merged(clusters + self._tight_clusters(block, needed))
        for _ in range(3):
            clusters = self._merged(self._reassigned(clusters))
        return self._at_most(clusters, most)

    def centroids(self, clusters: Sequence[Array]) -> Floats:
        return unit(self._sums(clusters))

    def _sums(self, clusters: Sequence[Array]) -> Floats:
        sums = [product(np.sqrt(self._sizes[rows]), self._embeddings[rows]) for rows in clusters]
        return np.array(sums)

    def _tight_clusters(self, rows: Array, fewest: int) -> list[Array]:
        from scipy.cluster.hierarchy import fcluster, linkage

        if len(rows) > fewest:
            tree = linkage(self._embeddings[rows], "ward")
            labels = fcluster(tree, min(_TIGHT, tree[-fewest, 2]), "distance")
            if labels.max() >= fewest:  # else some pieces are exactly alike
                return [rows[labels == label] for label in np.unique(labels)]
        return list(rows[:, None])

    def _merged(self, clusters: list[Array]) -> list[Array]:
        """Joins clusters for as long as any two are one person."""
        clusters = list(clusters)
        sums, sizes = self._sums(clusters), [self._sizes[rows] for rows in clusters]
        totals = np.array([(each.sum(), (each**2).sum()) for each in sizes]).T
        pairs = np.array([product(sums, sums.T), *self._votes_between(clusters)])
        while len(clusters) > self._fewest:
            self._control.check()
            likeness, margins = self._compare(*totals, *pairs)
            if margins.max() < 0:
                break
            # Where the caller forbids the last merges, those must be the most doubtful ones.
            is_near_end = len(clusters) <= 2 * self._fewest
            merits = margins if is_near_end else np.where(margins < 0, -np.inf, likeness)
            kept, gone = sorted(divmod(int(merits.argmax()), len(clusters)))
            clusters[kept] = np.concatenate([clusters[kept], clusters.pop(gone)])
            totals = _folded(totals, 1, kept, gone)
            pairs = _folded(_folded(pairs, 1, kept, gone), 2, kept, gone)
        return clusters

    def _compare(
        self, sizes: Floats, squared_sizes: Floats, products: Floats, same: Floats, other: Floats
    ) -> tuple[Floats, Floats]:
        """Each pair's likeness, and by how much that is more than one person needs."""
        scales = sizes * np.sqrt(_similarity_within(products.diagonal(), sizes, squared_sizes))
        likeness = products / np.outer(scales, scales)
        # The segmentation hears the voices side by side, but takes a reader's acting for another.
        sameness = np.maximum((same - other) / (same + other + 3), -0.5)
        # Short pieces prove little. A longer recording has odder outliers, and more of them: one
        # person's "um" and "yeah" add up to a cluster.
        count, evidence = len(self._sizes), np.minimum.outer(squared_sizes, squared_sizes)
        oddness = np.maximum(math.log(count + 1), np.minimum(_MINOR_SHARE * count, evidence))
        oddness /= evidence
        needed = _SAME_PERSON - _SEGMENTATION_SHIFT * sameness - _OUTLIER_SHIFT * oddness
        np.fill_diagonal(needed, np.inf)
        return likeness, likeness - needed

    def _votes_between(self, clusters: Sequence[Array]) -> Floats:
        """For one voice, and for two, as [opinion, cluster, cluster]."""
        count = len(clusters)
        cluster_of = np.full(len(self._sizes), count)  # of pieces in later blocks too
        for number, rows in enumerate(clusters):
            cluster_of[rows] = number
        first, second, differ = self._votes.T
        votes = np.zeros((2, count + 1, count + 1), np.float32)
        np.add.at(votes, (differ, cluster_of[first], cluster_of[second]), 0.5)
        return (votes + votes.transpose(0, 2, 1))[:, :count, :count]

    def _reassigned(self, clusters: list[Array]) -> list[Array]:
        """A round of k-means."""
        nearest = product(self._embeddings, self.centroids(clusters).T).argmax(1)
        moved = [np.flatnonzero(nearest == number) for number in np.unique(nearest)]
        return moved if len(moved) >= self._fewest else clusters

    def _at_most(self, clusters: list[Array], count: int) -> list[Array]:
        """Joins the pairs whose mixing mislabels least: short clusters, and similar ones (Ward)."""
        clusters = list(clusters)
        while len(clusters) > count:
            centroids = self.centroids(clusters)
            rarities = 1 / np.array([self._sizes[rows].sum() for rows in clusters])
            costs = (1 - product(centroids, centroids.T)) / np.add.outer(rarities, rarities)
            np.fill_diagonal(costs, np.inf)
            first, second = sorted(divmod(int(costs.argmin()), len(clusters)))
            clusters[first] = np.concatenate([clusters[first], clusters.pop(second)])
        return clusters


def _folded(table: Floats, axis: int, kept: int, gone: int) -> Floats:
    """With one cluster's entries added to another's."""
    rows = table.swapaxes(0, axis)
    rows[kept] += rows[gone]
    return np.delete(table, gone, axis)


def _votes(pieces: Sequence[Piece]) -> Iterator[tuple[int, int, bool]]:
    """Pairs of pieces that one window holds, and whether it has them as two voices."""
    rows_of = defaultdict(list)
    for row, piece in enumerate(pieces):
        rows_of[piece.window].append(row)
    for row, piece in enumerate(pieces):
        for other in chain(*(rows_of[piece.window + step] for step in (-1, 0, 1))):
            middle = (pieces[other].start + pieces[other].stop) // 2
            voices = [run.voice for run in piece.context if run.start <= middle < run.stop]
            if len(voices) == 1 and other != row:
                yield row, other, voices[0] != piece.voice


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
