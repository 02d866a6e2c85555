"""Text that must match a pattern, or be one of some choices.

A window is decoded freely first. If that text fits, no other that fits is likelier. If not, the
search runs again among the texts that do, and the free text is the yardstick: speech that the
decoder hears much better as something else gives nothing.
"""

import math
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import numpy as np
from rapidfuzz.distance import Indel
from rapidfuzz.process import extract, extractOne

from whisper_ane.common.errors import Keyword, OptionError
from whisper_ane.decoder.decoding import BatchDecoder, Request
from whisper_ane.decoder.options import DecodingResult
from whisper_ane.decoder.rescoring import Edit, score_edits
from whisper_ane.decoder.tokenizer import Tokenizer
from whisper_ane.kernels.numpy_form import log_sum_exp
from whisper_ane.text.dictation import dictated, without_fillers
from whisper_ane.text.numbers import in_digits
from whisper_ane.text.patterns import PatternReader, Reading, is_separator
from whisper_ane.text.sounds import likeness, sound
from whisper_ane.text.words import split_words
from whisper_ane.transcribe.results import Segment, Skipped

DOES_NOT_FIT = "does not fit"

MARGIN = 3.0  # nats by which a text that fits may lie behind the free one
# A choice gets more where the decoder doubted the words that it replaces. If they sound like its
# own, it also gets more for each sound of the phrase. Another number gets neither.
PER_DOUBT, PER_SOUND, MOST_SOUNDS = 2.0, 0.55, 20
ALIKE = 0.62  # a choice that sounds less like the free text is not tried, unless that is short
MOST_TRIED = 3  # choices
POSSIBLE = 0.05  # a language that is less likely is not tried
ENGLISH_TOKENS = 1.3  # for each word. The vocabulary holds most English words whole
SLACK = 2.0  # nats beyond the margin that a row may lag the free text by, on its way
BEAMS, NEXT_TOKENS = 3, 32
# More speech than this is more than the text: the decoder has left some out.
SECONDS_OF_SPEECH, SECONDS_PER_LETTER, LETTERS_PER_DIGIT = 2.0, 0.25, 4

_LAST_MARKS = ".,!?。，！？"


class Fit(NamedTuple):
    text: str  # in the form that was asked for
    logprob: float  # for each token


class Constraint(ABC):
    def __init__(self, is_dictation: bool) -> None:
        self._is_dictation = is_dictation

    @abstractmethod
    def matches(self, text: str) -> bool:
        """Whether it fits just as it is."""

    @abstractmethod
    def _is_english(self, tokenizer: Tokenizer) -> bool:
        """Whether a text in English could fit."""

    @abstractmethod
    def _read(self, text: str, language: str) -> str | None:
        """The text in the form that was asked for, if only its form is another."""

    @abstractmethod
    def _search(self, free: DecodingResult, request: Request, decoder: BatchDecoder) -> Fit | None:
        """The likeliest text that fits, unless it is too far behind the free one."""

    def fit(
        self, free: DecodingResult, request: Request, decoder: BatchDecoder, speech_seconds: float
    ) -> DecodingResult | None:
        """A window's result with a text that fits, or None."""
        if fitted := self._fit(free, request, decoder, speech_seconds):
            return fitted
        # A few words, or an accent, are little to detect a language from. So it gets a second try.
        is_english = self._is_english(decoder.tokenizer)
        if is_english and request.language == "en":
            return None
        chances = decoder.language_probabilities(request.window)
        others = [code for code in chances if code != request.language and chances[code] > POSSIBLE]
        if not others:
            return None
        language = "en" if is_english and "en" in others else max(others, key=chances.__getitem__)
        request = replace(request, language=language, draft=())
        (free,) = decoder.run([request], stop_loops=True)
        return self._fit(free, request, decoder, speech_seconds)

    def _fit(
        self, free: DecodingResult, request: Request, decoder: BatchDecoder, speech_seconds: float
    ) -> DecodingResult | None:
        length = len(free.text.encode()) + LETTERS_PER_DIGIT * sum(map(str.isdigit, free.text))
        is_whole = speech_seconds <= SECONDS_OF_SPEECH + SECONDS_PER_LETTER * length
        if free.ending != "end" or not is_whole or not letters_of(free.text):
            return None
        language = "en" if decoder.task == "translate" else request.language
        texts = (self._read(text, language) for text in self._spellings(free.text, language))
        text = next(filter(None, texts), None)
        fit = Fit(text, free.avg_logprob) if text else self._search(free, request, decoder)
        # Whisper loses a digit now and then, but hardly ever adds one.
        if not fit or (
            not text and 0 < len(_digits(fit.text, free)) < len(_digits(free.text, free))
        ):
            return None
        tokens = decoder.tokenizer.encode(" " + fit.text)
        if tokens == free.tokens:
            return free
        each = [fit.logprob] * len(tokens)
        return replace(
            free, tokens=tokens, text=fit.text, avg_logprob=fit.logprob, token_logprobs=each
        )

    def _spellings(self, heard: str, language: str) -> Iterable[str]:
        if self._is_dictation:
            yield dictated(heard, language)
        yield heard
        yield (plain := without_fillers(heard, language))
        yield in_digits(plain, language)

    def as_one_answer(self, segments: Iterable[Segment], skipped: list[Skipped]) -> list[Segment]:
        """A recording's windows must fit together too. Those that do not are added to `skipped`."""
        kept: list[Segment] = []
        by_channel = sorted(segments, key=lambda segment: segment.channel or 0)
        for channel, group in groupby(by_channel, lambda segment: segment.channel):
            own = list(group)
            if self.matches("".join(segment.text for segment in own).strip()):
                kept += own
                continue
            for segment in own:
                skipped.append(Skipped(segment.start, segment.end, DOES_NOT_FIT))
                skipped[-1].update({"channel": channel} if channel else {})
        return sorted(kept, key=lambda segment: segment.start)


