"""The editor's one operation: some lines give way to others, which take over their times.

Typing, splitting, joining and a change of speaker are all that. A line is one segment.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import msgspec

from whisper_ane.output import with_edits
from whisper_ane.text.words import is_unspaced, split_words
from whisper_ane.transcribe.results import Result, Segment, Turn, Word
from whisper_ane.transcribe.retiming import edited_words, spread, whole_words

_SECONDS_PER_WORD = 0.4  # for a line that the model missed


class Typed(msgspec.Struct):
    """A line as the page has it."""

    id: str
    text: str
    speaker: str = ""
    confirmed: list[int] = []  # characters of the text, each in a word that was found right


@dataclass(frozen=True)
class Line:
    segment: Segment
    # Its words before any typing. Times always come from these, so a word that is deleted in one
    # change and typed in the next has the same time as one that is typed over.
    heard: list[Word]
    speakers: frozenset[str]  # who said them, as it was thought then

    @classmethod
    def of(cls, segment: Segment) -> "Line":
        return cls(segment, whole_words(segment), frozenset([segment.who]))


def result_of(lines: Sequence[Line], opened: Result) -> Result:
    """A speaker's turns keep their edges under a new name. Those of moved lines are made anew."""
    kept = [line for line in lines if line.segment.text.strip()]
    counts = Counter((old, line.segment.who) for line in lines for old in sorted(line.speakers))
    names = dict(pair for pair, _ in reversed(counts.most_common()))
    segments = [Segment.from_dict(line.segment | {"id": at}) for at, line in enumerate(kept)]
    for segment, line in zip(segments, kept, strict=True):
        if segment.speaker and line.speakers != {segment.speaker}:
            # `with_edits` makes turns anew where no word has its segment's speaker.
            is_moved = any(names[old] != segment.speaker for old in line.speakers)
            for word in segment.words:
                word["speaker"] = "?" if is_moved else segment.speaker
    result = opened.with_segments(segments)
    gone = {each.who for each in opened.segments} - {old for line in kept for old in line.speakers}
    result.turns = [
        Turn(turn.start, turn.end, names.get(turn.speaker, turn.speaker))
        for turn in opened.turns
        if turn.speaker not in gone
    ]
    return with_edits(result)


def retyped(old: Sequence[Line], new: Sequence[Typed], next_start: float) -> list[Line]:
    """`next_start` is where the pause after the old lines ends."""
    texts = [_segment_text(typed.text) for typed in new]
    if len(old) == len(new) == 1 and texts[0].strip() == old[0].segment.text.strip():
        lines = list(old)
    else:
        lines = _retimed(old, texts, next_start)
    return [_confirmed(_said_by(*pair), pair[1]) for pair in zip(lines, new, strict=True)]


def _segment_text(typed: str) -> str:
    text = re.sub(r"\s+", " ", typed, flags=re.ASCII).strip()
    return text if not text or is_unspaced(text[0]) else f" {text}"


def _retimed(old: Sequence[Line], texts: Sequence[str], next_start: float) -> list[Line]:
    first, end = old[0].segment, max(line.segment.end for line in old)
    is_typing = len(old) == len(texts) == 1
    heard = old[0].heard if is_typing else [w for line in old for w in _words_now(line)]
    said = [line for line in old if line.segment.text] or old
    speakers = frozenset(name for line in said for name in line.speakers)
    pieces = [split_words(text) for text in texts]
    words = _timed([piece for own in pieces for piece in own], heard, first.start, next_start)
    groups = [words[a:b] for a, b in pairwise(accumulate(map(len, pieces), initial=0))]
    # An empty line stands where the next word begins, or else after all of them.
    starts = [next((g[0].start for g in groups[at:] if g), end) for at in range(1, len(groups))]
    middles = list(accumulate(((word.start + word.end) / 2 for word in heard), max))
    cuts = [0, *(bisect_left(middles, start) if start < end else len(heard) for start in starts)]
    lines = []
    for text, own, start, (cut, next_cut) in zip(
        texts, groups, [first.start, *starts], pairwise([*cuts, len(heard)]), strict=True
    ):
        times = {"start": start, "end": start}
        if own:
            times = {"start": min(w.start for w in own), "end": max(w.end for w in own)}
        segment = Segment.from_dict({**first, **times, "text": text, "tokens": [], "words": own})
        if "words" not in first:  # estimates must not pass for measured times
            del segment["words"]
        lines.append(Line(segment, heard[cut:next_cut], speakers))
    return lines


def _words_now(line: Line) -> list[Word]:
    return whole_words(line.segment) if line.segment.text else line.heard


def _timed(texts: list[str], heard: list[Word], start: float, next_start: float) -> list[Word]:
    if not texts:
        return []
    if not heard:
        end = min(start + _SECONDS_PER_WORD * len(texts), next_start)
        return spread(texts, [Word("", start, max(end, start + _SECONDS_PER_WORD), 1.0)])
    words = edited_words(Segment.from_dict({"text": "".join(texts), "words": heard}))
    return words if [word.word for word in words] == texts else spread(texts, words)


def _said_by(line: Line, typed: Typed) -> Line:
    name = " ".join(typed.speaker.split())
    if name == line.segment.who:
        return line
    return replace(line, segment=Segment.from_dict({**line.segment, "speaker": name or None}))


def _confirmed(line: Line, typed: Typed) -> Line:
    if not typed.confirmed:
        return line
    segment = Segment.from_dict({**line.segment, "words": whole_words(line.segment)})
    heard = line.heard
    ends = list(accumulate(len(word.word) for word in segment.words))
    lead = len(segment.text) - len(segment.text.lstrip())
    for at in typed.confirmed:
        for word in segment.words[bisect_left(ends, lead + at + 1) :][:1]:
            word.probability = 1.0
            heard = [
                Word._with_keys({**w, "probability": 1.0}) if w.start == word.start else w
                for w in heard
            ]
    return replace(line, segment=segment, heard=heard)
