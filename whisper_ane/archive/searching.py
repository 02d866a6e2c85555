"""Finding a phrase in many transcripts.

There is no index. The files are read each time, so an edit shows at once, and text that was
redacted or deleted is left nowhere.
"""

import logging
import os
import unicodedata
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, product
from pathlib import Path

import msgspec
import regex
from anyascii import anyascii
from rapidfuzz.distance import Levenshtein

from whisper_ane.archive.inputs import Paths, find_files
from whisper_ane.archive.transcripts import TEXT_FORMATS, Passage, read_transcript
from whisper_ane.common.errors import OptionError
from whisper_ane.common.options import Switch, Text
from whisper_ane.text.words import UNSPACED, ends_sentence

_MOST_EDITS = 4  # in a near spelling, which may have one for every four letters
_REACH = 200  # characters around a hit, beyond which a sentence is cut at a passage's end
_LONGEST_PASSAGE = 1000  # characters
_MARK_CONTEXT = 16  # characters, which show whether a period belongs to an abbreviation
_WRITTEN_TOGETHER = 2.0  # seconds between the formats of one run

# Accents, Arabic and Hebrew vowel points, and invisible marks. Other scripts' marks are letters.
_IGNORED = regex.compile(r"(?V1)[[\u0300-\u036f\u0591-\u06ed]&&\p{Mn}]|[\u0640\p{Cf}]")
# Korean joins particles to its words, and a symbol is part of a name such as C++.
_WORD_BY_ITSELF = regex.compile(rf"(?=\w)[{UNSPACED}\p{{Hangul}}ー]|[\p{{S}}%#&@*]")
_LETTER = regex.compile(r"[\p{L}\p{M}\p{N}]")
_LATIN = regex.compile(r"\p{Latin}")
_APOSTROPHES = "`´ʼ"
_HIRAGANA = {code: code - 0x60 for code in range(ord("ァ"), ord("ヶ") + 1)}
_PART = regex.compile(rf".{{1,{_REACH}}}(?:\s|$)|.{{1,{_REACH}}}", regex.S)
_SENTENCE_END = regex.compile(r"""[.!?…؟।]["'”’»)\]]*\s+|[。！？][」』”）]*\s*""")

Span = tuple[int, int]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hit:
    file: str
    time: float | None  # the second at which the phrase begins, or its segment. A txt has none.
    speaker: str | None
    sentence: str


def search(phrase: str, paths: Paths, *, fuzzy: bool = False) -> list[Hit]:
    """Each sentence that holds the phrase, in the json, vtt, srt and txt files under `paths`.

    Whole words match, whatever their case, accents and punctuation. `fuzzy` also finds near
    spellings, and the same name in another alphabet.
    """
    finder = _Finder(Text().parse("phrase", phrase), Switch().parse("fuzzy", fuzzy))
    found = find_files(paths, [f".{name}" for name in TEXT_FORMATS], "transcripts")
    for problem in found.problems:
        log.warning("%s", problem)
    transcripts: dict[str, list[str]] = defaultdict(list)  # each one's formats
    for item in found.inputs:
        if not os.path.exists(item.path):
            raise OptionError(f"{item.path} does not exist. Check the path.")
        transcripts[os.path.splitext(item.path)[0]].append(item.path)
    return [hit for files in transcripts.values() for hit in _hits_in_best(files, finder)]


def _hits_in_best(files: list[str], finder: "_Finder") -> list[Hit]:
    """One format stands for a transcript: the best, unless a later change gave another more."""

    def rank(file: str) -> int:
        format = os.path.splitext(file)[1][1:].lower()
        return (*TEXT_FORMATS, format).index(format)

    best: list[tuple[_Transcript, list[Span]]] = []
    for file in sorted(files, key=rank):
        try:
            if best and os.stat(file).st_mtime < best[0][0].changed + _WRITTEN_TOGETHER:
                continue
            if passages := read_transcript(Path(file)):
                transcript = _Transcript(file, passages, finder.fold)
                best.append((transcript, finder.spans(transcript.folded)))
        except (OptionError, OSError) as error:
            log.warning("%s", error)
    if not best:
        return []
    transcript, spans = max(best, key=lambda pair: len(pair[1]))
    return list(transcript.hits(spans))


class _Folding(dict[int, str]):
    """Turns text into the words that a search compares, with a space before each."""

    def __init__(self, to_latin: bool) -> None:
        self._to_latin = to_latin

    def __call__(self, text: str) -> str:
        words = unicodedata.normalize("NFKC", text).translate(self).split()
        return " ".join(["", *words])

    def __missing__(self, code: int) -> str:
        bare = _IGNORED.sub("", unicodedata.normalize("NFD", chr(code).casefold()))
        letters = unicodedata.normalize("NFC", bare).translate(_HIRAGANA)
        self[code] = "".join(map(self._folded, letters))
        return self[code]

    def _folded(self, letter: str) -> str:
        is_word = _WORD_BY_ITSELF.match(letter)
        if letter in _APOSTROPHES or not (is_word or _LETTER.match(letter)):
            return " "
        if _LATIN.match(letter) or (self._to_latin and _LETTER.match(letter)):
            letter = "".join(filter(str.isalnum, anyascii(letter).lower()))
        return f" {letter} " if is_word else letter