def constraint_of(options: Mapping[str, Any]) -> Constraint | None:
    if options["pattern"] is not None:
        return Pattern(options["pattern"], options["dictation"])
    return None if options["choices"] is None else Choices(options["choices"])


def check_constraint_options(options: Mapping[str, Any]) -> None:
    asked = [name for name in ("pattern", "choices") if options[name] is not None]
    if not asked:
        return
    if options["choices"] is not None and not all(map(letters_of, options["choices"] or [""])):
        message = "%s needs words that can be said. Give one phrase or more, each with a letter."
        raise OptionError(message, Keyword("choices"))
    rivals = [Keyword(name) for name in asked[1:]]
    rivals += [Keyword("prefix")] * bool(options["prefix"])
    rivals += [Keyword("without_timestamps", False)] * (options["without_timestamps"] is False)
    if rivals:
        message = "%s decides the whole text, so it cannot go with %s. Leave one out."
        raise OptionError(message, Keyword(asked[0]), rivals[0])


class _Row(NamedTuple):
    logprob: float
    tokens: tuple[int, ...]
    reading: Reading


class Pattern(Constraint):
    def __init__(self, pattern: str, is_dictation: bool = False) -> None:
        super().__init__(is_dictation)
        self._pattern = pattern

    def matches(self, text: str) -> bool:
        return PatternReader(self._pattern).matches(text)

    def _is_english(self, tokenizer: Tokenizer) -> bool:
        return self._pattern.isascii()

    def _read(self, text: str, language: str) -> str | None:
        return PatternReader(self._pattern).read(text)

    def _search(self, free: DecodingResult, request: Request, decoder: BatchDecoder) -> Fit | None:
        """A beam search in which a row goes on only while it can still become a match."""
        network, tokenizer = decoder.decoder.network, decoder.tokenizer
        reader, context = PatternReader(self._pattern), decoder.initial_tokens(request)
        digits = letters_of(in_digits(free.text, request.language))
        beginnings = (digits[:length] for length in range(len(digits)))
        is_over = digits.isdigit() and not reader.after(reader.start, digits)
        if is_over and any(map(reader.read, beginnings)):
            return None  # too many digits, and none may be dropped
        steps = min(2 * len(free.tokens) + 16, network.dims.n_text_ctx - len(context))
        cache = network.new_cache([request.window], len(context) + BEAMS * steps)
        states = network.forward([context], cache)[-1:]
        floor = free.avg_logprob * (len(free.tokens) + 1) - MARGIN
        rows, best = [_Row(0.0, (), reader.start)], None
        paces = list(accumulate(free.token_logprobs))
        for step in range(steps):
            decoder.control.check()
            logits, pace = network.logits(states), paces[min(step + 1, len(paces) - 1)]
            totals = logits - log_sum_exp(logits) + np.array([[row.logprob] for row in rows])
            sources, tokens = np.nonzero(totals > max(floor, pace - MARGIN - SLACK))
            order = np.argsort(-totals[sources, tokens])[: NEXT_TOKENS * len(rows)]
            kept: list[tuple[int, _Row]] = []
            for source, token in zip(sources[order].tolist(), tokens[order].tolist(), strict=True):
                row, total = rows[source], float(totals[source, token])
                if total <= floor:
                    break
                if token == tokenizer.special.end and (text := reader.finish(row.reading)):
                    best, floor = Fit(text, total / (len(row.tokens) + 1)), total
                elif tokenizer.piece(token) and len(kept) < BEAMS:
                    longer = (*row.tokens, token)
                    added = tokenizer.decode(longer)[len(tokenizer.decode(row.tokens)) :]
                    if reading := reader.after(row.reading, added):
                        kept.append((source, _Row(total, longer, reading)))
            if not kept:
                break
            rows = [row for _, row in kept]
            cache.reorder([source for source, _ in kept])
            states = network.forward([row.tokens[-1:] for row in rows], cache)
        return best


