"""Finding what a transcript must not show: long numbers, or what a pattern matches."""

import reprlib
import unicodedata
from collections.abc import Collection, Iterator, Sequence

import regex

from whisper_ane.common.errors import Keyword, OptionError
from whisper_ane.text.patterns import compile_pattern
from whisper_ane.text.words import UNSPACED

MARK = "[redacted]"
NUMBER_LANGUAGES = frozenset({"da", "de", "en", "es", "fr", "it", "nl", "pt"})  # text2num's
HAN_LANGUAGES = frozenset({"ja", "yue", "zh"})

_FEWEST_DIGITS = 4
_PATTERN_SECONDS = 10  # for one search of a text; a sound pattern needs a hundredth of that
_HAN_DIGITS, _HAN_UNITS = "〇零一幺二两兩三四五六七八九", "十百千万萬亿億"
_TOKEN = regex.compile(
    rf"(?P<figures>\d+)(?:st|nd|rd|th|s|er|e)?(?![^\W\d{UNSPACED}])|(?P<figures>\d+)"
    rf"|(?P<han>[{_HAN_DIGITS}{_HAN_UNITS}]+)|[{UNSPACED}]|[^\W\d{UNSPACED}]+(?:'\p{{L}}+)?",
    regex.I,
)
# Beside a number, these stand for a digit.
_ALSO_DIGITS = {"oh", "o", "double", "triple", "doppel", "doble", "doppio", "dubbel", "meia"}
# Between single digits, these are digits that were misheard.
_SOUNDS_LIKE_DIGIT = {"to", "too", "for", "won", "ate", "tree", "all"}
# What people say in the middle of a number, and those who write it down.
_INSIDE_NUMBER = regex.compile(
    r"u+h*m*|e+[hr]+m*|a+h+|m*h*m+|huh|ä+h+m*|euh|ok|okay|yes|yeah|yep|ja|oui|s[ií]|sim"
    r"|dash|hyphen|dot|point|slash|strich|punkt|komma|tiret|virgule|gui[oó]n|punto|coma|ponto"
)
# After a number, this "one" opens the next sentence.
_OPENS_WITH_ONE = regex.compile(r"[.!?] (?:One|Ein|Een|En|Un[aeo]?|Uma?) \p{L}|[，。]一\p{Han}")
_MOST_INSIDE = 3  # such words in a row


class Redactor:
    def __init__(self, redact: str | Sequence[str]) -> None:
        rules = [redact] if isinstance(redact, str) else redact
        if not isinstance(rules, list | tuple) or not rules or not all(map(_is_text, rules)):
            message = "%s cannot be %s. Give numbers, or a regular expression."
            raise OptionError(message, Keyword("redact"), reprlib.repr(redact))
        self._patterns = {rule: _compiled(rule) for rule in rules if rule.lower() != "numbers"}
        self.takes_numbers = any(rule.lower() == "numbers" for rule in rules)
        self.unused = list(self._patterns)  # those that no text has held so far

    def find(self, text: str, languages: Collection[str]) -> list[tuple[int, int]]:
        """The spans to take out of a text in NFC. They may overlap."""
        text = text.replace("’", "'").replace("\n", " ")
        found = list(_long_numbers(text, languages)) if self.takes_numbers else []
        for rule, pattern in self._patterns.items():
            try:
                matches = pattern.finditer(text, timeout=_PATTERN_SECONDS)
                spans = [match.span() for match in matches if match[0].strip()]
            except TimeoutError:
                message = "%s takes too long to match. Write it without a repeat inside a repeat."
                raise OptionError(message, Keyword("redact", rule)) from None
            if spans and rule in self.unused:
                self.unused.remove(rule)
            found += spans
        marks = {at for m in regex.finditer(regex.escape(MARK), text) for at in range(*m.span())}
        return [span for span in found if not marks.issuperset(range(*span))]


def _is_text(rule: object) -> bool:
    return isinstance(rule, str) and bool(rule.strip())


def _compiled(rule: str) -> regex.Pattern[str]:
    plain = unicodedata.normalize("NFC", rule).replace("’", "'")
    return compile_pattern("redact", plain, regex.IGNORECASE | regex.FULLCASE)


def _long_numbers(text: str, languages: Collection[str]) -> Iterator[tuple[int, int]]:
    """Runs of numbers with enough digits in all, whatever marks stand between them."""
    tokens = list(_TOKEN.finditer(text))
    words = [token[0].lower() for token in tokens]
    digits = _digit_counts(tokens, words, languages)
    runs: list[list[int]] = []
    for at in sorted(digits):
        between = words[runs[-1][-1] + 1 : at] if runs else []
        if (
            not runs
            or len(between) > _MOST_INSIDE
            or not all(map(_INSIDE_NUMBER.fullmatch, between))
        ):
            runs.append([])
        runs[-1].append(at)
    for run in runs:
        is_number = not _ALSO_DIGITS.issuperset(words[at] for at in run)
        if is_number and sum(digits[at] for at in run) >= _FEWEST_DIGITS:
            if len(run) > 1 and _OPENS_WITH_ONE.match(text, tokens[run[-2]].end()):
                run.pop()
            yield tokens[run[0]].start(), tokens[run[-1]].end()


def _digit_counts(
    tokens: Sequence[regex.Match[str]], words: Sequence[str], languages: Collection[str]
) -> dict[int, int]:
    """For each token that is part of a number, the digits that it adds."""
    from text_to_num import Token, find_numbers

    class Plain(Token):  # type: ignore[misc]
        def __init__(self, word: str) -> None:
            self._word = word

        def text(self) -> str:
            return self._word

    digits: dict[int, int] = {}
    for at, token in enumerate(tokens):
        if token["figures"] or words[at] in _ALSO_DIGITS:
            digits[at] = len(token["figures"] or "0")
        elif han := token["han"]:
            largest = max(map(unicodedata.numeric, han)) if han[0] in _HAN_DIGITS else 0
            digits[at] = max(len(han), len(str(int(largest))))
    # A mark parts two numbers: "twenty, one" has three digits.
    parted, places = [], []
    for at, token in enumerate(tokens):
        if at and token.string[tokens[at - 1].end() : token.start()] not in (" ", "-"):
            parted.append(Plain(","))
            places.append(at)
        parted.append(Plain(words[at]))
        places.append(at)
    for language in sorted(NUMBER_LANGUAGES.intersection(languages)):
        for number in find_numbers(parted, language, 0):
            first, *rest = places[number.start : number.end]
            count = sum(map(str.isdigit, number.text))
            if count > sum(digits.get(at, 0) for at in (first, *rest)):
                digits |= {**dict.fromkeys(rest, 0), first: count}
            else:
                digits |= {at: digits.get(at, 0) for at in (first, *rest)}
    for at, word in enumerate(words):
        beside = digits.get(at - 1), digits.get(at + 1)
        if word in _SOUNDS_LIKE_DIGIT and beside == (1, 1):
            digits[at] = 1
        elif word == "a" and beside[0] and tokens[at].string[tokens[at].start() - 1] != " ":
            digits[at] = 1  # an eight, as in "441-A"
    return digits
