"""The spaces, the first capital and the last mark with which text fits between other text."""

from collections.abc import Callable
from typing import NamedTuple

import regex

from whisper_ane.text.words import UNSPACED, ends_sentence, is_abbreviation

IsCommon = Callable[[str], bool]  # whether a word has its capital only at a sentence's start

_LEAD = regex.compile(r"\W*")
_MARKS = regex.compile(r"(?r)(?:\s?[.,;:!?…。，、；：！？؟،।—–-])*")  # matched from the end
_WIDE = rf"[{UNSPACED}\u3000-\u303f\uff00-\uff65]"
_JOINS_NEXT = regex.compile(rf"""(?:^|[\s\p{{Ps}}¿¡«/@_]|\w-|(?:^|[\s(\[])["'“‘]|{_WIDE})\Z""")
_JOINS_LAST = regex.compile(rf"""\Z|[\s\p{{Pe}}.,;:!?…%”’»/@_]|-\w|["'](?!\w)|'s\b|{_WIDE}""")
_LINE_START = regex.compile(r"(?:^|\n)\W*\Z")
_FIRST_WORD = regex.compile(r"\w[\w'’]*")


class Parts(NamedTuple):
    lead: str  # the space and any opening marks
    core: str
    marks: str  # those that a writer of the spoken word can only guess


def parts_of(word: str) -> Parts:
    opening, closing = _LEAD.match(word), _MARKS.match(word)
    assert opening and closing
    lead, core, marks = opening[0], word[opening.end() : closing.start()], closing[0]
    if not core:
        return Parts("", "", word)
    if marks.startswith(".") and not marks.startswith("..") and is_abbreviation(f"{core}."):
        core, marks = f"{core}.", marks[1:]
    return Parts(lead, core, marks)


def space_between(before: str, after: str) -> str:
    return "" if _JOINS_NEXT.search(before[-2:]) or _JOINS_LAST.match(after) else " "


def starts_sentence(before: str) -> bool:
    return bool(_LINE_START.search(before)) or ends_sentence(before.rstrip(" "))


def capitalized(word: str) -> str:
    """A word such as "iPhone" stays as it is."""
    return word[:1].upper() + word[1:] if word.islower() else word


def lowered(word: str) -> str:
    """Unless its capitals show that it is no ordinary word: "I", "NASA", "McCoy"."""
    is_ordinary = not any(map(str.isupper, word[1:])) and not regex.match(r"I\b", word)
    return word.lower() if is_ordinary else word


def fit_start(word: str, before: str, is_common: IsCommon) -> str:
    """The word as it is written after that text."""
    lead, core, marks = parts_of(word)
    lead = lead.lstrip(" .…")
    if starts_sentence(before):
        core = capitalized(core)
    elif is_common(core):
        core = lowered(core)
    return space_between(before, lead + core) + lead + core + marks


def fit_end(text: str, mark: str, after: str, in_sentence: bool, is_common: IsCommon) -> str:
    """What to write between the text and `after`, in place of the mark that was heard.

    `in_sentence` says that the text began in the middle of one.
    """
    rest = after.lstrip(" \t\u00a0")
    first = _FIRST_WORD.search(rest)
    if not rest or rest[0] in "\r\n":
        return mark
    if _JOINS_LAST.match(rest) and not rest[0].isalnum():
        return ""
    word = first[0] if first else ""
    if word != lowered(word) and is_common(word):  # a new sentence
        if not ends_sentence(text + mark):
            mark = "." if text[-1:].isalnum() else ""
    elif word[:1].islower() or in_sentence:
        mark = ""
    return mark + space_between(text + mark, after)
