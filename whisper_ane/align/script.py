"""Reading a script: plain text, or the cues of SRT or WebVTT."""

import html
import os
from collections.abc import Iterator
from itertools import dropwhile, pairwise, takewhile
from typing import NamedTuple

import regex

from whisper_ane.common.errors import Keyword, OptionError
from whisper_ane.common.files import read_text
from whisper_ane.text.words import ends_sentence, spelling, split_words

Script = str | os.PathLike[str]

_TIME = r"(?:\d+:)?\d{1,2}:\d{1,2}(?:[.,:]\d+)?"
_CUE_TIMES = regex.compile(rf"\s*{_TIME}\s*-+>\s*{_TIME}")
_CUE_MARKUP = regex.compile(r"</?(?:[ibucv]|font|lang)\b[^<>]*>|<[\d:.]+>|\{\\[^{}]*\}", regex.I)
_VOICE = regex.compile(r"<v(?:\.\S+)? ([^<>]+)>")
_INVISIBLE = regex.compile(r"[\ufeff\p{Bidi_Control}]")
# Our own "[Ana] Hello", and "Ana: Hello".
_LABEL = regex.compile(
    r"\[([^\[\]]{1,80})\]:? (?=\S)|(\p{Lu}[\w.'’-]{0,30}(?: [\w.'’-]{1,30}){0,2}): "
)
_MOST_ROLLING_LINES = 4
_LONGEST_SEGMENT = 30  # words; a longer line is a paragraph


class Line(NamedTuple):
    words: list[str]  # they keep the spaces before them, as Whisper's words do
    speaker: str | None = None


class _Cue(NamedTuple):
    lines: list[str]
    source: str  # with its markup

    @property
    def text(self) -> str:
        return " ".join(self.lines)


def read_script(script: Script) -> list[Line]:
    """A line for each segment."""
    if isinstance(script, os.PathLike):
        script = read_text(script)
    if not isinstance(script, str):
        message = "%s cannot be %s. Pass a string, or a Path."
        raise OptionError(message, Keyword("text"), type(script).__name__)
    rows = _INVISIBLE.sub("", script).splitlines()
    if any(map(_CUE_TIMES.match, rows)):
        cues = _unrolled(list(_cues(rows)))
        tags = (_VOICE.search(cue.source) for cue in cues)
        voices = [tag[1].strip() if tag else None for tag in tags]
        texts = [cue.text for cue in cues]
        spoken = zip(texts, voices, strict=True) if any(voices) else _without_labels(texts)
    else:
        spoken = _without_labels([" ".join(row.split()) for row in rows if row.strip()])
    lines = [
        Line(words, speaker)
        for text, speaker in spoken
        for words in _sentences(split_words(f" {text}"))
        if words
    ]
    if not any(spelling(word) for line in lines for word in line.words):
        raise OptionError("The script has no words. Give the text that the recording speaks.")
    return lines


def _without_labels(texts: list[str]) -> Iterator[tuple[str, str | None]]:
    """Each text with its speaker. A label here and there is a sound, or a part of its sentence."""
    labels = list(map(_LABEL.match, texts))
    found = [label for label in labels if label]
    has_speakers = 2 * len(found) > len(texts) and (len(found) > 1 or found[0][1])
    speaker = None
    for text, label in zip(texts, labels, strict=True):
        if label and has_speakers:
            text, speaker = text[label.end() :], label[1] or label[2]
        yield text, speaker


def _cues(rows: list[str]) -> Iterator[_Cue]:
    is_webvtt = any(row.strip().startswith("WEBVTT") for row in rows)
    timings = [number for number, row in enumerate(rows) if _CUE_TIMES.match(row)]
    is_numbered = any(map(str.strip, rows[: timings[0]]))
    for timing, next_timing in zip(timings, [*timings[1:], None], strict=True):
        body = rows[timing + 1 : next_timing]
        if is_webvtt:  # notes and the next cue's name follow a blank line
            body = list(takewhile(str.strip, dropwhile(str.isspace, body)))
        else:
            body = list(filter(str.strip, body))
            if is_numbered and next_timing and body and body[-1].strip().isdecimal():
                body.pop()  # the next cue's number
        lines = (" ".join(html.unescape(_CUE_MARKUP.sub("", row)).split()) for row in body)
        if shown := list(filter(None, lines)):
            yield _Cue(shown, "\n".join(body))


def _unrolled(cues: list[_Cue]) -> list[_Cue]:
    """Each word once, from captions that scroll, grow word by word, or highlight each word.

    Only a file that mostly does so counts, because a chorus repeats its lines too.
    """
    repeats = [_repeated(*pair) for pair in pairwise(cues)]
    moving = sum(
        bool(length) and before.source != after.source
        for length, (before, after) in zip(repeats, pairwise(cues), strict=True)
    )
    if moving < 2 or 2 * moving < len(repeats):
        return cues
    once = cues[:1]
    for length, cue in zip(repeats, cues[1:], strict=True):
        rest = cue.text[length:]
        if length and not cue.text[:length].endswith(tuple(cue.lines)):  # a line has grown
            once[-1] = once[-1]._replace(lines=[once[-1].text + rest])
        elif rest:
            once.append(_Cue([rest.strip()], cue.source))
    return once


def _repeated(before: _Cue, cue: _Cue) -> int:
    """How many of a cue's first characters are the last lines of the one before."""
    tails = (" ".join(before.lines[-count:]) for count in range(_MOST_ROLLING_LINES, 0, -1))
    return next((len(tail) for tail in tails if cue.text.startswith(tail)), 0)


def _sentences(words: list[str]) -> list[list[str]]:
    if len(words) <= _LONGEST_SEGMENT:
        return [words]
    sentences: list[list[str]] = [[]]
    for word, following in pairwise([*words, ""]):
        sentences[-1].append(word)
        if ends_sentence(word, following):
            sentences.append([])
    return sentences
