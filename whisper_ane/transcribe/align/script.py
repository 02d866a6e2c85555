"""Reading a script: plain text, or the cues of SRT or WebVTT."""

import html
import os
import unicodedata
from itertools import takewhile

import regex

from whisper_ane.common.errors import OptionError
from whisper_ane.common.files import read_text

Script = str | os.PathLike[str]

_TIME = r"(?:\d+:)?\d{1,2}:\d{1,2}(?:[.,:]\d+)?"
_CUE_TIMES = regex.compile(rf"{_TIME}\s*-+>\s*{_TIME}")
_CUE_MARKUP = regex.compile(r"</?(?:[ibucv]|font|lang)\b[^<>]*>|<[\d:.]+>|\{\\[^{}]*\}", regex.I)
# Scripts that are written without spaces are timed character by character.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_UNIT = regex.compile(rf"\s*(?:(?=[{_UNSPACED}])\X|[^\s{_UNSPACED}]+)")
_OPENING_MARKS = regex.compile(r"\s*[\p{Ps}\p{Pi}¿¡]+")
_SENTENCE_END = regex.compile(r"[.!?…。！？؟।]\W*$")
_LONGEST_SEGMENT = 30  # words; a longer line is a paragraph


def read_script(script: Script) -> list[list[str]]:
    """The words of each segment. They keep the spaces before them, as Whisper's words do."""
    if isinstance(script, os.PathLike):
        script = read_text(script)
    if not isinstance(script, str):
        raise OptionError(f"text cannot be {type(script).__name__}. Pass a string, or a Path.")
    lines = [" ".join(line.split()) for line in script.replace("\ufeff", "").splitlines()]
    if any(map(_CUE_TIMES.match, lines)):
        lines = _cue_texts(lines)
    segments = [part for line in lines for part in _sentences(split_words(f" {line}")) if part]
    if not segments:
        raise OptionError("The script has no words. Give the text that the recording speaks.")
    return segments


def _cue_texts(lines: list[str]) -> list[str]:
    is_webvtt = any(line.startswith("WEBVTT") for line in lines)
    timings = [number for number, line in enumerate(lines) if _CUE_TIMES.match(line)]
    texts = []
    for timing, next_timing in zip(timings, [*timings[1:], None], strict=True):
        body = [line for line in lines[timing + 1 : next_timing] if line or is_webvtt]
        if is_webvtt:
            body = list(takewhile(bool, body))  # notes and the next cue's name follow a blank line
        elif next_timing and body and body[-1].isdecimal():
            body.pop()  # the next cue's number
        texts.append(" ".join(html.unescape(_CUE_MARKUP.sub("", " ".join(body))).split()))
    return texts


def split_words(text: str) -> list[str]:
    """Marks that stand alone join a neighbouring word."""
    words: list[str] = []
    opening = ""
    for unit in _UNIT.findall(text):
        if spelling(unit):
            words.append(opening + unit)
            opening = ""
        elif words and not opening and not _OPENING_MARKS.fullmatch(unit):
            words[-1] += unit
        else:
            opening += unit
    if words:
        words[-1] += opening
    return words


def spelling(word: str) -> str:
    """What two writers of a word agree on: its letters and digits, without case or accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", word).casefold()))


def ends_sentence(word: str) -> bool:
    return bool(_SENTENCE_END.search(word))


def _sentences(words: list[str]) -> list[list[str]]:
    if len(words) <= _LONGEST_SEGMENT:
        return [words]
    sentences: list[list[str]] = [[]]
    for word in words:
        sentences[-1].append(word)
        if ends_sentence(word):
            sentences.append([])
    return sentences
