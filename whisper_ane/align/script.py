"""Reading a script: plain text, or the cues of SRT or WebVTT."""

import html
import os
from itertools import pairwise, takewhile

import regex

from whisper_ane.common.errors import Keyword, OptionError
from whisper_ane.common.files import read_text
from whisper_ane.text.words import ends_sentence, spelling, split_words

Script = str | os.PathLike[str]

_TIME = r"(?:\d+:)?\d{1,2}:\d{1,2}(?:[.,:]\d+)?"
_CUE_TIMES = regex.compile(rf"{_TIME}\s*-+>\s*{_TIME}")
_CUE_MARKUP = regex.compile(r"</?(?:[ibucv]|font|lang)\b[^<>]*>|<[\d:.]+>|\{\\[^{}]*\}", regex.I)
_LONGEST_SEGMENT = 30  # words; a longer line is a paragraph


def read_script(script: Script) -> list[list[str]]:
    """The words of each segment. They keep the spaces before them, as Whisper's words do."""
    if isinstance(script, os.PathLike):
        script = read_text(script)
    if not isinstance(script, str):
        message = "%s cannot be %s. Pass a string, or a Path."
        raise OptionError(message, Keyword("text"), type(script).__name__)
    lines = [" ".join(line.split()) for line in script.replace("\ufeff", "").splitlines()]
    if any(map(_CUE_TIMES.match, lines)):
        lines = _cue_texts(lines)
    segments = [part for line in lines for part in _sentences(split_words(f" {line}")) if part]
    if not any(spelling(word) for segment in segments for word in segment):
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


def _sentences(words: list[str]) -> list[list[str]]:
    if len(words) <= _LONGEST_SEGMENT:
        return [words]
    sentences: list[list[str]] = [[]]
    for word, following in pairwise([*words, ""]):
        sentences[-1].append(word)
        if ends_sentence(word, following):
            sentences.append([])
    return sentences
