"""Agglomerative clustering with average linkage, in memory that grows with the input alone.

SciPy's `linkage` holds every pair's distance: 2.5 GB for ten hours of speech. For unit vectors, the
mean similarity between two clusters is the product of their means, so the pairs are never needed.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whisper_ane.common.control import Control
from whisper_ane.kernels.numpy_form import product
from whisper_ane.kernels.operands import Array, Floats


class Merge(NamedTuple):
    similarity: float
    kept: int  # a member of each cluster, by its row
    absorbed: int
    smaller_size: int  # how many members the smaller of the two has


def average_linkage(vectors: Floats, control: Control) -> list[Merge]:
    """The whole dendrogram, most similar first, by the nearest-neighbour chain algorithm."""
    means = vectors.copy()
    sizes = np.ones(len(vectors), np.float32)
    merges: list[Merge] = []
    chain: list[int] = []
    while len(merges) < len(vectors) - 1:
        control.check()
        if not chain:
            chain.append(int(sizes.argmax()))
        last = chain[-1]
        similarities = product(means, means[last])
        similarities[sizes == 0] = -np.inf
        similarities[last] = -np.inf
        nearest = int(similarities.argmax())
        # Ties and rounding could lead back into the chain, which would then never end.
        if nearest not in chain:
            chain.append(nearest)
            continue
        kept = chain[-2]
        del chain[-2:]
        smaller_size = int(min(sizes[kept], sizes[last]))
        merges.append(Merge(float(similarities[kept]), kept, last, smaller_size))
        sizes[kept] += sizes[last]
        means[kept] += (means[last] - means[kept]) * (sizes[last] / sizes[kept])
        sizes[last] = 0
    return sorted(merges, key=lambda merge: -merge.similarity)


def clusters_after(merges: Sequence[Merge], count: int) -> list[Array]:
    """The rows of each cluster that `merges` leave of `count` vectors."""
    parents = list(range(count))

    def root(row: int) -> int:
        while parents[row] != row:
            parents[row] = parents[parents[row]]
            row = parents[row]
        return row

    for merge in merges:
        parents[root(merge.absorbed)] = root(merge.kept)
    members: dict[int, list[int]] = {}
    for row in range(count):
        members.setdefault(root(row), []).append(row)
    return [np.array(rows) for rows in members.values()]
