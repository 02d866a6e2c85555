"""Finding where a script and a transcript say the same, from their spellings alone."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

from rapidfuzz.distance import Indel

_ANCHOR_WORDS = 3  # fewer words in a row agree by chance too often
_GROUP_WORDS = 3  # the most that one word is misheard as, or the other way round
_SIMILAR = 0.7  # the share of letters that two spellings of the same speech have in common


class Pairing(NamedTuple):
    """Words of the script and of the transcript that stand in the same place."""

    script: range
    heard: range


def match(script: Sequence[str], heard: Sequence[str]) -> list[Pairing]:
    """The words that agree, exactly or nearly, in order."""
    anchors: list[Pairing] = []
    for first, first_heard in common_subsequence(_phrases(script), _phrases(heard)):
        for offset in range(_ANCHOR_WORDS):
            word, heard_word = first + offset, first_heard + offset
            last = anchors[-1] if anchors else None
            if not last or (word >= last.script.stop and heard_word >= last.heard.stop):
                anchors.append(Pairing(range(word, word + 1), range(heard_word, heard_word + 1)))
    near = [
        pairing
        for gap in gaps(anchors, len(script), len(heard))
        for pairing in _match_edges(gap, script, heard)
    ]
    matches = sorted(anchors + near, key=lambda pairing: pairing.script.start)
    # A misheard word may have swallowed a short one beside it, so the two make one gap.
    unheard = {
        index
        for gap in gaps(matches, len(script), len(heard))
        if not gap.heard and len(gap.script) < _GROUP_WORDS
        for index in gap.script
    }
    return [
        pairing
        for pairing in matches
        if unheard.isdisjoint((pairing.script.start - 1, pairing.script.stop))
        or similarity(pairing, script, heard) == 1
    ]


def gaps(matches: Sequence[Pairing], script_words: int, heard_words: int) -> Iterator[Pairing]:
    """What lies between the matches, on either side or both."""
    beginning = Pairing(range(0), range(0))
    end = Pairing(range(script_words, script_words), range(heard_words, heard_words))
    for before, after in pairwise([beginning, *matches, end]):
        gap = Pairing(
            range(before.script.stop, after.script.start),
            range(before.heard.stop, after.heard.start),
        )
        if gap.script or gap.heard:
            yield gap


def _phrases(words: Sequence[str]) -> list[tuple[str, ...]]:
    return list(zip(*(words[offset:] for offset in range(_ANCHOR_WORDS)), strict=False))


class _Link(NamedTuple):
    left: int
    right: int
    previous: "_Link | None"


def common_subsequence(
    left: Sequence[Hashable], right: Sequence[Hashable]
) -> list[tuple[int, int]]:
    """The positions of a longest one, by Hunt and Szymanski's algorithm.

    Its time goes with the number of equal pairs, which is small for phrases even in a whole book.
    RapidFuzz's needs a bit for every pair of items, which is gigabytes there.
    """
    positions = defaultdict(list)
    for position, item in enumerate(right):
        positions[item].append(position)
    ends: list[_Link] = []  # for each length, the subsequence that ends earliest in `right`
    for index, item in enumerate(left):
        for position in reversed(positions.get(item, ())):
            length = bisect_left(ends, position, key=lambda link: link.right)
            if length == len(ends) or position < ends[length].right:
                link = _Link(index, position, ends[length - 1] if length else None)
                ends[length : length + 1] = [link]
    pairs = []
    current = ends[-1] if ends else None
    while current:
        pairs.append((current.left, current.right))
        current = current.previous
    return pairs[::-1]


def _match_edges(gap: Pairing, script: Sequence[str], heard: Sequence[str]) -> Iterator[Pairing]:
    """Works inwards from both ends of a gap, for as long as the spellings are similar."""
    words, heard_words = gap
    for from_end in (False, True):
        while pairing := _similar_edge(Pairing(words, heard_words), from_end, script, heard):
            yield pairing
            count, heard_count = len(pairing.script), len(pairing.heard)
            if from_end:
                words, heard_words = words[:-count], heard_words[:-heard_count]
            else:
                words, heard_words = words[count:], heard_words[heard_count:]


def _similar_edge(
    gap: Pairing, from_end: bool, script: Sequence[str], heard: Sequence[str]
) -> Pairing | None:
    """One word and the few that are most like it, such as "forever" and "for ever"."""

    def edges(words: range) -> list[range]:
        counts = range(1, min(len(words), _GROUP_WORDS) + 1)
        return [words[-count:] if from_end else words[:count] for count in counts]

    candidates = [
        Pairing(words, heard_words)
        for words, heard_words in product(edges(gap.script), edges(gap.heard))
        if len(words) == 1 or len(heard_words) == 1
    ]
    best = max(candidates, key=lambda each: similarity(each, script, heard), default=None)
    return best if best and similarity(best, script, heard) >= _SIMILAR else None


def similarity(pairing: Pairing, script: Sequence[str], heard: Sequence[str]) -> float:
    """The share of their letters that the two sides have in common."""
    written = "".join(script[index] for index in pairing.script)
    spoken = "".join(heard[index] for index in pairing.heard)
    return Indel.normalized_similarity(written, spoken)
