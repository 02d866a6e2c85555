"""From what was said to what is typed: dictation, replacements, and the text around it."""

import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Annotated, Any, TypedDict

import regex

from whisper_ane.common.errors import Cancelled, Keyword, OptionError
from whisper_ane.common.options import Named, Option, Switch, Text
from whisper_ane.decoder.tokenizer import Tokenizer
from whisper_ane.text.dictation import Term, Writer
from whisper_ane.text.fitting import lowered, starts_sentence
from whisper_ane.text.replacements import Replacer
from whisper_ane.text.tables import TABLES, Table, command_key
from whisper_ane.text.words import spelling, split_words
from whisper_ane.transcribe.results import Segment, Word
from whisper_ane.transcribe.retiming import whole_words, with_text

_PROMPT_WORDS, _PROMPT_TOKENS = 16, 32  # of the text before. Each token of a prompt takes time.
_PROMPT_NAMES = 4
_OPENER_RANK = (
    3.5  # "hello" comes this much later in a vocabulary than "Hello", and "john" far more
)
_NEARBY = 2000  # characters on each side in which names are looked for


class TextOptions(TypedDict, total=False):
    dictation: Annotated[
        bool,
        Option(False, Switch(), "digits, no fillers, and spoken punctuation"),
    ]
    dictation_commands: Annotated[
        Mapping[str, str] | None,
        Option(None, Named("what each types"), "more spoken commands, each with what it types"),
    ]
    replacements: Annotated[
        Mapping[str, str] | None,
        Option(None, Named("their new spellings"), "words and phrases, each with its replacement"),
    ]
    text_before: Annotated[
        str | None,
        Option(None, Text(), "the text before the cursor, which the result fits after"),
    ]
    text_after: Annotated[
        str | None,
        Option(None, Text(), "the text after the cursor, which the result fits before"),
    ]


def check_text_options(options: TextOptions) -> None:
    commands = options["dictation_commands"]
    if commands is not None and not options["dictation"]:
        raise OptionError(
            "%s needs %s. Turn it on.", Keyword("dictation_commands"), Keyword("dictation")
        )
    for name, pairs in (
        ("dictation_commands", commands),
        ("replacements", options["replacements"]),
    ):
        for old, new in (pairs or {}).items():
            if not isinstance(new, str) or not (
                command_key(old) if pairs is commands else old.strip()
            ):
                message = "%s cannot have %s. Give words, and the text that they become."
                raise OptionError(message, Keyword(name), reprlib.repr({old: new}))


def is_common(tokenizer: Tokenizer, word: str) -> bool:
    """Whether a word is usually in lower case. A vocabulary has the frequent spellings first."""
    stem = regex.split("['’-]", word)[0]
    lower, upper = (tokenizer.encode(f" {each}") for each in (stem.lower(), stem.capitalize()))
    if len(lower) == len(upper) == 1:
        return lower[0] < _OPENER_RANK * upper[0]
    return len(lower) < len(upper)


def nearby_names(options: TextOptions, tokenizer: Tokenizer) -> list[str]:
    """Those in the text around the cursor, the nearest first."""
    before, after = (
        (options["text_before"] or "")[-_NEARBY:],
        (options["text_after"] or "")[:_NEARBY],
    )
    text, found = f"{before} {after}", []
    for match in regex.finditer(r"\b\p{L}*\p{Lu}[\p{L}\p{M}]+", text):
        name, start = match[0], match.start()
        is_first = starts_sentence(text[max(0, start - 20) : start]) or start == len(before) + 1
        if name == lowered(name) or not (is_first and is_common(tokenizer, name)):
            found.append((abs(start - len(before)), name))
    return list(dict.fromkeys(name for _, name in sorted(found)))


def surroundings_prompt(options: TextOptions, tokenizer: Tokenizer) -> list[int]:
    """The end of the text before, so that the model goes on from it, after some other names."""
    words = split_words((options["text_before"] or "")[-_NEARBY:])[-_PROMPT_WORDS:]
    before = " ".join("".join(words).split())
    names = [name for name in nearby_names(options, tokenizer) if name not in before][
        :_PROMPT_NAMES
    ]
    listed = tokenizer.encode_phrase(f"{', '.join(names)}.") if names else []
    return listed + tokenizer.encode_phrase(before)[-_PROMPT_TOKENS:]


