"""Carrying word times over to a text that was cut, or spelt, in another way."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate, groupby, pairwise

from whisper_ane.text.replacements import Replacer
from whisper_ane.text.words import spelling, split_words
from whisper_ane.transcribe.results import Segment, Word

_SHORTEST_WORD = 0.05  # seconds


def _edges(texts: Iterable[str]) -> list[int]:
    return list(accumulate((max(1, len("".join(text.split()))) for text in texts), initial=0))


def spread(texts: Sequence[str], over: Sequence[Word]) -> list[Word]:
    """Shares out the words' time among the texts, by their lengths. Pauses stay pauses."""
    old_edges, edges = _edges(word["word"] for word in over), _edges(texts)

    def time_at(position: float, index: int) -> float:
        share = (position - old_edges[index]) / (old_edges[index + 1] - old_edges[index])
        start, end = over[index]["start"], over[index]["end"]
        return round(float(start + share * (end - start)), 3)

    words = []
    positions = (edge * old_edges[-1] / max(1, edges[-1]) for edge in edges)
    for text, (begin, end) in zip(texts, pairwise(positions), strict=True):
        first, last = bisect_right(old_edges, begin) - 1, bisect_left(old_edges, end) - 1
        times = {"start": time_at(begin, first), "end": time_at(end, last)}
        words.append(Word._with_keys({**over[first], "word": text, **times}))
    return words


def whole_words(segment: Segment) -> list[Word]:
    """Its text as `split_words` cuts it, timed as well as its own words allow."""
    texts = split_words(segment.text)
    if texts == [word["word"] for word in segment.words]:
        return list(map(Word._with_keys, segment.words))
    return spread(texts, segment.words or [Word(segment.text, segment.start, segment.end, 1.0)])


def is_edited(segment: Segment) -> bool:
    old = "".join(word["word"] for word in segment.words)
    return bool(segment.words) and old.split() != segment.text.split()


def edited_words(segment: Segment) -> list[Word]:
    """Words for a text that was changed. Those that are still there keep their times."""
    from rapidfuzz.distance import Indel

    old_text = "".join(word.word for word in segment.words)
    old = spread(split_words(old_text) or [old_text], segment.words)
    texts = split_words(segment.text)
    changes = Indel.opcodes([spelling(word.word) for word in old], list(map(spelling, texts)))
    words: list[Word] = []
    for is_kept, group in groupby(changes, lambda change: change.tag == "equal"):
        run = list(group)
        first, stop = run[0].src_start, run[-1].src_end
        new = texts[run[0].dest_start : run[-1].dest_end]
        if is_kept:
            kept = zip(old[first:stop], new, strict=True)
            words += [Word._with_keys({**word, "word": text}) for word, text in kept]
        elif new:
            timed = old[first:stop]
            if len(timed) != len(new):
                timed = spread(new, timed or [_room_before(old, first, words)])
            pairs = zip(timed, new, strict=True)
            words += [Word._with_keys({**w, "word": text, "probability": 1.0}) for w, text in pairs]
    return words


def _room_before(old: Sequence[Word], index: int, done: Sequence[Word]) -> Word:
    """For inserted words: the pause there, or else the second half of the word before.

    At the very start they take no time, because every word that stays keeps its start.
    """
    start = old[index - 1].end if index else old[0].start
    end = max(start, old[index].start) if index < len(old) else start
    if done and end - start < _SHORTEST_WORD:
        start = done[-1].end = round((done[-1].start + done[-1].end) / 2, 3)
    return Word._with_keys({**old[max(0, index - 1)], "word": "", "start": start, "end": end})


def with_text(segment: Segment, text: str) -> Segment:
    """A copy whose words follow the text. Its tokens go if they would spell out the old one."""
    changed = Segment.from_dict({**segment, "text": text})
    if is_edited(changed):
        changed["words"], changed["tokens"] = edited_words(changed), []
        for edge, at in (("start", 0), ("end", -1)):
            if changed.words and segment[edge] == segment.words[at][edge]:
                changed[edge] = changed.words[at][edge]  # the word there may be gone
    elif text != segment.text:
        changed["tokens"] = []
    else:
        vars(changed).update(vars(segment))
    return changed


def replace_in_words(words: Sequence[Word], replacer: Replacer) -> list[Word]:
    """What is put in takes the time of the words that it replaces."""
    old = [word.word for word in words]
    text = "".join(replacer(old))
    if text == "".join(old):
        return list(words)
    return edited_words(Segment.from_dict({"text": text, "words": words}))


def replace_in_segments(segments: Iterable[Segment], replacer: Replacer) -> list[Segment]:
    """A phrase may run on into the same speaker's next segment. Emptied segments go."""
    replaced = []
    for _, group in groupby(segments, lambda segment: segment.who):
        turn = list(group)
        texts = replacer([segment.text for segment in turn])
        replaced += [with_text(*pair) for pair in zip(turn, texts, strict=True) if pair[1].strip()]
    return replaced
