"""Cutting a transcript into subtitles that can be read at a glance."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from whisper_ane.output.cue_times import LONGEST, SHORTEST, readable_times
from whisper_ane.output.layout import Layout
from whisper_ane.output.line_breaks import BOUND, SENTENCE, break_costs
from whisper_ane.text.words import graphemes, width_of
from whisper_ane.transcribe.results import Result, Segment, Word
from whisper_ane.transcribe.retiming import spread, whole_words

_PAUSE = 0.8  # seconds of silence that no subtitle spans
_LONG_PAUSE = 1.5  # the same between words that belong together
_SPACES = re.compile(r"[^\S\u00a0\u2007\u202f]+")  # but for those that forbid a break


class Piece(NamedTuple):
    """What a line never breaks inside. Its text begins with any space before it."""

    text: str
    start: float
    end: float
    width: int  # with that space
    cost: float  # of a break before it


class Cue(NamedTuple):
    start: float
    end: float
    lines: list[list[Piece]]


def make_cues(result: Result, layout: Layout) -> list[Cue]:
    """Only cues of different channels, or of segments that overlap, are shown at once."""
    cues = []
    for channel in dict.fromkeys(segment.channel for segment in result.segments):
        segments = [segment for segment in result.segments if segment.channel == channel]
        own = list(_cues_of_channel(segments, result.language, layout))
        widths = (sum(map(_width, cue.lines)) + len(cue.lines) - 1 for cue in own)
        needed = [width / layout.max_cps if layout.max_cps else 0.0 for width in widths]
        times = readable_times([(cue.start, cue.end) for cue in own], needed, result.duration)
        cues += [Cue(*span, cue.lines) for cue, span in zip(own, times, strict=True)]
    return sorted(cues, key=lambda cue: cue.start)


def _cues_of_channel(
    segments: Sequence[Segment], language: str | None, layout: Layout
) -> Iterator[Cue]:
    """A script's line keeps to itself, and its words that were never said get no cue."""

    def kind(segment: Segment) -> tuple[str, str | None, int | None]:
        line = id(segment) if segment.get("scripted") else None
        return segment.label.strip(), segment.language or language, line

    for (label, its_language, line), turn in groupby(segments, kind):
        words = [word for segment in turn for word in whole_words(segment) if word.spoken]
        if pieces := list(_pieces(words, its_language, layout.width)):
            is_one = line and pieces[-1].end - pieces[0].start <= LONGEST
            for run in [pieces] if is_one else _sentences(pieces):
                yield from _split(run, label, layout)


def _pieces(words: Sequence[Word], language: str | None, width: int) -> Iterator[Piece]:
    texts = [_SPACES.sub(" ", word["word"]) for word in words]
    for word, text, cost in zip(words, texts, break_costs(texts, language), strict=False):
        if (own := width_of(text)) <= width:
            yield Piece(text, word["start"], word["end"], own, cost)
            continue
        # A word that is wider than a line is broken between its graphemes.
        parts = [""]
        for grapheme in graphemes(text):
            if parts[-1].strip() and width_of((parts[-1] + grapheme).strip()) > width:
                parts.append("")
            parts[-1] += grapheme
        for at, part in enumerate(spread(parts, [word])):
            yield Piece(part.word, part.start, part.end, width_of(part.word), 0.0 if at else cost)


def _sentences(pieces: list[Piece]) -> Iterator[list[Piece]]:
    """Also cut at pauses, and where the time steps back. A brief sentence stays with the next."""
    run = [pieces[0]]
    for piece in pieces[1:]:
        pause = piece.start - run[-1].end
        is_over = piece.cost == SENTENCE and run[-1].end - run[0].start >= SHORTEST
        if is_over or not -0.1 < pause < (_LONG_PAUSE if piece.cost == BOUND else _PAUSE):
            yield run
            run = []
        run.append(piece)
    yield run


def _split(pieces: list[Piece], label: str, layout: Layout) -> Iterator[Cue]:
    start, end = pieces[0].start, pieces[-1].end
    could_fit = _width(pieces) < layout.lines * (layout.width + 1) and end - start <= LONGEST
    if could_fit or len(pieces) == 1:
        shown = pieces
        if label:
            text = " " + pieces[0].text.lstrip()
            first = pieces[0]._replace(text=text, width=width_of(text), cost=1.0)
            shown = [Piece(label, start, start, width_of(label), 0.0), first, *pieces[1:]]
        lines = _wrap(shown, layout)
        if len(lines) <= layout.lines or len(pieces) == 1:
            yield Cue(start, min(end, start + LONGEST), lines)
            return
    at = _best_break(pieces, range(1, len(pieces)))
    yield from _split(pieces[:at], label, layout)
    yield from _split(pieces[at:], label, layout)


def _wrap(pieces: list[Piece], layout: Layout) -> list[list[Piece]]:
    """As few lines as can be; two are balanced."""
    most_words = layout.max_words_per_line or len(pieces)
    edges = list(accumulate((piece.width for piece in pieces), initial=0))

    def fits(first: int, stop: int) -> bool:
        width = edges[stop] - edges[first] - pieces[first].text[0].isspace()
        return width <= layout.width and stop - first <= most_words

    starts, count = [0], len(pieces)
    for last in range(1, count):
        if not fits(starts[-1], last + 1):
            free = next((at for at in range(last, starts[-1], -1) if pieces[at].cost < BOUND), last)
            is_full = last - starts[-1] == most_words
            starts.append(free if fits(free, last + 1) and not is_full else last)
    if len(starts) == 2:
        breaks = [at for at in range(1, count) if fits(0, at) and fits(at, count)]
        starts[1] = _best_break(pieces, breaks or starts[1:])
    return [pieces[first:stop] for first, stop in pairwise([*starts, count])]


def _width(pieces: Sequence[Piece]) -> int:
    return sum(piece.width for piece in pieces) - pieces[0].text[0].isspace()


def _best_break(pieces: Sequence[Piece], choices: Sequence[int]) -> int:
    """After punctuation, in a pause and near the middle."""
    widths = list(accumulate((piece.width for piece in pieces), initial=0))

    def cost(at: int) -> float:
        pause = min(max(0.0, pieces[at].start - pieces[at - 1].end), 0.3)
        return abs(2 * widths[at] / max(1, widths[-1]) - 1) - pause + pieces[at].cost

    return min(choices, key=cost)
