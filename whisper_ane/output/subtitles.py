"""Cutting a transcript into subtitles that can be read at a glance."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

from whisper_ane.decoder.options import require_number
from whisper_ane.transcribe.results import Segment

_PAUSE = 0.8  # seconds of silence that no subtitle spans
_SHORTEST, _LONGEST = 0.6, 7.0
_SENTENCE_END = re.compile(
    r"(?<!\b[A-Z])(?<!\bMr)(?<!\bMs)(?<!\bDr)(?<!\bSt)(?<!\bMrs)[.!?…。！？؟।]\W*$"
)
_CLAUSE_END = re.compile(r"[,;:—，、；：،]\W*$")
_LEADS_ON = frozenset({"a", "an", "the", "of", "to", "in", "and", "mr.", "mrs.", "dr."})
_NEVER_FIRST = "。、，．！？：；」』）】》ー々ゃゅょっャュョッ,.!?"
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_PIECE = re.compile(rf"\s*(?:[「『（【《]*[{_UNSPACED}]|[^\s{_UNSPACED}]+)")


@dataclass(frozen=True)
class Layout:
    max_line_width: int | None = None  # 42; a wide (CJK) character counts as two
    max_line_count: int | None = None  # 2, or 1 with max_words_per_line
    max_words_per_line: int | None = None
    highlight_words: bool = False

    def __post_init__(self) -> None:
        require_number("max_line_width", self.max_line_width, 2, whole=True)
        require_number("max_line_count", self.max_line_count, 1, whole=True)
        require_number("max_words_per_line", self.max_words_per_line, 1, whole=True)

    @property
    def width(self) -> int:
        return self.max_line_width or 42

    @property
    def lines(self) -> int:
        return self.max_line_count or (1 if self.max_words_per_line else 2)


class Piece(NamedTuple):
    """What a line never breaks inside. Its text begins with any space before it."""

    text: str
    start: float
    end: float


class Cue(NamedTuple):
    start: float
    end: float
    lines: list[list[Piece]]


def width_of(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def _width(pieces: Sequence[Piece]) -> int:
    return width_of("".join(piece.text for piece in pieces).strip())


def _spread(texts: list[str], start: float, end: float) -> list[Piece]:
    """Shares out a stretch of time by length of text."""
    edges = list(accumulate(map(len, texts), initial=0))
    times = [start + (end - start) * edge / max(1, edges[-1]) for edge in edges]
    return [Piece(text, *span) for text, span in zip(texts, pairwise(times), strict=True)]


def _pieces(segment: Segment, width: int) -> Iterator[Piece]:
    found = [Piece(word.word, word.start, word.end) for word in segment.words]
    joined: list[Piece] = []
    for piece in found or _spread(_PIECE.findall(segment.text), segment.start, segment.end):
        text = re.sub(r"\s+", " ", piece.text)
        is_inside_word = text[:1] != " " and text[:1] < "\u0e00"  # as in "well-known" or "3.5"
        if joined and text and (text[0] in _NEVER_FIRST or is_inside_word):
            joined[-1] = Piece(joined[-1].text + text, joined[-1].start, piece.end)
        elif text.strip():
            joined.append(piece._replace(text=text))
    for piece in joined:
        parts = [""]
        for character in piece.text:
            if width_of((parts[-1] + character).strip()) > width:
                parts.append("")
            parts[-1] += character
        yield from _spread(parts, piece.start, piece.end)


def _break_cost(pieces: Sequence[Piece], at: int) -> float:
    """Low after punctuation, in a pause and near the middle."""
    before, after = pieces[at - 1], pieces[at]
    left, right = _width(pieces[:at]), _width(pieces[at:])
    ends = 0.8 if _SENTENCE_END.search(before.text) else 0.6 * bool(_CLAUSE_END.search(before.text))
    dangles = 0.3 * (before.text.strip().lower() in _LEADS_ON)
    return abs(left - right) / (left + right) - ends + dangles - min(after.start - before.end, 0.3)


def _wrap(pieces: Sequence[Piece], layout: Layout) -> list[list[Piece]]:
    """As few lines as can be; two are balanced."""

    def fits(line: Sequence[Piece]) -> bool:
        return _width(line) <= layout.width and len(line) <= (
            layout.max_words_per_line or len(line)
        )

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
    if len(pieces) == 1 or (len(lines) <= layout.lines and end - start <= _LONGEST):
        yield Cue(start, min(end, start + _LONGEST), lines)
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
            is_over = _SENTENCE_END.search(last.text) and length >= _SHORTEST
            if is_over or piece.start - last.end >= _PAUSE or length > 60:
                yield run
                run = []
        run.append(piece)
    if run:
        yield run


def make_cues(segments: Sequence[Segment], layout: Layout, duration: float = 0.0) -> list[Cue]:
    cues = []
    for label in dict.fromkeys(segment.label for segment in segments):
        pieces = [p for s in segments if s.label == label for p in _pieces(s, layout.width)]
        own = [cue for run in _sentences(pieces) for cue in _split(run, label.strip(), layout)]
        limits = [cue.start for cue in own[1:]] + [duration]
        now = 0.0
        for cue, limit in zip(own, limits, strict=False):
            start = max(cue.start, now)
            now = max(cue.end, min(start + _SHORTEST, limit), start + 0.01)
            cues.append(Cue(start, now, cue.lines))
    return sorted(cues, key=lambda cue: cue.start)
