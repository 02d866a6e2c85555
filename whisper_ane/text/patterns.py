"""A user's regular expression, and reading Whisper's text as a match of it."""

import re
import time
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import regex

from whisper_ane.common.errors import Keyword, OptionError
from whisper_ane.common.options import Kind

MAX_PATTERN_LENGTH = 2_000  # characters
MAX_PATTERN_SIZE = 20_000  # the same, with its counted repeats written out, as `regex` does
_SECONDS = 1.0  # of matching for one text; a sound pattern needs a hundredth of that
_MOST_FORMS = 12  # of one text, that are followed at once

_PIECE = regex.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{\s*(\d[\d\s]*)(?:,[\d\s]*)?\}|.", regex.S)
# What a pattern may ask for between two characters. A point or a colon needs some mark there
# already, because 35 is not 3.5.
_GROUPING, _PUNCTUATION = ("-", " ", ") ", ")", " (", " - "), (".", ":", "/", ",", ", ")


def compile_pattern(option: str, pattern: str, flags: int = 0) -> regex.Pattern[str]:
    if len(pattern) > MAX_PATTERN_LENGTH or _size(pattern) > MAX_PATTERN_SIZE:
        message = (
            f"%s is too large. It may have {MAX_PATTERN_LENGTH:,} characters, and "
            f"{MAX_PATTERN_SIZE:,} with its repeats written out. Use smaller counts, or +."
        )
        raise OptionError(message, Keyword(option))
    try:
        return regex.compile(pattern, flags)
    except (regex.error, RecursionError, OverflowError, ValueError, KeyError) as error:
        message = "%s is no regular expression: %s. Put a backslash before a mark that is text."
        raise OptionError(message, Keyword(option, pattern), error) from None


def _size(pattern: str) -> int:
    groups, last = [0], 0  # the sizes of the open groups, and of what a count would repeat
    for piece in _PIECE.finditer(pattern):
        if piece[1]:
            repeated = last * max(1, int("".join(piece[1].split())))
            groups[-1], last = groups[-1] + repeated - last, repeated
        elif piece[0] == "(":
            groups.append(0)
        elif not piece[0].isspace():
            last = groups.pop() if piece[0] == ")" and len(groups) > 1 else 1
            groups[-1] += last
    return sum(groups)


class PatternText(Kind):
    """Gives a regular expression's text, once it is known to be usable."""

    @property
    def wanted(self) -> str:
        return "a regular expression"

    def convert(self, value: Any) -> str:
        if isinstance(value, re.Pattern | regex.Pattern):
            library = re if isinstance(value, re.Pattern) else regex
            flags = "".join(flag for flag in "AISX" if value.flags & getattr(library, flag))
            value = (f"(?{flags.lower()})" if flags else "") + value.pattern
        if not (text := unicodedata.normalize("NFC", value)):
            raise ValueError
        compile_pattern("pattern", text)
        return text


def is_separator(character: str) -> bool:
    """Whether it is a space, or a mark that nobody says aloud."""
    is_mark = unicodedata.category(character).startswith("P") and character not in "@#%&_"
    return is_mark or character.isspace()


class Reading(NamedTuple):
    """A text so far."""

    forms: Mapping[str, int]  # ways to write it that can become a match, and their changes
    gap: str = ""  # the separators at its end. What follows them decides which ones matter
    word: str = ""  # what stands before the gap, since the one before


class PatternReader:
    """Reads one text as Whisper writes it, with its own capitals, commas and hyphens.

    It changes those where the pattern asks for it, and never a letter or a digit.
    """

    start = Reading({"": 0})

    def __init__(self, pattern: str) -> None:
        self._pattern, self._seconds = regex.compile(pattern), _SECONDS

    def read(self, text: str) -> str | None:
        reading = self.after(self.start, text)
        return reading and self.finish(reading)

    def after(self, reading: Reading, text: str) -> Reading | None:
        """None if no text that goes on so can match."""
        for character in text:
            forms, gap, word = reading
            if is_separator(character):
                reading = Reading(forms, gap + character, word)
                continue
            cases = dict.fromkeys((character, character.swapcase()))
            ways = sorted(
                (changes + change + (case != character), form + separator + case)
                for form, changes in forms.items()
                for separator, change in _separators(gap, word, character)
                for case in cases
            )
            found: dict[str, int] = {}
            for changes, form in ways:
                if len(found) < _MOST_FORMS and self.matches(form, partial=True):
                    found.setdefault(form, changes)
            if not found:
                return None
            reading = Reading(found, "", character if gap else word + character)
        return reading

    def finish(self, reading: Reading) -> str | None:
        """The closest form that is a whole match."""
        ends = dict.fromkeys((reading.gap.rstrip(), "", *reading.gap.strip(), ")", ".", "?"))
        texts = (form + end for form in reading.forms if form for end in ends)
        return next(filter(self.matches, texts), None)

    def matches(self, text: str, partial: bool = False) -> bool:
        began = time.thread_time()
        try:
            found = self._pattern.fullmatch(text, partial=partial, timeout=max(0, self._seconds))
        except (TimeoutError, MemoryError):
            message = "%s takes too long to match. Write it without a repeat inside a repeat."
            raise OptionError(message, Keyword("pattern")) from None
        self._seconds -= max(0.0, time.thread_time() - began - 1e-4)  # only slow matches count
        return found is not None


def _separators(gap: str, word: str, following: str) -> Iterator[tuple[str, int]]:
    """What may stand between a word and the character after it, and how great a change that is."""
    if not word:
        yield from {"(": 2, "+": 2, "": 1, gap.strip(): 0}.items()
        return
    yield gap, 0
    is_spelt_out = word.isupper() and following.isupper()
    is_in_words = word[-1].isalpha() and following.isalpha() and not is_spelt_out
    is_decimal = word[-1].isdigit() and following.isdigit() and gap in (".", ",")
    if gap and not is_decimal and not (is_in_words and " " in gap):
        yield "", 1
    if is_decimal:
        yield from ((mark, 1) for mark in ".,:/")
    elif gap or not is_in_words:
        yield from ((mark, 1 + (mark not in gap)) for mark in _GROUPING + _PUNCTUATION * bool(gap))
