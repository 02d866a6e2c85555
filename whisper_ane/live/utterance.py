"""An utterance's text so far, and the rule for when a word of it is final."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from math import prod
from typing import NamedTuple

import numpy as np

from whisper_ane.audio.vad import CHUNK_SECONDS, PAUSE, chunks, runs, seconds_of
from whisper_ane.decoder.tokenizer import Tokenizer
from whisper_ane.live.thresholds import (
    MISSED_ENDING,
    MISSED_SENTENCE,
    NEAR_WORD,
    SETTLING_WORDS,
    SHORTEST_PART,
    SURE_WORD,
)
from whisper_ane.text.words import is_unspaced, spelling
from whisper_ane.transcribe import style
from whisper_ane.transcribe.journal import Step
from whisper_ane.transcribe.policy import CERTAIN_SPEECH
from whisper_ane.transcribe.results import Skipped, Word
from whisper_ane.transcribe.window import Earlier, Window
from whisper_ane.transcribe.words import text_probabilities


@dataclass(frozen=True)
class Update:
    """A step of live text."""

    committed: str  # newly final: append it to what came before
    tentative: str  # the guess after it, which replaces the last guess
    time: float  # seconds of audio heard
    is_utterance_end: bool = False
    start: float = 0.0  # the second at which this utterance began
    language: str | None = None  # None while the utterance has no text
    words: list[Word] = field(default_factory=list)  # those of `committed`
    skipped: list[Skipped] = field(default_factory=list)  # sound that gave no text
    is_flush: bool = False  # it answers `flush`: all the audio before that call is text now

    def then(self, later: "Update") -> "Update":
        """The two as one."""
        return replace(
            later,
            committed=self.committed + later.committed,
            words=self.words + later.words,
            skipped=self.skipped + later.skipped,
        )


class Heard(NamedTuple):
    """A word with its marks, as one window gave it."""

    word: Word
    tokens: tuple[int, ...]
    probability: float  # of all its tokens together
    is_agreed: bool  # whether the window before gave the same text, up to and with it


def words_to_commit(heard: Sequence[Heard]) -> int:
    """How many are final. The newest word never is: the audio may end in the middle of it."""
    for index, each in enumerate(heard):
        following = sum(bool(style.words_of(later.word.word)) for later in heard[index + 1 :])
        needed = next(count for least, count in SETTLING_WORDS if each.probability >= least)
        if following < needed or not (each.is_agreed or each.probability > SURE_WORD):
            return index
    return 0


class Utterance:
    """The one owner of what has been committed and guessed since the last pause.

    The committed tokens are forced on each longer window, so a window gives only what is new.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self.earlier = Earlier()  # for the next window
        self.start: float | None = None  # the second at which it began
        self.words: list[Word] = []  # those committed in the current window
        self.end = 0.0  # of its last committed word

    def read(self, step: Step) -> list[Heard]:
        """The words that a window gave after the committed ones."""
        tokenizer = self._tokenizer
        tokens = tokenizer.text_tokens(chain(*(segment.tokens for segment in step.segments)))
        probabilities = chain(*(text_probabilities(each, tokenizer) for each in step.segments))
        characters = iter(tokenizer.split_words(tokens, spaced=False))
        heard, count = [], 0
        for word in _whole(chain(*(segment.words for segment in step.segments))):
            own: list[int] = []
            while len(tokenizer.decode(own)) < len(word.word) and (more := next(characters, [])):
                own += more
            count += len(own)
            is_agreed = tuple(tokens[:count]) == self.earlier.tentative[:count]
            heard.append(Heard(word, tuple(own), prod(islice(probabilities, len(own))), is_agreed))
        return heard

    def commit(self, heard: Sequence[Heard], count: int, step: Step) -> list[Word]:
        """Makes the first words final. The others are the next window's draft."""
        committed = (*self.earlier.committed, *chain(*(each.tokens for each in heard[:count])))
        tentative = tuple(chain(*(each.tokens for each in heard[count:])))
        language = self.earlier.language or (step.language if committed else None)
        self.earlier = Earlier(committed, tentative, language, step.encoded)
        words = [each.word for each in heard[:count]]
        for word in words:  # each window times its words anew, and may disagree with the last
            word.start = max(word.start, self.end)
            word.end = self.end = max(word.end, word.start)
        self.words += words
        return words

    def begin_window(self) -> None:
        """It goes on in a window that starts after the committed words."""
        self.earlier = Earlier(language=self.earlier.language)
        self.words = []

    def first_gap(self, window: Window, heard: Sequence[Heard], step: Step) -> float | None:
        """The second of the window at which to cut it, if its text leaves out some speech.

        Once it has ended a sentence, the decoder often stops, or jumps over the next one.
        """
        spans = [(each.word.start, each.word.end) for each in heard]
        spans += [(skip.start, skip.end) for skip in step.skipped]
        done = max(0.0, self.end - window.offset) if self.earlier.committed else 0.0
        for start, end in [*sorted(np.subtract(spans, window.offset).tolist()), (np.inf, np.inf)]:
            until = min(start, window.duration)
            missed = seconds_of(window.speech[chunks(done) : chunks(until)] > CERTAIN_SPEECH)
            is_ending = window.is_final and start == np.inf
            if missed >= (MISSED_ENDING if is_ending else MISSED_SENTENCE):
                if done >= SHORTEST_PART:
                    return boundary_near(window, done)
                return boundary_near(window, until) if start < np.inf else None
            done = max(done, end)
        return None


def _whole(pieces: Iterable[Word]) -> list[Word]:
    """The tokenizer cuts "well-known" and "9.30" in two. A word is committed as a whole."""
    words: list[Word] = []
    for piece in pieces:
        text = piece.word
        is_new = text.startswith(" ") or not words or is_unspaced(words[-1].word + text)
        if words and not (is_new and spelling(text)):
            last = words.pop()
            end = piece.end if spelling(text) else last.end
            piece = Word(
                last.word + text, last.start, end, min(last.probability, piece.probability)
            )
        words.append(piece)
    return words


def boundary_near(window: Window, second: float) -> float:
    """The middle of a pause at that edge of a word, if there is one."""
    at = chunks(second)
    for begin, end in runs(window.speech < PAUSE):
        if begin - chunks(NEAR_WORD[0]) <= at <= end + chunks(NEAR_WORD[1]):
            return (begin + end) // 2 * CHUNK_SECONDS
    return second
