"""One writer per format. In each, what was said stays text: never markup, never a formula."""

import csv
import html
import io
import json
import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

from whisper_ane.common.errors import require_choice
from whisper_ane.output.subtitles import Cue, Layout, Piece, make_cues
from whisper_ane.transcribe.results import Result, Segment

_JOINER = "\u2060"  # invisible; it breaks up markup in the formats that have no escapes


def line_of(segment: Segment) -> str:
    return segment.label + " ".join(segment.text.split())


def clock(seconds: float, decimal: str = ".") -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{decimal}{milliseconds:03}"


def _txt(result: Result, layout: Layout) -> str:
    return "".join(line_of(segment) + "\n" for segment in result.segments)


def _json(result: Result, layout: Layout) -> str:
    made = {
        "duration": result.duration,
        "encoder": result.encoder,
        "compute_units": result.compute_units,
    }
    return json.dumps({**result, **made}, ensure_ascii=False) + "\n"


def _rows(result: Result) -> Iterator[list[str]]:
    yield ["start", "end", "text"]
    for segment in result.segments:
        text = line_of(segment)
        guard = "'" * text.startswith(("=", "+", "-", "@"))  # spreadsheets would run it
        yield [str(round(segment.start * 1000)), str(round(segment.end * 1000)), guard + text]


def _csv(result: Result, layout: Layout) -> str:
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(_rows(result))
    return out.getvalue()


def _tsv(result: Result, layout: Layout) -> str:
    def field(text: str) -> str:
        # Only a leading quote means anything to readers that know quoting at all.
        return '"' + text.replace('"', '""') + '"' if text.startswith('"') else text

    return "".join("\t".join(map(field, row)) + "\n" for row in _rows(result))


def _lrc(result: Result, layout: Layout) -> str:
    def stamp(seconds: float) -> str:
        minutes, hundredths = divmod(round(seconds * 100), 6000)
        return f"[{minutes:02}:{hundredths / 100:05.2f}]"

    lines = []
    for segment, after in zip(result.segments, [*result.segments[1:], None], strict=False):
        lines.append(
            stamp(segment.start) + re.sub(r"([\[<])(?=\d)", rf"\1{_JOINER}", line_of(segment))
        )
        if after is None or after.start - segment.end > 1:
            lines.append(stamp(segment.end))  # clears the display
    return "".join(line + "\n" for line in lines)


def _showings(
    result: Result, layout: Layout, escape: Callable[[str], str]
) -> Iterator[tuple[float, float, str]]:
    def text(cue: Cue, current: Piece | None = None) -> str:
        def show(piece: Piece) -> str:
            body = escape(piece.text.strip())
            return " " * piece.text.startswith(" ") + (
                f"<u>{body}</u>" if piece is current else body
            )

        return "\n".join("".join(map(show, line)).strip() for line in cue.lines)

    for cue in make_cues(result.segments, layout, result.duration):
        if not layout.highlight_words:
            yield cue.start, cue.end, text(cue)
            continue
        pieces = [piece for line in cue.lines for piece in line]
        changes = [cue.start, *(min(max(p.start, cue.start), cue.end) for p in pieces[1:]), cue.end]
        for piece, (start, end) in zip(pieces, pairwise(changes), strict=True):
            if end - start >= 0.001:
                yield start, end, text(cue, piece)


def _srt(result: Result, layout: Layout) -> str:
    def escape(text: str) -> str:
        return re.sub(r"<|\{|\\|&(?=#?\w+;)|--(?=>)", rf"\g<0>{_JOINER}", text)

    return "".join(
        f"{number}\n{clock(start, ',')} --> {clock(end, ',')}\n{text}\n\n"
        for number, (start, end, text) in enumerate(_showings(result, layout, escape), 1)
    )


def _vtt(result: Result, layout: Layout) -> str:
    showings = _showings(result, layout, lambda text: html.escape(text, quote=False))
    return "WEBVTT\n\n" + "".join(
        f"{clock(a)} --> {clock(b)}\n{text}\n\n" for a, b, text in showings
    )


_WRITERS = {
    "txt": _txt,
    "srt": _srt,
    "vtt": _vtt,
    "tsv": _tsv,
    "csv": _csv,
    "lrc": _lrc,
    "json": _json,
}
FORMATS = tuple(_WRITERS)


def render(result: Result, format: str = "txt", **layout: Any) -> str:
    """A result in one of FORMATS. The keywords are Layout's, and shape srt and vtt."""
    require_choice("format", format, FORMATS)
    return _WRITERS[format](result, Layout(**layout))
