"""Replacing whole words and phrases, in any script, in text that may arrive in pieces."""

import reprlib
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import regex

from whisper_ane.common.errors import Keyword, OptionError
from whisper_ane.text.words import UNSPACED, ends_sentence, leads_on

_LETTER = rf"[^\W{UNSPACED}]"
_KOREAN_PARTICLE = "(?:에서|에게|한테|께서|으로|부터|까지|입니다|[은는이가을를의에와과도로만께])"
# A match begins and ends at the edge of one of these. So "Dov's" holds Dov, but "don't" no don.
_TOKEN = regex.compile(
    rf"\p{{Hangul}}+?(?={_KOREAN_PARTICLE}{{1,2}}\b)|{_KOREAN_PARTICLE}(?={_KOREAN_PARTICLE}?\b)"
    rf"|{_LETTER}+(?:(?<=\d)[.,:]\d{_LETTER}*|['’ʼ]t\b)*|(?<=\w)['’ʼ](?:[sdm]|ll|re|ve)\b|(?=\S)\X",
    regex.I,
)
_SAME_MARKS = str.maketrans("’‘ʼ`´“”„‐–", "'''''\"\"\"--")
# Arabic and Hebrew vowel points, the dot that İ leaves behind, and invisible marks.
_OPTIONAL = regex.compile(r"(?V1)[[\u0591-\u06ed]&&\p{Mn}]|\u0640|(?<=i)\u0307|\p{Cf}")
_IS_LETTER = regex.compile(_LETTER)
_NEXT_LETTER, _LAST_LETTER = regex.compile(r"\w"), regex.compile(r"(?r)\w")
_COMMAS = tuple(",،、，")
_PUNCTUATION = regex.compile(r"(?:\s*[,،、，;；:：.!?…。！？؟।]+(?!\d))?")
_CLOSING_MARKS = regex.compile(r"[^\w\s]*")
_OPENS = regex.compile(r"""(?:[\p{Ps}\p{Pi}¿¡]|(?:^|\s)["'])$""")
_BRACKETS = {"()", "[]", '""', "“”", "„“", "«»", "「」", "（）"}
_CONTEXT = 200  # characters, in which the word before a deletion is looked for


class _Match(NamedTuple):
    start: int
    end: int
    key: str | None  # None for the start of a phrase that more text might complete


@lru_cache(4096)
def _folded(token: str) -> str:
    plain = unicodedata.normalize("NFKC", token.translate(_SAME_MARKS)).casefold()
    return _OPTIONAL.sub("", plain)


def _tokens(text: str) -> Iterator[tuple[int, int, str]]:
    """Each one's span, and its folded form with a space first if one parts two words."""
    for found in _TOKEN.finditer(text):
        start, end = found.span()
        is_new_word = text[start - 1 : start].isspace() and _IS_LETTER.match(text, start)
        if folded := _folded(found[0]):
            yield start, end, f" {folded}" if is_new_word else folded


def phrase_key(phrase: str) -> str:
    """The same for phrases that differ only in case, spacing or Unicode's ways to write them."""
    if phrase.isascii() and phrase.replace(" ", "").isalnum():  # most are, and this is quick
        return " ".join(phrase.lower().split())
    return "".join(folded for *_, folded in _tokens(phrase)).lstrip()