class _Finder:
    def __init__(self, phrase: str, fuzzy: bool) -> None:
        self.fold = _Folding(to_latin=fuzzy)
        self._phrase = self.fold(phrase) + " "
        if self._phrase.isspace():
            raise OptionError("The phrase has no letters or digits. Give the words to look for.")
        # A number that is nearly the same is another number.
        self._edits = min(_MOST_EDITS, (sum(map(str.isalpha, phrase)) + 1) // 4) if fuzzy else 0

    def spans(self, text: str) -> list[Span]:
        """From the space before each match to the one after it, in folded text."""
        if not self._edits:
            return [(at, at + len(self._phrase) - 1) for at in _places(self._phrase, text)]
        spans: list[Span] = []
        for start, end in sorted(self._near_spans(text)):
            if not spans or start >= spans[-1][1]:
                spans.append((start, end))
        return spans

    def _near_spans(self, text: str) -> Iterator[Span]:
        """Cut the phrase into one more piece than it may have edits, and one piece is intact."""
        phrase, edits = self._phrase, self._edits
        cuts = [len(phrase) * number // (edits + 1) for number in range(edits + 2)]
        pieces = [(cuts[number], cuts[number + 1]) for number in range(edits + 1)]
        guesses = {at - start for start, end in pieces for at in _places(phrase[start:end], text)}

        def spaces_near(place: int) -> list[int]:
            return list(_places(" ", text, max(0, place - edits), place + edits + 1))

        for guess in guesses:
            if starts := spaces_near(guess):
                distance, start, end = min(
                    (
                        (Levenshtein.distance(phrase, text[a : b + 1], score_cutoff=edits), a, b)
                        for a, b in product(starts, spaces_near(guess + len(phrase) - 1))
                    ),
                    default=(edits + 1, 0, 0),
                )
                if distance <= edits and start < end:
                    yield start, end


def _places(part: str, text: str, start: int = 0, end: int | None = None) -> Iterator[int]:
    while (start := text.find(part, start, end)) >= 0:
        yield start
        start += 1


def _short(passages: list[Passage]) -> Iterator[Passage]:
    """A whole book may be one line, and each hit in it would read all of that."""
    for passage in passages:
        if len(passage.text) <= _LONGEST_PASSAGE:
            yield passage
            continue
        for part in _PART.findall(passage.text):
            yield Passage(part, passage.start, passage.who)


def _sentences(text: str) -> Iterator[str]:
    start = 0
    for mark in _SENTENCE_END.finditer(text):
        end = mark.end()
        if ends_sentence(text[max(0, end - _MARK_CONTEXT) : end].rstrip(), text[end : end + 2]):
            yield text[start:end]
            start = end
    yield text[start:]


class _Word(msgspec.Struct, gc=False):
    word: str
    start: float | None = None


class _Transcript:
    """A file's passages as one text, so that a phrase may run from one into the next."""

    def __init__(self, file: str, passages: list[Passage], fold: _Folding) -> None:
        self._file, self._passages, self._fold = file, list(_short(passages)), fold
        self.changed = os.stat(file).st_mtime
        folded = [fold(passage.text) for passage in self._passages]
        self._edges = list(accumulate(map(len, folded), initial=0))
        self.folded = "".join([*folded, " "])

    def hits(self, spans: list[Span]) -> Iterator[Hit]:
        shown = 0  # where the last hit's sentence ended
        for start, end in spans:
            if end > shown:
                index = bisect_right(self._edges, start) - 1
                sentence, shown = self._sentence(start, end)
                time = self._time(index, start - self._edges[index])
                yield Hit(self._file, time, self._passages[index].who, sentence)

    def _sentence(self, start: int, end: int) -> tuple[str, int]:
        """The sentences that hold a span, and where they end in the folded text."""
        edges = self._edges
        first, last = bisect_right(edges, start) - 1, bisect_left(edges, end) - 1
        while start - edges[first] < _REACH and self._runs_on(first - 1):
            first -= 1
        while edges[last + 1] - end < _REACH and self._runs_on(last):
            last += 1
        text = " ".join(passage.text for passage in self._passages[first : last + 1])
        place, wanted = edges[first], []
        for sentence in _sentences(text):
            place += len(self._fold(sentence))
            wanted += sentence.split() if place > start else []
            if place >= end:
                break
        return " ".join(wanted), place

    def _runs_on(self, index: int) -> bool:
        """Whether a passage's last sentence goes on in the next passage."""
        if not 0 <= index < len(self._passages) - 1:
            return False
        this, following = self._passages[index : index + 2]
        is_ended = ends_sentence(this.text[-_MARK_CONTEXT:].rstrip(), following.text[:3])
        return this.who == following.who and not is_ended

    def _time(self, index: int, offset: int) -> float | None:
        """Of the word at that place in a passage, unless an edit has left its words behind."""
        passage = self._passages[index]
        with suppress(msgspec.DecodeError):
            words = msgspec.json.decode(passage.words, type=list[_Word])
            if "".join(word.word for word in words).split() == passage.text.split():
                for word in words:
                    offset -= len(self._fold(word.word))
                    if offset < 0 and word.start is not None:
                        return word.start
        return passage.start
