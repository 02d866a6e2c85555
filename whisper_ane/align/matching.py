"""Finding where a script and a transcript say the same, from their spellings alone."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

from rapidfuzz.distance import Indel

_ANCHOR_WORDS = 3  # fewer words in a row agree by chance too often
_GROUP_WORDS = 3  # the most that one word is misheard as, or the other way round
_SURE_WORDS, _FOREIGN_WORDS = 6, 12  # so many in a row agree, or differ, not by chance
_MOST_PAIRS = 20_000  # of one phrase
_SIMILAR_PASSAGE = 0.5  # the share of letters that a badly heard passage has of its script
_SIMILAR = 0.7  # the share of letters that two spellings of the same speech have in common


class Pairing(NamedTuple):
    """Words of the script and of the transcript that stand in the same place."""

    script: range
    heard: range


def match(script: Sequence[str], heard: Sequence[str]) -> list[Pairing]:
    """The words that agree, exactly or nearly, in order."""
    anchors = [
        Pairing(range(word, word + 1), range(heard_word, heard_word + 1))
        for run in _without_chance(_runs(script, heard), script, heard)
        for word, heard_word in zip(*run, strict=True)
    ]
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
    return (gap for gap in _around(matches, script_words, heard_words) if gap.script or gap.heard)


def _around(matches: Sequence[Pairing], script_words: int, heard_words: int) -> Iterator[Pairing]:
    beginning = Pairing(range(0), range(0))
    end = Pairing(range(script_words, script_words), range(heard_words, heard_words))
    for before, after in pairwise([beginning, *matches, end]):
        yield Pairing(
            range(before.script.stop, after.script.start),
            range(before.heard.stop, after.heard.start),
        )


def _runs(script: Sequence[str], heard: Sequence[str]) -> list[Pairing]:
    """Stretches in which every word is the same."""
    phrases = _phrases(script)
    pairs = common_subsequence(phrases, _phrases(heard))
    # A long script has a common phrase many times. The one next to its neighbour is meant.
    for at in reversed(range(len(pairs) - 1)):
        (first, first_heard), (following, following_heard) = pairs[at : at + 2]
        beside = following - (following_heard - first_heard)
        if beside > first and phrases[beside] == phrases[first]:
            pairs[at] = beside, first_heard
    runs = [Pairing(range(0), range(0))]
    for first, first_heard in pairs:
        words, heard_words = runs[-1]
        taken = max(words.stop - first, heard_words.stop - first_heard, 0)
        start, heard_start = first + taken, first_heard + taken
        if (start, heard_start) == (words.stop, heard_words.stop):
            start, heard_start = runs.pop().script.start, heard_words.start
        stop, heard_stop = first + _ANCHOR_WORDS, first_heard + _ANCHOR_WORDS
        runs.append(Pairing(range(start, stop), range(heard_start, heard_stop)))
    return [run for run in runs if run.script]


def _without_chance(
    runs: Sequence[Pairing], script: Sequence[str], heard: Sequence[str]
) -> Iterator[Pairing]:
    """Any two long texts share a few phrases. Those stand alone, amid words that differ."""
    sides = list(_around(runs, len(script), len(heard)))
    is_foreign = [
        len(gap.script) >= _FOREIGN_WORDS and not is_similar(gap, script, heard) for gap in sides
    ]
    is_foreign[0] |= not sides[0].script and len(script) > _FOREIGN_WORDS
    is_foreign[-1] |= not sides[-1].script and len(script) > _FOREIGN_WORDS
    for at, run in enumerate(runs):
        if len(run.script) >= _SURE_WORDS or not all(is_foreign[at : at + 2]):
            yield run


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
    for item, count in Counter(left).items():
        if count * len(positions.get(item, ())) > _MOST_PAIRS:  # it could stand anywhere
            del positions[item]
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


def is_similar(passage: Pairing, script: Sequence[str], heard: Sequence[str]) -> bool:
    return similarity(passage, script, heard, _SIMILAR_PASSAGE) > 0


def similarity(
    pairing: Pairing, script: Sequence[str], heard: Sequence[str], least: float = 0.0
) -> float:
    """The share of their letters that the two sides have in common. Under `least` it is 0."""
    written = "".join(script[index] for index in pairing.script)
    spoken = "".join(heard[index] for index in pairing.heard)
    return Indel.normalized_similarity(written, spoken, score_cutoff=least)