class Replacer:
    """The longest phrase wins, and what was put in is not replaced again."""

    def __init__(self, replacements: Mapping[str, str]) -> None:
        is_sound = isinstance(replacements, Mapping) and all(
            isinstance(old, str) and isinstance(new, str) for old, new in replacements.items()
        )
        pairs = replacements.items() if is_sound else ()
        self._rules = {phrase_key(old): (old, new.strip()) for old, new in pairs}
        if not is_sound or "" in self._rules:
            message = "%s cannot be %s. Give a dict from old to new."
            raise OptionError(message, Keyword("replacements"), reprlib.repr(replacements))
        self._keys = sorted(self._rules)
        self._deletes = not all(new for _, new in self._rules.values())
        self._used: set[str] = set()

    @property
    def unused(self) -> list[str]:
        """The phrases that no text has held so far."""
        return [old for key, (old, _) in self._rules.items() if key not in self._used]

    def __call__(self, texts: Sequence[str]) -> list[str]:
        """A phrase that runs on into the next text is replaced in the one where it begins."""
        text, edges = "".join(texts), list(accumulate(map(len, texts), initial=0))
        cells = list(text)  # what each character has become
        for start, end, key in self._matches(text):
            if key is None:
                continue
            self._used.add(key)
            old, new = self._rules[key]
            if not new:
                _delete(text, cells, start, end)
                continue
            if cells[start].isupper() and old.islower() and new.islower() and old != new:
                new = new[0].upper() + new[1:]
            if end > edges[bisect_right(edges, start)]:  # the marks after the phrase go with it
                marks = _CLOSING_MARKS.match(text, end)
                assert marks
                new, end = new + marks[0], marks.end()
            cells[start:end] = [new, *[""] * (end - start - 1)]
        return ["".join(cells[edges[at] : edges[at + 1]]) for at in range(len(texts))]

    def settled(self, texts: Sequence[str], at_pause: bool = False) -> int:
        """How many of the first texts can be replaced now, whatever words follow the last.

        `at_pause` holds back only the start of a phrase, not the words beside a deletion.
        """
        text, edges = "".join(texts), list(accumulate(map(len, texts), initial=0))
        count = len(texts)
        for start, end, key in reversed([*self._matches(text), _Match(len(text), 0, None)]):
            if key is None:
                end = len(text) + 1
            if self._deletes and not at_pause and (key is None or not self._rules[key][1]):
                # A deletion changes the marks of the word before it, and the capital after it.
                before = _LAST_LETTER.search(text, 0, start)
                after = _NEXT_LETTER.search(text, end)
                start = before.start() if before else 0
                end = after.end() if after and key else len(text) + 1
            if start < edges[count] < end:
                count = bisect_right(edges, start) - 1
        return count

    def _matches(self, text: str) -> Iterator[_Match]:
        tokens, first = list(_tokens(text)) if self._keys else [], 0
        while first < len(tokens):
            start, key, longest = tokens[first][0], "", None
            for last in range(first, len(tokens)):
                key = (key + tokens[last][2]).lstrip()
                after = bisect_left(self._keys, key)
                if key in self._rules:
                    after += 1
                    if self._rules[key][1] or not _is_hyphenated(text, start, tokens[last][1]):
                        longest = last, key
                if after == len(self._keys) or not self._keys[after].startswith(key):
                    break
            else:
                yield _Match(start, len(text), None)
            if longest:
                first, key = longest
                yield _Match(start, tokens[first][1], key)
            first += 1


def _is_hyphenated(text: str, start: int, end: int) -> bool:
    """Deleting "uh" leaves "uh-huh" alone."""
    return any(regex.fullmatch(r"\w-\w", text[max(0, at) : at + 3]) for at in (start - 2, end - 1))


def _delete(text: str, cells: list[str], start: int, end: int) -> None:
    """Takes out a phrase, with the marks and the space that only it needed."""
    earlier = range(start - 1, max(-1, start - _CONTEXT), -1)
    left = next((at for at in earlier if cells[at].strip()), -1)
    before = "".join(cells[max(0, left - _CONTEXT) : left + 1])
    punctuation = _PUNCTUATION.match(text, end)
    assert punctuation
    marks, end, had_capital = punctuation[0], punctuation.end(), cells[start].isupper()
    rest = text[end : end + _CONTEXT].lstrip()
    following = text.index(rest, end)
    pair = before[-1:] + rest[:1]
    opens = not before or bool(_OPENS.search(before))
    if opens and (pair in _BRACKETS or before[-1:] + marks[-1:] in ("¿?", "¡!")):
        start = left - text[left - 1 : left].isspace()  # nothing else stood between them
        end = following + 1 if pair in _BRACKETS else end
        cells[start:end] = [""] * (end - start)
        return
    if opens or ends_sentence(before):
        if had_capital and (letter := _NEXT_LETTER.search(text, end, end + _CONTEXT)):
            cells[letter.start()] = cells[letter.start()].upper()
    elif marks and not marks.endswith(_COMMAS):  # the sentence still needs its end
        cells[left] = cells[left].rstrip("".join(_COMMAS)) + marks
    elif before.endswith(_COMMAS) and leads_on(before.split()[-1][:-1]):
        cells[left] = cells[left][:-1]
    elif pair in ("——", "––"):
        end = following + 1
    if opens and not (left < 0 and text[:1].isspace()):
        end = following
    elif not text[end : end + 1].isalnum():
        start -= text[start - 1 : start].isspace()
    cells[start:end] = [""] * (end - start)
