"""Putting hotwords in the place of words that sound like them.

The search never hears of them, so a text in which nothing sounds like one stays as it is. Where
something does, the decoder is prompted with the hotword, and weighs both spellings in the sentence.
"""

import heapq
import logging
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto
from itertools import accumulate
from statistics import fmean
from typing import NamedTuple

import numpy as np
import regex
from rapidfuzz.distance import Indel
from rapidfuzz.process import cdist

from whisper_ane.decoder.decoding import BatchDecoder, Request
from whisper_ane.decoder.options import DecodingResult
from whisper_ane.decoder.rescoring import Edit, Score, score_edits
from whisper_ane.decoder.tokenizer import Tokenizer
from whisper_ane.text.sounds import likeness, outline, sound
from whisper_ane.text.words import UNSPACED, ends_sentence, is_unspaced

ALIKE, SAME = 0.7, 0.85  # likeness of sound
MARGIN = 0.5  # nats by which a hotword must win, if it does not sound just the same
CERTAIN = -0.05  # no hotword beats an ordinary word with this log-probability
FREQUENT = 12_000  # tokens are numbered by how common they are, and "Monday" is among these
MOST_CANDIDATES, MOST_SHOWN = 48, 20  # for one window; a longer prompt favours each name less
FOLLOWING = 2  # tokens after a hotword, which show whether it fits its sentence
_MOST_MATCHES = 1000  # bounds the work for a list of thousands
_LONG_WORD = 6  # letters; "a part" is not "apart", but "on board" may well be "onboard"
_MOST_WORDS, _EXTRA_WORDS = 12, 3  # of a hotword, and how many more it may be heard as

# The "s" of "Cline's" is a word of its own, so that it survives.
_WORD = regex.compile(
    rf"[{UNSPACED}ー]\p{{M}}*|(?:(?![{UNSPACED}])[\w\p{{M}}])+(?:['’](?!s\b)\w+)?"
)

_NAME = regex.compile(r"(?<!\S)(?:\p{Lu}\p{L}{3,}|\p{Lu}{3})(?=[,;]?(?!\S))")

log = logging.getLogger(__name__)


class _Heard(Enum):
    """What a hotword would replace."""

    NAME = auto()
    FREQUENT_NAME = auto()
    UNKNOWN = auto()
    ORDINARY = auto()


# Nats that a hotword is given, against a spelling that sounds just the same.
BONUS = {_Heard.NAME: 6.0, _Heard.FREQUENT_NAME: 2.5, _Heard.UNKNOWN: 1.0, _Heard.ORDINARY: 0.0}


class _Match(NamedTuple):
    likeness: float
    phrase: str
    start: int  # in characters of the text
    end: int

    def overlaps(self, other: "_Match") -> bool:
        return self.start < other.end and other.start < self.end


class _Candidate(NamedTuple):
    match: _Match
    heard: str
    kind: _Heard
    edit: Edit


