"""One writer per format. In each, what was said stays text: never markup, never a formula."""

import csv
import html
import io
import json
import logging
import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise, repeat
from typing import Any, Literal, Unpack, get_args, overload

from whisper_ane.audio.source import Audio
from whisper_ane.common.errors import Keyword, require_choice
from whisper_ane.common.options import documents, resolve
from whisper_ane.output.documents import markdown, word_document
from whisper_ane.output.edits import with_edits
from whisper_ane.output.layout import Layout, LayoutOptions
from whisper_ane.output.page import page
from whisper_ane.output.paragraphs import plain_text, title_of
from whisper_ane.output.subtitles import Cue, Piece, make_cues
from whisper_ane.text.words import RIGHT_TO_LEFT_MARK, is_right_to_left
from whisper_ane.transcribe.results import Result, Segment, Turn

log = logging.getLogger(__name__)

_JOINER = "\u2060"  # invisible; it breaks up markup in the formats that have no escapes


def line_of(segment: Segment) -> str:
    """Only dictated text has line breaks."""
    return segment.label + plain_text([segment]).removesuffix("\n")


def clock(seconds: float, decimal: str = ".") -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{decimal}{milliseconds:03}"


def _txt(result: Result, layout: Layout) -> str:
    if result.segments and all("dictated" in s and not s.who for s in result.segments):
        return plain_text(result.segments).rstrip() + "\n"
    return "".join(line_of(segment) + "\n" for segment in result.segments)


def _json(result: Result, layout: Layout) -> str:
    made = {
        "duration": result.duration,
        "encoder": result.encoder,
        "compute_units": result.compute_units,
        "skipped": result.skipped,
    }
    if_known = {
        "turns": result.turns,
        "audio": result.audio,
        "audio_sha256": result.audio_sha256,
        "track": result.track,
        "clips": [(start, end if end < math.inf else None) for start, end in result.clips],
        "silenced": result.silenced,
    }
    made |= {key: value for key, value in if_known.items() if value not in (None, [])}
    return json.dumps({**result, **made}, ensure_ascii=False) + "\n"


def cell(text: str) -> str:
    """With an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _table(result: Result, layout: Layout, delimiter: str) -> str:
    out = io.StringIO()
    writer = csv.writer(out, delimiter=delimiter, lineterminator="\n")
    columns = 4 if any(segment.who for segment in result.segments) else 3
    writer.writerow(["start", "end", "text", "speaker"][:columns])
    for segment in result.segments:
        times = round(segment.start * 1000), round(segment.end * 1000)
        texts = (cell(" ".join(text.split())) for text in (segment.text, segment.who))
        writer.writerow([*times, *texts][:columns])
    return out.getvalue()


def _rttm(result: Result, layout: Layout) -> str:
    def field(text: str) -> str:
        return "_".join(text.split())

    if result.segments and not any(segment.who for segment in result.segments):
        message = "This result has no speakers, so its rttm has only one. Use %s."
        log.warning(message, Keyword("diarize", True))
    turns = result.turns or [Turn(s.start, s.end, s.who or "SPEAKER_00") for s in result.segments]
    return "".join(
        f"SPEAKER {field(title_of(result))} 1 {turn.start:.3f} {turn.end - turn.start:.3f} "
        f"<NA> <NA> {field(turn.speaker)} <NA> <NA>\n"
        for turn in turns
    )


def _lrc(result: Result, layout: Layout) -> str:
    def stamp(seconds: float) -> str:
        minutes, hundredths = divmod(round(seconds * 100), 6000)
        return f"[{minutes:02}:{hundredths / 100:05.2f}]"

    lines = []
    for segment, after in zip(result.segments, [*result.segments[1:], None], strict=False):
        text = " ".join(line_of(segment).split())
        lines.append(stamp(segment.start) + re.sub(r"([\[<])(?=\d)", rf"\1{_JOINER}", text))
        if after is None or after.start - segment.end > 1:
            lines.append(stamp(segment.end))  # clears the display
    return "".join(line + "\n" for line in lines)


def _showings(
    result: Result, layout: Layout, escape: Callable[[str], str]
) -> Iterator[tuple[float, float, str]]:
    def text(cue: Cue, current: Piece | None = None) -> str:
        def show(piece: Piece) -> str:
            body = escape(piece.text.strip())
            space = piece.text[0] if piece.text[0].isspace() else ""
            return space + (f"<u>{body}</u>" if piece is current else body)

        lines = ("".join(map(show, line)).strip() for line in cue.lines)
        return "\n".join(map(_directed, lines, repeat(cue)))

    for cue in make_cues(result, layout):
        if not layout.highlight_words:
            yield cue.start, cue.end, text(cue)
            continue
        pieces = [piece for line in cue.lines for piece in line]
        changes = [cue.start, *(min(max(p.start, cue.start), cue.end) for p in pieces[1:]), cue.end]
        for piece, (start, end) in zip(pieces, pairwise(changes), strict=True):
            if end - start >= 0.001:
                yield start, end, text(cue, piece)


def _directed(line: str, cue: Cue) -> str:
    """Players take a line's direction from its first letter, which may be a name's or a label's."""
    if line.isascii():
        return line
    said = "".join(piece.text for pieces in cue.lines for piece in pieces)
    first = next(filter(str.isalpha, line), "")
    needs_mark = is_right_to_left(re.sub(r"^\[.*?\]", "", said)) and not is_right_to_left(first)
    return RIGHT_TO_LEFT_MARK * needs_mark + line


