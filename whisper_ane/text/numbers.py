"""Spoken numbers as people write them: 23, 1984, 2.5, 15217, but "one of the three"."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import NamedTuple

import regex

from whisper_ane.text.fitting import Parts, parts_of, starts_sentence
from whisper_ane.text.tables import TABLES, Table
from whisper_ane.text.words import split_words

LONGEST_NUMBER = 40  # words
_SMALLEST = 10  # a lone number below this stays a word
_CODE_LENGTHS = (5, 7, 10, 11)  # of postal codes and phone numbers
_USUAL_GROUPS = ([3, 4], [3, 3, 4], [1, 3, 3, 4], [5, 4], [3, 2, 4])
_CUE_WORDS = 4  # how far back a word such as "zip" counts
_DIGITS = regex.compile(r"[0-9]+(?:-[0-9]+)*")
_DATE = regex.compile(r"(?:[0-3]?\d ){2}(?:19|20)?\d\d|(?:19|20)\d\d [01]?\d [0-3]?\d")
# English has ways of its own.
_ZEROS, _REPEATS = ("oh", "o"), {"double": 2, "triple": 3}
_MONTH = regex.compile(
    r"\b(?:January|February|March|April|May|June|July|August|September|October|November|December)"
    r"(?: the)? ?$"
)


class _Number(NamedTuple):
    first: int  # of the words
    stop: int
    digits: str
    is_spelt: bool = True  # in letters


class _Token(NamedTuple):
    """A word as text2num takes it."""

    word: str
    follows_mark: bool = False

    def text(self) -> str:
        return self.word

    def nt_separated(self, previous: object) -> bool:
        return self.follows_mark

    def not_a_number_part(self) -> bool:
        return False


def _find(tokens: Sequence[_Token], language: str) -> list[_Number]:
    from text_to_num import find_numbers

    found = find_numbers(tokens, language, 0)
    return [_Number(each.start, each.end, each.text) for each in found]


@lru_cache(4096)
def _digits_of(word: str, language: str) -> str:
    """Empty unless the word is a number. "one-five-two" gives 1-5-2."""
    if _DIGITS.fullmatch(word):
        return word
    if whole := _find([_Token(word)], language):
        return whole[0].digits
    pieces = word.split("-") if "-" in word else []
    digits = ["0" if piece in _ZEROS else _digits_of(piece, language) for piece in pieces]
    return "-".join(digits) if all(len(each) == 1 for each in digits) else ""


def may_be_number(word: str, table: Table) -> bool:
    """Whether it can be a part of one."""
    core = parts_of(word).core.lower()
    if not (table.language and core):
        return False
    is_listed = core in table.links or core in table.large_scales or core == table.decimal[0]
    return is_listed or bool(_digits_of(core, table.language))


def _numbers(words: Sequence[Parts], table: Table) -> list[_Number]:
    """Each number in the words, in order."""
    language, cores = table.language or "", [word.core.lower() for word in words]
    tokens = [_Token(core, at > 0 and bool(words[at - 1].marks)) for at, core in enumerate(cores)]
    spelt = {number.first: number for number in _find(tokens, language)}
    found: list[_Number] = []
    at = 0
    while at < len(words):
        core, following = cores[at], spelt.get(at + 1)
        is_linked = language == "en" and not words[at].marks and at + 1 < len(words)
        digit = _digits_of(cores[at + 1], language) if is_linked else ""
        digit = "0" if is_linked and cores[at + 1] in _ZEROS else digit
        number = spelt.get(at)
        if core in _REPEATS and len(digit) == 1:
            number = _Number(at, at + 2, digit * _REPEATS[core])
        elif core == "a" and is_linked and following and cores[at + 1] in table.scales:
            number = following._replace(first=at)
        elif core in _ZEROS and language == "en" and (digit or (found and found[-1].stop == at)):
            number = _Number(at, at + 1, "0")
        elif not number and (digits := _digits_of(core, language)):
            number = _Number(at, at + 1, digits, not core[0].isdigit())
        found += [number] if number else []
        at = number.stop if number else at + 1
    return found


def in_digits(text: str, language: str | None) -> str:
    """Every number word becomes digits, however small or alone."""
    if language not in TABLES:
        return text
    words = list(map(parts_of, split_words(text)))
    for first, stop, digits, _ in reversed(_numbers(words, TABLES[language])):
        words[first:stop] = [Parts(words[first].lead, digits, words[stop - 1].marks)]
    return "".join(map("".join, words))


def read_number(words: Sequence[str], before: str, table: Table) -> tuple[int, str] | None:
    """How many of the first words are one number, and how it is written. None leaves the first.

    The words reach one past those that `may_be_number`, unless a pause follows.
    """
    parts = list(map(parts_of, words))
    numbers = _numbers(parts, table)
    if not numbers or numbers[0].first:
        return None
    return (
        _code(parts, numbers, before, table)
        or _decimal(parts, numbers, table)
        or (_year_or_time(parts, numbers, before) if table.language == "en" else None)
        or _single(parts, numbers[0], before, table)
    )


def _in_a_row(words: Sequence[Parts], numbers: Sequence[_Number]) -> list[_Number]:
    """The first whole numbers that follow each other. Whisper may end a sentence at each digit."""

    def goes_on(pair: tuple[_Number, _Number]) -> bool:
        one, other = pair
        marks = words[one.stop - 1].marks
        is_open = marks in ("", ",", "-", " -") or (marks == "." and len(one.digits) == 1)
        is_next = one.stop == other.first and not words[other.first].lead.strip()
        return is_open and is_next and bool(_DIGITS.fullmatch(other.digits))

    if not _DIGITS.fullmatch(numbers[0].digits):
        return []
    return [numbers[0], *(other for _, other in takewhile(goes_on, pairwise(numbers)))]


def _code(
    words: Sequence[Parts], numbers: Sequence[_Number], before: str, table: Table
) -> tuple[int, str] | None:
    """Digits that were read out, as of a phone number. Lists, ranges and dates are no such."""
    row = _in_a_row(words, numbers)
    groups = [group for number in row for group in number.digits.split("-")]
    digits, lengths = "".join(groups), list(map(len, groups))
    if len(digits) < 3 or (len(groups) < 2 and digits[0] != "0"):
        return None
    stop, values = row[-1].stop, list(map(int, groups))
    has_marks = any(words[number.stop - 1].marks for number in row[:-1])
    is_cued = not table.code_words.isdisjoint(regex.findall(r"\w+", before.lower())[-_CUE_WORDS:])
    is_alone = starts_sentence(before) and (stop == len(words) or words[stop - 1].marks == ".")
    is_count = {b - a for a, b in pairwise(values)} in ({1}, {-1})
    is_list = len(numbers) > len(row) and numbers[len(row)].first == stop + 1
    is_list = is_list and words[stop].core in table.links

    if all(len(group.lstrip("0")) <= 1 for group in groups) or _has_repeat(words[:stop]):
        is_clear = not (is_count or is_list) and len(digits) > 3
        is_code = not has_marks or is_cued or is_clear
        is_code |= is_alone and (len(digits) > 3 or not is_count)
    elif lengths in _USUAL_GROUPS:
        if not any(number.is_spelt for number in row) and not has_marks:
            return stop, _as_said(words[:stop])
        return (stop, "-".join(groups)) if is_cued or is_alone or not has_marks else None
    else:
        is_round = values == sorted(values) and not any(value % 5 for value in values[1:])
        is_date = not row[0].is_spelt and bool(_DATE.fullmatch(" ".join(groups)))
        is_plain = is_round or is_count or is_list or is_date
        is_broken = lengths.count(1) >= 3 and not has_marks
        is_code = len(digits) in _CODE_LENGTHS and (is_cued or is_alone) and not is_plain
        is_code |= is_broken
        if is_code and table.language == "fr" and digits[0] == "0" and len(digits) == 10:
            return stop, " ".join(regex.findall("..", digits))
    if not is_code:
        return None
    is_phone = table.language == "en" and len(digits) in (7, 10) and digits[0] > "1"
    if is_phone and any("-" in word.core for word in words[:stop] if word.core[:1].isdigit()):
        return stop, "-".join(filter(None, (digits[:-7], digits[-7:-4], digits[-4:])))
    return stop, digits


def _has_repeat(words: Sequence[Parts]) -> bool:
    return any(word.core.lower() in _REPEATS for word in words)


def _decimal(
    words: Sequence[Parts], numbers: Sequence[_Number], table: Table
) -> tuple[int, str] | None:
    """Digits on both sides of a spoken point, which text2num leaves alone."""
    if len(numbers) < 2 or numbers[1].first != numbers[0].stop + 1:
        return None
    (whole, fraction), (word, mark) = numbers[:2], table.decimal
    between = words[whole.stop - 1].marks + "".join(words[whole.stop]).strip().lower()
    is_decimal = between == word and (whole.digits + fraction.digits).isdigit()
    return (fraction.stop, whole.digits + mark + fraction.digits) if is_decimal else None


def _year_or_time(
    words: Sequence[Parts], numbers: Sequence[_Number], before: str
) -> tuple[int, str] | None:
    """Such as "nineteen eighty-four" and "at ten thirty". Any other such pair stays in words."""
    row = _in_a_row(words, numbers)
    row = row[: 3 if len(row) > 2 and row[1].digits == "0" else 2]
    first, rest = numbers[0].digits, "".join(number.digits for number in row[1:])
    if len(rest) != 2 or len(first) > 2 or not all(number.is_spelt for number in row):
        return None
    stop = row[-1].stop
    if any(word.marks for word in words[: stop - 1]):
        return None
    if 13 <= int(first) <= 20:
        return stop, first + rest
    following = words[stop].core.lower().replace(".", "") if stop < len(words) else ""
    is_time = following in ("am", "pm") or regex.search(r"(?i)\b(?:at|until|till) ?$", before)
    if is_time and 1 <= int(first) <= 12 and int(rest) < 60:
        return stop, f"{first}:{rest}"
    if starts_sentence(before) and stop == len(words):
        return stop, first + rest  # as a house number is said
    return stop, _as_said(words[:stop])


def _single(
    words: Sequence[Parts], number: _Number, before: str, table: Table
) -> tuple[int, str] | None:
    _, stop, digits, is_spelt = number
    cores = [word.core.lower() for word in words]
    following = cores[stop].rstrip(".") if stop < len(words) and not words[stop - 1].marks else ""
    if not is_spelt or "-" in digits:
        return None
    as_said = (stop, _as_said(words[:stop]))
    if cores[0] in _ZEROS or cores[0] in _REPEATS:
        return None
    if {*cores[:stop]} <= table.scales | table.large_scales | {"a"}:
        return as_said
    if not digits[-1].isdigit():  # an ordinal
        is_day = bool(_MONTH.search(before))
        is_large = int(regex.sub(r"\D", "", digits)) > _SMALLEST
        is_large &= cores[stop - 1].rpartition("-")[2] != "second" or following == "of"
        return (stop, digits) if table.language == "en" and (is_day or is_large) else as_said
    if cores[stop - 1] in table.large_scales:
        count = _numbers(words[: stop - 1], table)
        if len(count) != 1 or (count[0].digits == "1" and table.language != "en"):
            return as_said
        return stop, f"{count[0].digits} {words[stop - 1].core}"
    if not digits.isdigit():
        return stop, digits
    if int(digits) < _SMALLEST and following not in table.units and not _MONTH.search(before):
        return as_said
    return stop, f"{int(digits):,}" if table.language == "en" and len(digits) > 4 else digits


def _as_said(words: Sequence[Parts]) -> str:
    text = "".join(map("".join, words))
    return text[len(words[0].lead) : len(text) - len(words[-1].marks)]
