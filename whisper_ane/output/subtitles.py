"""Cutting a transcript into subtitles that can be read at a glance."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from whisper_ane.output.cue_times import LONGEST, SHORTEST, readable_times
from whisper_ane.output.layout import Layout
from whisper_ane.text.words import ends_sentence, graphemes, is_abbreviation, width_of
from whisper_ane.transcribe.results import Segment, Word
from whisper_ane.transcribe.retiming import spread, whole_words

_PAUSE = 0.8  # seconds of silence that no subtitle spans
_LONGEST_RUN = 60  # seconds; it bounds the search for breaks in text without punctuation
_CLAUSE_END = re.compile(r"[,;:—，、；：،]\W*$")
_LEADS_ON = frozenset({"a", "an", "the", "of", "to", "in", "and"})


class Piece(NamedTuple):
    """What a line never breaks inside. Its text begins with any space before it."""

    text: str
    start: float
    end: float


class Cue(NamedTuple):
    start: float
    end: float
    lines: list[list[Piece]]


def _text(pieces: Sequence[Piece]) -> str:
    return "".join(piece.text for piece in pieces).strip()


def _width(pieces: Sequence[Piece]) -> int:
    return width_of(_text(pieces))


def _pieces(segment: Segment, width: int) -> Iterator[Piece]:
    for word in whole_words(segment):
        for part in _fitted(word, width):
            yield Piece(part.word, part.start, part.end)


def _fitted(word: Word, width: int) -> list[Word]:
    """A word that is wider than a line is broken between its graphemes."""
    parts = [""]
    for grapheme in graphemes(re.sub(r"\s+", " ", word.word)):
        if parts[-1].strip() and width_of((parts[-1] + grapheme).strip()) > width:
            parts.append("")
        parts[-1] += grapheme
    return spread(parts, [word])


def _break_cost(pieces: Sequence[Piece], at: int) -> float:
    """Low after punctuation, in a pause and near the middle."""
    before, after = pieces[at - 1], pieces[at]
    left, right = _width(pieces[:at]), _width(pieces[at:])
    cost = abs(left - right) / max(1, left + right) - min(after.start - before.end, 0.3)
    if ends_sentence(before.text, after.text):
        return cost - 0.8
    if _CLAUSE_END.search(before.text):
        return cost - 0.6
    if is_abbreviation(before.text) or before.text.endswith("."):
        return cost + 0.8
    is_inside_word = not after.text.startswith(" ")  # or may be, in a script without spaces
    return cost + 0.3 * (is_inside_word or before.text.strip().lower() in _LEADS_ON)


def _wrap(pieces: Sequence[Piece], layout: Layout) -> list[list[Piece]]:
    """As few lines as can be; two are balanced."""

    def fits(line: Sequence[Piece]) -> bool:
        most_words = layout.max_words_per_line or len(line)
        return _width(line) <= layout.width and len(line) <= most_words

    lines: list[list[Piece]] = []
    for piece in pieces:
        if lines and fits([*lines[-1], piece]):
            lines[-1].append(piece)
        else:
            lines.append([piece])
    if len(lines) == 2:
        breaks = [at for at in range(1, len(pieces)) if fits(pieces[:at]) and fits(pieces[at:])]
        at = min(breaks, key=lambda at: _break_cost(pieces, at), default=len(lines[0]))
        return [list(pieces[:at]), list(pieces[at:])]
    return lines


def _split(pieces: list[Piece], label: str, layout: Layout) -> Iterator[Cue]:
    start, end = pieces[0].start, pieces[-1].end
    shown = pieces
    if label:
        shown = [Piece(label, start, start), pieces[0]._replace(text=" " + pieces[0].text.lstrip())]
        shown += pieces[1:]
    lines = _wrap(shown, layout)
    if len(pieces) == 1 or (len(lines) <= layout.lines and end - start <= LONGEST):
        yield Cue(start, min(end, start + LONGEST), lines)
        return
    at = min(range(1, len(pieces)), key=lambda at: _break_cost(pieces, at))
    yield from _split(pieces[:at], label, layout)
    yield from _split(pieces[at:], label, layout)


def _sentences(pieces: list[Piece]) -> Iterator[list[Piece]]:
    """Also cut at pauses. A sentence too brief to read stays with the next."""
    run: list[Piece] = []
    for piece in pieces:
        if run:
            length, last = run[-1].end - run[0].start, run[-1]
            is_over = ends_sentence(last.text, piece.text) and length >= SHORTEST
            if is_over or piece.start - last.end >= _PAUSE or length > _LONGEST_RUN:
                yield run
                run = []
        run.append(piece)
    if run:
        yield run


def _cues_of_channel(segments: Sequence[Segment], layout: Layout) -> Iterator[Cue]:
    for label, turn in groupby(segments, lambda segment: segment.label.strip()):
        pieces = [piece for segment in turn for piece in _pieces(segment, layout.width)]
        for sentence in _sentences(pieces):
            yield from _split(sentence, label, layout)


def make_cues(segments: Sequence[Segment], layout: Layout, duration: float = 0.0) -> list[Cue]:
    """Only cues of different channels overlap. A script's lines that were never said get none."""
    spoken = [s for s in segments if not s.words or any(word.spoken for word in s.words)]
    cues = []
    for channel in dict.fromkeys(segment.channel for segment in spoken):
        own = list(_cues_of_channel([s for s in spoken if s.channel == channel], layout))
        lengths = (len(graphemes(" ".join(map(_text, cue.lines)))) for cue in own)
        needed = [length / layout.max_cps if layout.max_cps else 0.0 for length in lengths]
        times = readable_times([(cue.start, cue.end) for cue in own], needed, duration)
        cues += [Cue(*span, cue.lines) for cue, span in zip(own, times, strict=True)]
    return sorted(cues, key=lambda cue: cue.start)