class Hotwords:
    def __init__(self, phrases: Sequence[str]) -> None:
        whole = [unicodedata.normalize("NFC", phrase) for phrase in phrases]
        # A surname is said without its first name too.
        parts = [part for phrase in whole for part in _NAME.findall(phrase)]
        self._phrases = [phrase for phrase in dict.fromkeys(whole + parts) if sound(phrase)]
        self._outlines = [outline(sound(phrase)) for phrase in self._phrases]
        longest = max((len(_WORD.findall(phrase)) for phrase in self._phrases), default=0)
        self._most_words = min(longest, _MOST_WORDS) + _EXTRA_WORDS

    def respell(
        self, result: DecodingResult, request: Request, decoder: BatchDecoder
    ) -> DecodingResult:
        if not self._phrases or not result.text:
            return result
        text = _Text(result, decoder.tokenizer)
        matches = list(self._by_sound(text.text))
        if request.language == "ja":
            matches += self._by_prompt(text.text, request, decoder)
        if not (candidates := text.candidates(matches)):
            return result
        tokens, logprobs = list(result.tokens), list(result.token_logprobs)
        for candidate, score in _winners(candidates, result, request, decoder):
            log.debug("%r sounds like the hotword %r", candidate.heard, candidate.match.phrase)
            place = slice(candidate.edit.first, candidate.edit.stop)
            tokens[place], logprobs[place] = candidate.edit.tokens, score.logprobs
        spelt = decoder.tokenizer.decode(tokens).strip()
        return replace(result, tokens=tokens, text=spelt, token_logprobs=logprobs)

    def _by_sound(self, text: str) -> Iterator[_Match]:
        words = list(_WORD.finditer(text))
        spans = [
            (first.start(), last.end())
            for at, first in enumerate(words)
            for last in words[at : at + self._most_words]
        ]
        sounds = [sound(text[start:end]) for start, end in spans]
        outlines, scorer = list(map(outline, sounds)), Indel.normalized_similarity
        near = cdist(outlines, self._outlines, scorer=scorer, score_cutoff=ALIKE, dtype=np.uint8)
        for span, index in zip(*np.nonzero(near), strict=True):
            phrase = self._phrases[index]
            if (alike := likeness(sounds[span], sound(phrase))) >= ALIKE:
                yield _Match(alike, phrase, *spans[span])

    def _by_prompt(self, text: str, request: Request, decoder: BatchDecoder) -> Iterator[_Match]:
        """Kanji do not show how they sound. So the window is decoded again, with a prompt."""
        missing = [phrase for phrase in self._phrases if is_unspaced(phrase) and phrase not in text]
        shown = sorted(missing, key=lambda phrase: -len(set(phrase) & set(text)))[:MOST_SHOWN]
        if not shown:
            return
        prompt = decoder.tokenizer.encode("、".join(shown) + "。")
        (again,) = decoder.run([replace(request, prompt=prompt, draft=())], stop_loops=True)
        other = decoder.tokenizer.decode(again.tokens)
        blocks = Indel.opcodes(other, text).as_matching_blocks()
        same = {block.a + n: block.b + n for block in blocks for n in range(block.size)}
        for phrase in shown:
            for found in regex.finditer(regex.escape(phrase), other):
                start = max((to + 1 for at, to in same.items() if at < found.start()), default=0)
                end = min((to for at, to in same.items() if at >= found.end()), default=len(text))
                if words := list(_WORD.finditer(text, start, end)):
                    yield _Match(ALIKE, phrase, words[0].start(), words[-1].end())


class _Text:
    """A window's text, with the places of its tokens."""

    def __init__(self, result: DecodingResult, tokenizer: Tokenizer) -> None:
        self._result, self._tokenizer = result, tokenizer
        self.text = tokenizer.decode(result.tokens)
        pieces = list(map(tokenizer.piece, result.tokens))
        self._bytes, self._edges = b"".join(pieces), list(accumulate(map(len, pieces), initial=0))

    def candidates(self, matches: Iterable[_Match]) -> list[_Candidate]:
        """The likeliest few. A hotword that is there already stays, in any inflected form too."""
        cased = [self._in_case(match) for match in heapq.nlargest(_MOST_MATCHES, matches)]
        present = [
            match._replace(end=match.start + len(match.phrase))
            for match in cased
            if self.text.startswith(match.phrase, match.start)
        ]
        found: list[_Candidate] = []
        best: dict[str, list[_Match]] = {}
        for match in cased:
            rivals = best.setdefault(match.phrase, [])
            is_worse = any(match.overlaps(r) and r.likeness > match.likeness + 0.1 for r in rivals)
            is_taken = any(
                match.overlaps(other) and not _extends(match.phrase, other.phrase)
                for other in present
            )
            rivals.append(match)
            if not (is_worse or is_taken) and (candidate := self._candidate(match)):
                found.append(candidate)
        found.sort(key=lambda candidate: candidate.kind is _Heard.ORDINARY)
        shown = list(dict.fromkeys(candidate.match.phrase for candidate in found))[:MOST_SHOWN]
        return [each for each in found if each.match.phrase in shown][:MOST_CANDIDATES]

    def _in_case(self, match: _Match) -> _Match:
        """A term in small letters gets its capital at the start of a sentence."""
        if match.phrase.islower() and self.text[match.start].isupper() and self._opens(match):
            return match._replace(phrase=match.phrase[0].upper() + match.phrase[1:])
        return match

    def _opens(self, match: _Match) -> bool:
        before = self.text[: match.start].split()
        return not before or ends_sentence(before[-1]) or before[-1] in '"“«¿¡'

    def _candidate(self, match: _Match) -> _Candidate | None:
        if not (edit := self._edit(match)):
            return None
        heard, kind = self.text[match.start : match.end], self._kind(match)
        logprob = sum(self._result.token_logprobs[edit.first : edit.stop])
        is_one_word = is_unspaced(heard) and len(self._tokenizer.encode(heard)) == 1 < len(heard)
        if kind is _Heard.ORDINARY and (logprob > CERTAIN or is_one_word):
            return None
        return _Candidate(match, heard, kind, edit)

    def _kind(self, match: _Match) -> _Heard:
        heard, encode = self.text[match.start : match.end], self._tokenizer.encode_phrase
        joined = heard.replace(" ", ""), heard.replace("-", "").capitalize()
        if match.phrase in joined and not heard.isalpha():  # the same letters, parted otherwise
            return _Heard.NAME if len(match.phrase) >= _LONG_WORD else _Heard.UNKNOWN
        if is_unspaced(heard):  # most words have two characters, and have homophones
            return _Heard.ORDINARY if min(len(heard), len(match.phrase)) <= 2 else _Heard.UNKNOWN
        plain = heard[0].lower() + heard[1:] if self._opens(match) else heard
        words = _WORD.findall(plain)
        if all(word.islower() or word == "I" for word in words):
            is_known = all(len(encode(regex.split("['’]", word)[0])) == 1 for word in words)
            if is_known or heard.islower():
                return _Heard.ORDINARY if is_known else _Heard.UNKNOWN
        if heard == heard.lower() or self._result.language in ("de", "lb"):  # nouns have capitals
            return _Heard.UNKNOWN
        is_frequent = all(len(tokens := encode(w)) == 1 and tokens[0] < FREQUENT for w in words)
        return _Heard.FREQUENT_NAME if is_frequent else _Heard.NAME

    def _edit(self, match: _Match) -> Edit | None:
        """None if a timestamp, or a broken character, is in the way."""
        before, tokens = self.text[: match.start], self._result.tokens
        start, end = len(before.encode()), len(self.text[: match.end].encode())
        if self._bytes[:end] != self.text[: match.end].encode():
            return None
        first = bisect_right(self._edges, start - before.endswith(" ")) - 1
        stop = bisect_left(self._edges, end)
        while self._is_inside_character(first):
            first -= 1
        while self._is_inside_character(stop):
            stop += 1
        left, right = self._bytes[self._edges[first] : start], self._bytes[end : self._edges[stop]]
        text = left.decode(errors="ignore") + match.phrase + right.decode(errors="ignore")
        is_plain = all(map(self._tokenizer.piece, tokens[first:stop]))
        return Edit(first, stop, self._tokenizer.encode(text)) if is_plain else None

    def _is_inside_character(self, token: int) -> bool:
        at = self._edges[token]
        return 0 < at < len(self._bytes) and self._bytes[at] & 0xC0 == 0x80