def _srt(result: Result, layout: Layout) -> str:
    def escape(text: str) -> str:
        # Players hide whatever stands between braces, so those get their look-alikes.
        text = text.replace("{", "｛").replace("}", "｝")
        return re.sub(r"<|\\|&(?=#?\w+;)|--(?=>)", rf"\g<0>{_JOINER}", text)

    return "".join(
        f"{number}\n{clock(start, ',')} --> {clock(end, ',')}\n{text}\n\n"
        for number, (start, end, text) in enumerate(_showings(result, layout, escape), 1)
    )


def _vtt(result: Result, layout: Layout) -> str:
    showings = _showings(result, layout, lambda text: html.escape(text, quote=False))
    return "WEBVTT\n\n" + "".join(
        f"{clock(a)} --> {clock(b)}\n{text}\n\n" for a, b, text in showings
    )


_WRITERS: dict[str, Callable[[Result, Layout], str]] = {
    "txt": _txt,
    "srt": _srt,
    "vtt": _vtt,
    "tsv": partial(_table, delimiter="\t"),
    "csv": partial(_table, delimiter=","),
    "lrc": _lrc,
    "json": _json,
    "md": lambda result, layout: markdown(result),
    "rttm": _rttm,
}
TextFormat = Literal["txt", "srt", "vtt", "tsv", "csv", "lrc", "json", "md", "rttm", "html"]
FORMATS: tuple[str, ...] = get_args(TextFormat)
ALL_FORMATS = (*FORMATS, "docx")


@overload
def render(
    result: Result,
    format: TextFormat = "txt",
    *,
    audio: Audio | Literal[False] | None = None,
    **layout: Unpack[LayoutOptions],
) -> str: ...
@overload
def render(result: Result, format: Literal["docx"]) -> bytes: ...
@overload
def render(
    result: Result,
    format: str,
    *,
    audio: Audio | Literal[False] | None = None,
    **layout: Unpack[LayoutOptions],
) -> Any: ...
@documents(LayoutOptions)
def render(
    result: Result,
    format: str = "txt",
    *,
    audio: Audio | Literal[False] | None = None,
    **layout: Unpack[LayoutOptions],
) -> str | bytes:
    """A result as text in one of FORMATS, or as the bytes of a "docx" file.

    A segment's text, times and speaker win over its words'. `audio` is what an html page plays: by
    default the file that was transcribed, and with False nothing. The options shape srt and vtt.
    """
    require_choice("format", format, ALL_FORMATS)
    shape, result = Layout(**resolve(LayoutOptions, layout)), with_edits(result)
    if format == "docx":
        return word_document(result)
    if format == "html":
        return page(result, audio)
    return _WRITERS[format](result, shape)