class Typist:
    """Applies the text options to words that come in pieces. What it gives out is final."""

    def __init__(self, options: TextOptions, tokenizer: Tokenizer) -> None:
        self._options, self._names = options, nearby_names(options, tokenizer)
        self._is_common = partial(is_common, tokenizer)
        self._tables: dict[str | None, Table] = {}
        self._replacer = Replacer(options["replacements"]) if options["replacements"] else None
        has_surroundings = (options["text_before"], options["text_after"]) != (None, None)
        # Text that was fitted to a pattern or a choice already has the form that was asked for.
        is_free = not (options.get("pattern") or options.get("choices"))
        self.writer = None
        if (options["dictation"] or has_surroundings) and is_free:
            self.writer = Writer(options["text_before"], self._is_ordinary)
        self._unreplaced: list[Word] = []
        self._last = Word("", 0.0, 0.0, 1.0)

    @property
    def changes_text(self) -> bool:
        return bool(self.writer or self._replacer)

    def type(
        self, words: Sequence[Word], language: str | None, at_pause: bool = False
    ) -> list[Word]:
        if self.writer:
            words = self._timed(self.writer.write(self._terms(words, language), at_pause))
            if at_pause and not self._options["dictation"] and self._options["text_after"] is None:
                words += self._timed(self.writer.end())
        waiting = [*self._unreplaced, *words]
        count = len(waiting)
        if self._replacer:
            count = self._replacer.settled([word.word for word in waiting], at_pause)
        self._unreplaced = waiting[count:]
        return self._replaced(waiting[:count])

    def end(self, is_last: bool = True) -> list[Word]:
        """All that is held back. Only the last text is fitted to the text after."""
        words, self._unreplaced = self._unreplaced, []
        if self.writer:
            words += self._timed(
                self.writer.end(after=self._options["text_after"] if is_last else None)
            )
        return self._replaced(words)

    def preview(self, words: Sequence[Word], language: str | None) -> str:
        """What is held back and those words, as they would be typed if nothing followed."""
        texts = [word.word for word in self._unreplaced]
        if self.writer:
            terms = self._terms(words, language)
            texts += [term.text for term in self.writer.copy().end(terms)]
        else:
            texts += [word.word for word in words]
        return "".join(self._replacer(texts) if self._replacer else texts)

    def _is_ordinary(self, word: str) -> bool:
        return word not in self._names and self._is_common(word)

    def _terms(self, words: Sequence[Word], language: str | None) -> list[Term]:
        assert self.writer
        if self._options["dictation"] and words:
            if language not in self._tables:
                commands = self._options["dictation_commands"] or {}
                self._tables[language] = TABLES.get(language, Table()).extended(commands)
            self.writer.table = self._tables[language]
        return [Term(word.word, (word,)) for word in words]

    def _timed(self, terms: Sequence[Term]) -> list[Word]:
        words = []
        for text, sources in terms:
            own: dict[str, Any] = {"start": self._last.end, "probability": 1.0}  # a mark alone
            if sources:
                self._last = sources[-1]
                own = {**sources[0], "probability": min(word.probability for word in sources)}
            words.append(
                Word._with_keys({**self._last, **own, "word": text, "end": self._last.end})
            )
        return words

    def _replaced(self, words: list[Word]) -> list[Word]:
        if not self._replacer:
            return words
        kept: list[Word] = []
        is_in_phrase = False
        for word, text in zip(words, self._replacer([word.word for word in words]), strict=True):
            if is_in_phrase and not spelling(text):  # what is left of the phrase's last word
                kept[-1].update(word=kept[-1].word + text, end=word.end)
            elif text:
                kept.append(Word._with_keys({**word, "word": text}))
                is_in_phrase = text != word.word
        return kept


def typed_segments(
    segments: Iterable[Segment],
    options: TextOptions,
    tokenizer: Tokenizer,
    language: Callable[[], str | None],
) -> Iterator[Segment]:
    """Each comes once the next has begun. A phrase may run on within one speaker's turn."""
    typist = Typist(options, tokenizer)
    if not typist.changes_text:
        yield from segments
        return
    heard: dict[int, Segment] = {}
    words: list[Word] = []
    cancelled, who = None, ""
    try:
        for number, segment in enumerate(segments):
            if segment.who != who:
                words += typist.end(is_last=False)
            if options["dictation"]:
                segment = with_text(segment, segment.text)  # a copy
                segment["dictated"] = True
            heard[number], who = segment, segment.who
            own = [Word._with_keys({**word, "segment": number}) for word in whole_words(segment)]
            words += typist.type(own, segment.language or language())
            count = sum(word["segment"] < words[-1]["segment"] for word in words)
            yield from _as_segments(words[:count], heard)
            del words[:count]
    except Cancelled as error:
        cancelled = error
    yield from _as_segments(words + typist.end(), heard)
    if cancelled:
        raise cancelled


def _as_segments(words: Sequence[Word], heard: dict[int, Segment]) -> Iterator[Segment]:
    for number, group in groupby(words, lambda word: word["segment"]):
        own, old = list(group), heard.pop(number)
        text = "".join(word.word for word in own)
        if text == old.text:
            yield old
            continue
        # Its tokens would spell out the old text.
        new = Segment.from_dict(
            {**old, "text": text, "tokens": [], "end": max(old.end, own[-1].end)}
        )
        if "words" in old:
            new["words"] = [
                Word._with_keys({key: word[key] for key in word if key != "segment"})
                for word in own
            ]
        yield new