def _extends(phrase: str, part: str) -> bool:
    return len(phrase) > len(part) and part in (phrase.split() if " " in phrase else phrase)


def _winners(
    candidates: list[_Candidate], result: DecodingResult, request: Request, decoder: BatchDecoder
) -> list[tuple[_Candidate, Score]]:
    """Those that the decoder accepts, from the text's end to its start. None overlap."""

    def scores(some: list[_Candidate], prompt: Sequence[int]) -> list[Score]:
        edits = [candidate.edit for candidate in some]
        asked = replace(request, prompt=prompt)
        return score_edits(decoder, asked, result.tokens, edits, FOLLOWING)

    shown = dict.fromkeys(candidate.match.phrase for candidate in candidates)
    prompted = scores(candidates, decoder.tokenizer.encode_phrase(", ".join(shown) + "."))
    gains = [score.gain for score in prompted]
    # A prompt can talk the decoder out of a right word, so its own opinion counts too.
    doubted = [at for at, c in enumerate(candidates) if c.kind is _Heard.ORDINARY and gains[at] > 0]
    for at, plain in zip(doubted, scores([candidates[at] for at in doubted], ()), strict=True):
        gains[at] = fmean([gains[at], plain.gain], (3, 2))

    # The decoder copies its own first spelling of a name, so the best place speaks for all.
    best: dict[tuple[str, str], float] = {}
    for (match, heard, _, _), gain in zip(candidates, gains, strict=True):
        best[heard, match.phrase] = max(gain, best.get((heard, match.phrase), gain))
    merits = []
    for (match, heard, kind, _), gain in zip(candidates, gains, strict=True):
        is_same = match.likeness >= SAME and outline(sound(heard)) == outline(sound(match.phrase))
        shared = gain if kind is _Heard.ORDINARY else best[heard, match.phrase]
        merits.append(shared + (BONUS[kind] if is_same else -MARGIN))

    won: list[tuple[_Candidate, Score]] = []
    for at in sorted(range(len(candidates)), key=lambda at: -merits[at]):
        edit = candidates[at].edit
        is_free = all(edit.stop <= c.edit.first or c.edit.stop <= edit.first for c, _ in won)
        if merits[at] > 0 and prompted[at].logprobs and is_free:
            won.append((candidates[at], prompted[at]))
    return sorted(won, key=lambda pair: -pair[0].edit.first)