def letters_of(text: str) -> str:
    """What all ways to write a phrase have in common. 3.5 stays apart from 35."""
    text = re.sub(r"(?<=\d)[.,](?=\d)", "·", unicodedata.normalize("NFKC", text).casefold())
    return "".join(each for each in text if each == "·" or not is_separator(each))


def _digits(text: str, result: DecodingResult) -> str:
    return "".join(filter(str.isdigit, in_digits(text, result.language)))


class Choices(Constraint):
    def __init__(self, choices: Sequence[str]) -> None:
        super().__init__(is_dictation=False)  # "delete comma" must not count as "delete"
        self._choices = choices
        self._indexes: dict[str | None, dict[str, list[str]]] = {}

    def matches(self, text: str) -> bool:
        return text in self._choices

    def _is_english(self, tokenizer: Tokenizer) -> bool:
        words = " ".join(self._choices).lower()
        tokens = tokenizer.encode_phrase(re.sub(r"'\w*|[^\w\s]", "", words))
        return words.isascii() and len(tokens) <= ENGLISH_TOKENS * len(words.split())

    def _read(self, text: str, language: str) -> str | None:
        same = self._index(None).get(letters_of(text))
        if not same and any(map(str.isdigit, text)):
            same = self._index(language).get(letters_of(text))
        closest = extractOne(text.strip(), same or ())
        return closest[0] if closest else None

    def _index(self, language: str | None) -> dict[str, list[str]]:
        """The choices by their letters. With a language, their numbers are in digits."""
        if language not in self._indexes:
            index: dict[str, list[str]] = {}
            for choice in self._choices:
                index.setdefault(letters_of(in_digits(choice, language)), []).append(choice)
            self._indexes[language] = index
        return self._indexes[language]

    @cached_property
    def _sounds(self) -> list[str]:
        return list(map(sound, self._choices))

    def _search(self, free: DecodingResult, request: Request, decoder: BatchDecoder) -> Fit | None:
        """The choices that sound most like the free text are forced through the decoder."""
        heard, tokenizer = sound(free.text), decoder.tokenizer
        least = min(ALIKE, len(heard) / 10)
        near = extract(heard, self._sounds, scorer=Indel.normalized_similarity, limit=MOST_TRIED)
        choices = [self._choices[at] for sounds, _, at in near if likeness(heard, sounds) >= least]
        written = [_Rewriting.of(tokenizer.decode(free.tokens), choice) for choice in choices]
        edits = [Edit.between(free.tokens, tokenizer.encode(each.text)) for each in written]
        scores = score_edits(decoder, request, free.tokens, edits, following=3)
        best, best_gain = None, -math.inf
        for choice, each, edit, (gain, _) in zip(choices, written, edits, scores, strict=True):
            doubt = -sum(free.token_logprobs[edit.first : edit.stop])
            alike = likeness(sound(each.removed), sound(each.added))
            allowance = PER_DOUBT * doubt + PER_SOUND * alike * min(len(heard), MOST_SOUNDS)
            numbers = {_digits(text, free) for text in (choice, free.text)} - {""}
            if gain > max(-MARGIN - allowance * (len(numbers) < 2), best_gain):
                logprob = free.avg_logprob + gain / (len(free.tokens) + 1)
                best, best_gain = Fit(choice, min(0.0, logprob)), gain
        return best


class _Rewriting(NamedTuple):
    """A choice with the capitals and marks of the free text, so that only its words are judged."""

    text: str
    removed: str
    added: str

    @classmethod
    def of(cls, free: str, choice: str) -> "_Rewriting":
        plain = re.sub(r"\bi\b", "I", choice.lower()) if choice.isupper() else choice
        old, new = split_words(free), split_words(f" {plain}" if free[0] == " " else plain)
        words, removed, added = [], [], []
        for op in Indel.opcodes(list(map(letters_of, old)), list(map(letters_of, new))):
            own, other = old[op.src_start : op.src_end], new[op.dest_start : op.dest_end]
            words += own if op.tag == "equal" else other
            if op.tag != "equal":
                removed += own
                added += other
        text = "".join(words).rstrip(_LAST_MARKS) + free[len(free.rstrip(_LAST_MARKS)) :]
        if free.lstrip()[0].isupper():
            text = re.sub(r"\w", lambda letter: letter[0].upper(), text, count=1)
        return cls(text, "".join(removed), "".join(added))
