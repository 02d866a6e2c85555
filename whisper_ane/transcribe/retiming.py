"""Carrying word times over to a text that was cut, or spelt, in another way."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import accumulate, pairwise

import numpy as np

from whisper_ane.text.words import spelling, split_words
from whisper_ane.transcribe.results import Segment, Word


def _length(text: str) -> int:
    return len("".join(text.split()))


def spread(texts: Sequence[str], over: Sequence[Word]) -> list[Word]:
    """Shares out the words' time among the texts, by their lengths. Pauses stay pauses."""
    old_edges = np.array([*accumulate((max(1, _length(word.word)) for word in over), initial=0)])
    edges = np.array([*accumulate((max(1, _length(text)) for text in texts), initial=0)])

    def time_at(position: float, index: int) -> float:
        share = (position - old_edges[index]) / (old_edges[index + 1] - old_edges[index])
        return round(float(over[index].start + share * (over[index].end - over[index].start)), 3)

    words = []
    for text, (begin, end) in zip(texts, pairwise(edges * old_edges[-1] / edges[-1]), strict=True):
        first = int(np.searchsorted(old_edges, begin, "right")) - 1
        last = int(np.searchsorted(old_edges, end, "left")) - 1
        word = Word(text, time_at(begin, first), time_at(end, last), over[first].probability)
        words.append(Word._with_keys({**over[first], **word}))
    return words


def whole_words(segment: Segment) -> list[Word]:
    """Its text as `split_words` cuts it, timed as well as its own words allow."""
    texts = split_words(segment.text)
    if not texts:
        return []
    return spread(texts, segment.words or [Word(segment.text, segment.start, segment.end, 1.0)])


def is_edited(segment: Segment) -> bool:
    old = "".join(word.word for word in segment.words)
    return bool(segment.words) and old.split() != segment.text.split()


def edited_words(segment: Segment) -> list[Word]:
    """Words for a text that was changed. Those that are still there keep their times."""
    old_text = "".join(word.word for word in segment.words)
    old = spread(split_words(old_text) or [old_text], segment.words)
    texts = split_words(segment.text)
    sides = [spelling(word.word) for word in old], [spelling(text) for text in texts]
    words: list[Word] = []
    for change, first, stop, new_first, new_stop in SequenceMatcher(
        None, *sides, False
    ).get_opcodes():
        new = texts[new_first:new_stop]
        if change == "equal":
            kept = zip(old[first:stop], new, strict=True)
            words += [Word._with_keys({**word, "word": text}) for word, text in kept]
        elif new:
            timed = spread(new, old[first:stop] or [_gap_before(old, first)])
            words += [Word._with_keys({**word, "probability": 1.0}) for word in timed]
    return words


def _gap_before(words: Sequence[Word], index: int) -> Word:
    start = words[index - 1].end if index else words[0].start
    end = max(start, words[index].start) if index < len(words) else start
    return Word._with_keys({**words[max(0, index - 1)], "word": "", "start": start, "end": end})
