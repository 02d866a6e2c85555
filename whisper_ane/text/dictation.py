"""Heard words become typed text: digits, no fillers, spoken punctuation, and a fit to its place."""

from collections.abc import Sequence
from itertools import accumulate, takewhile
from typing import Any, NamedTuple

import regex

from whisper_ane.text.fitting import (
    IsCommon,
    fit_end,
    fit_start,
    parts_of,
    space_between,
    starts_sentence,
)
from whisper_ane.text.numbers import LONGEST_NUMBER, may_be_number, read_number
from whisper_ane.text.tables import TABLES, Table, command_key
from whisper_ane.text.words import ends_sentence, leads_on, split_words

_CONTEXT = 200  # characters of earlier text that are kept
_LONGEST_COMMAND = 8  # words
_PUNCTUATION = regex.compile(r" ?[.,;:!?…。，、；：！？]+\n*")
_CLOSING = regex.compile(r" ?[\p{Pe}”»’%]+|[-/@_]")
_OPENING = regex.compile(r"[\p{Ps}“«¿¡]+ ?")


class Term(NamedTuple):
    """A word with its space and its marks."""

    text: str
    sources: tuple[Any, ...] = ()  # whatever the caller knows of the heard words behind it


class Writer:
    """Takes words in pieces of any size, and gives the same text for each way to cut them.

    It holds back what the next words may change. Of the last word before a pause, that is only
    the mark that Whisper guessed.
    """

    def __init__(self, before: str | None = None, is_common: IsCommon = lambda word: False) -> None:
        self.table = Table()
        self.mark = ""  # the guess after the last word. The caller may know better.
        self._is_common = is_common
        self._text = (before or "")[-_CONTEXT:]  # up to that mark
        self._has_before = before is not None
        self._began_in_sentence = not starts_sentence(self._text)
        self._needs_fit = self._has_before  # whether the next word's space and capital are open
        self._has_written = False
        self._unread: list[Term] = []
        self._written: list[Term] = []

    @property
    def is_open(self) -> bool:
        """Whether the text ends in a word whose mark is only a guess."""
        return self._has_written and self._text[-1:].isalnum()

    def write(self, words: Sequence[Term], at_pause: bool = False) -> list[Term]:
        """The terms that are final now."""
        unread, first = [*self._unread, *words], 0
        while first < len(unread):
            count = self._read(unread[first : first + LONGEST_NUMBER + 1], at_pause)
            if not count:
                break
            first += count
        self._unread = unread[first:]
        count = len(self._written) if at_pause else max(0, len(self._written) - 1)
        final, self._written = self._written[:count], self._written[count:]
        return final

    def end(self, words: Sequence[Term] = (), after: str | None = None) -> list[Term]:
        """All the rest. More may be written later, and follows it."""
        self._written = self.write(words, at_pause=True)
        if after is not None and self._has_written:
            text, in_sentence = self._text, self._began_in_sentence
            self.mark = fit_end(text, self.mark, after, in_sentence, self._is_common)
        self._append(self.mark)
        self._began_in_sentence = not starts_sentence(self._text)
        self._needs_fit |= self._text[-1:].isspace()
        self._has_written = False
        final, self._written = self._written, []
        return final

    def copy(self) -> "Writer":
        other = Writer()
        vars(other).update(vars(self), _written=[*self._written])
        return other

    def _read(self, words: Sequence[Term], at_pause: bool) -> int:
        """Writes the first word, or a phrase that begins with it. 0 if it needs more words."""
        texts, table = [word.text for word in words], self.table
        is_whole = at_pause or len(words) > LONGEST_NUMBER
        lead, core, marks = parts_of(texts[0])
        if not core:  # a mark that came after its word
            if not self._needs_fit:
                self.mark += marks
            return 1

        keys = _phrase_keys(texts)
        if len(keys) == len(words) and keys[-1] in table.beginnings and not is_whole:
            return 0
        for count in range(len(keys), 0, -1):
            if (typed := table.typed.get(keys[count - 1])) is None:
                continue
            if count == len(words) and not is_whole:
                return 0
            if self._is_command(keys[count - 1], texts, count):
                self._obey(typed, words[:count])
                return count
            if count > 1:  # so that "point d'interrogation" does not count as "point" next
                break

        count = 1
        if run := len([*takewhile(lambda text: may_be_number(text, table), texts)]):
            if run == len(words) and not is_whole:
                return 0
            number = read_number(texts[: run + 1], self._text + self.mark, table)
            count, core = number or (1, core)
        self._write_word(lead + core, words[:count])
        return count

    def _is_command(self, key: str, texts: Sequence[str], count: int) -> bool:
        """Or else its words were meant: "the trial period ended"."""
        table, typed = self.table, self.table.typed[key]
        if not typed or typed[-1].isalnum():
            return not (len(key) > 1 and texts[0].isupper() and not typed)  # "UM" is a name
        last = regex.search(r"(?r)[\w'’-]+\Z", self._text)
        before = last[0].lower() if last and not self.mark else ""
        is_last = count == len(texts) or bool(parts_of(texts[count - 1]).marks)
        following = "" if is_last else parts_of(texts[count]).core
        if before in table.articles and not _OPENING.fullmatch(typed):
            return False
        if following in table.of and typed != ",":
            return False
        if key not in table.nouns:
            return True
        if {before, before.rpartition("-")[2]} & table.modifiers or not self._text.strip():
            return False
        is_command_next = command_key(following) in table.beginnings | table.typed.keys()
        begins_sentence = following[:1].isupper() or following in table.openers
        return is_last or is_command_next or begins_sentence

    def _obey(self, typed: str, words: Sequence[Term]) -> None:
        guess = parts_of(words[-1].text).marks
        if not typed:
            self._drop_filler(guess)
            return
        if _PUNCTUATION.fullmatch(typed):
            is_double = typed.startswith(".") and self._text.endswith(".")
            self._append(typed[is_double:], words)
        elif typed.startswith("\n"):
            self._append((self.mark if ends_sentence(self.mark) else "") + typed, words)
        elif _CLOSING.fullmatch(typed) or (typed == "“" and self.table.language == "de"):
            self._append(typed, words)
            self.mark = guess if ends_sentence(guess) else ""
        elif _OPENING.fullmatch(typed):
            mark = self.mark if ends_sentence(self.mark) else ""
            self._append(mark + space_between(self._text + mark, typed) + typed, words)
        else:
            said = parts_of(words[0].text)
            if command_key(typed) == command_key("".join(word.text for word in words)):
                typed = said.core[0] + typed[1:]  # only its spelling changes
                self._write_word(said.lead + typed, words)
            else:
                self._write_word(said.lead + typed, words, may_change_case=False)
            return
        self._needs_fit = self._has_written = True

    def _drop_filler(self, guess: str) -> None:
        """With the marks that only it needed."""
        last = self._text.rpartition(" ")[2]
        is_unfinished = leads_on(last, self.table.language) or "'" in last
        if self.mark == "," and is_unfinished:
            self.mark = ""
        ends = ends_sentence(guess) and not guess.endswith(("..", "…"))
        if ends and not is_unfinished and self.is_open and not ends_sentence(self.mark):
            self.mark = guess
        self._needs_fit = True

    def _write_word(self, text: str, words: Sequence[Term], may_change_case: bool = True) -> None:
        self._append(self.mark)
        if self._needs_fit:
            fitted = fit_start(text, self._text, self._is_common)
            # Whisper's text begins with a space, unless it is known what comes before.
            space = " " if fitted[:1] == " " or not (self._text or self._has_before) else ""
            text = space + (fitted if may_change_case else text).lstrip(" ")
        self._written.append(Term(text, _sources(words)))
        self._text = (self._text + text)[-_CONTEXT:]
        self.mark = parts_of(words[-1].text).marks
        self._needs_fit, self._has_written = False, True

    def _append(self, marks: str, said: Sequence[Term] = ()) -> None:
        """In place of the guess. They join the last word, unless that has been given out."""
        self.mark, self._text = "", (self._text + marks)[-_CONTEXT:]
        if marks:
            last = self._written.pop() if self._written else Term("", _sources(said))
            self._written.append(last._replace(text=last.text + marks))


def _sources(words: Sequence[Term]) -> tuple[Any, ...]:
    return tuple(source for word in words for source in word.sources)


def _phrase_keys(texts: Sequence[str]) -> list[str]:
    """Of the first word, the first two, and so on up to a mark."""
    texts = texts[:_LONGEST_COMMAND]
    count = next((at for at, text in enumerate(texts, 1) if parts_of(text).marks), len(texts))
    return list(accumulate(map(command_key, texts[:count])))


def _written(text: str, table: Table) -> str:
    writer = Writer()
    writer.table = table
    return "".join(term.text for term in writer.end(list(map(Term, split_words(text)))))


def dictated(text: str, language: str | None) -> str:
    return _written(text, TABLES.get(language, Table()))


def without_fillers(text: str, language: str | None) -> str:
    commands = TABLES.get(language, Table()).commands
    return _written(text, Table(commands={said: "" for said in commands if not commands[said]}))
