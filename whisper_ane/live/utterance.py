"""An utterance's text so far, and the rule for when a word of it is final."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from math import prod
from typing import NamedTuple

import numpy as np

from whisper_ane.audio.vad import CHUNK_SECONDS, PAUSE, chunks, runs, seconds_of
from whisper_ane.decoder.tokenizer import Tokenizer
from whisper_ane.live import thresholds
from whisper_ane.live.planner import LONGEST
from whisper_ane.text.words import ends_sentence, is_unspaced, spelling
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
    confidence: float | None = None  # as a result's, if a final window gave its words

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


def words_to_commit(heard: Sequence[Heard], is_hard: bool) -> int:
    """How many are final. The newest word never is: the audio may end in the middle of it."""
    settling = thresholds.SETTLING_HARD_WORDS if is_hard else thresholds.SETTLING_WORDS
    for index, each in enumerate(heard):
        following = sum(bool(style.words_of(later.word.word)) for later in heard[index + 1 :])
        needed = next(count for least, count in settling if each.probability >= least)
        if following < needed or not (each.is_agreed or each.probability > thresholds.SURE_WORD):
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

    def unheard(self, skipped: Sequence[Skipped]) -> list[Skipped]:
        """Those stretches, less what has been committed."""
        later = [each for each in skipped if each.end > max(each.start, self.end)]
        return [Skipped(max(each.start, self.end), each.end, each.reason) for each in later]

    def leaves_speech(self, window: Window) -> bool:
        """Whether the window has speech after the committed words."""
        return _speech_between(window, self.end, np.inf) >= thresholds.SHORTEST_WORD

    def count_before_gap(self, window: Window, heard: Sequence[Heard]) -> int | None:
        """How many of the words come before some speech that has none, if there is such.

        Once it has ended a sentence, the decoder often stops, or jumps over the next one.
        """
        ends = [self.end, *(each.word.end for each in heard)]
        starts = [*(each.word.start for each in heard), np.inf]
        for count, (end, start) in enumerate(zip(ends, starts, strict=True)):
            if _speech_between(window, end, start) >= thresholds.MISSED_SPEECH:
                return count
        return None

    def cut(self, window: Window, heard: Sequence[Heard]) -> float | None:
        """The second of the window from which the utterance goes on in a new one, if it does."""
        words = [*self.words, *(each.word for each in heard)]
        gap = self.count_before_gap(window, heard)
        first = middle(self.words[-1]) if self.words else window.offset + window.speech_start
        pauses = [pause for pause in _pauses(window) if pause.middle > first]
        if window.is_final:
            # The channel fills each gap but one that follows the committed words.
            if gap != 0 or not self.words:
                return None
            near = [
                pause.middle for pause in pauses if pause.start < self.end + thresholds.NEAR_PAUSE
            ]
            return max((near or [self.end])[0] - window.offset, thresholds.SHORTEST_WORD)

        for pause in pauses:
            count = sum(middle(word) < pause.middle for word in words)
            texts = [word.word for word in words[max(0, count - 1) : count + 1]]
            is_stuck = gap is not None and count >= len(self.words) + gap
            is_end = pause.length >= thresholds.SENTENCE_PAUSE and count and ends_sentence(*texts)
            goes_on = _speech_between(window, pause.middle, np.inf) >= thresholds.NEXT_SENTENCE
            if is_stuck or (is_end and goes_on):
                return pause.middle - window.offset
        if (
            len(window.speech) < LONGEST
            and len(self.earlier.committed) <= thresholds.MOST_COMMITTED
        ):
            return None
        last = window.duration - thresholds.CUT_OFF
        ends = [word.end - window.offset for word in words[max(0, len(self.words) - 1) :]]
        edges = [pause.middle - window.offset for pause in pauses]
        edges = edges or [end for end in ends if window.duration / 2 < end < last]
        return edges[-1] if edges else max([last, self.end - window.offset])


class _Pause(NamedTuple):
    start: float
    length: float

    @property
    def middle(self) -> float:
        return self.start + self.length / 2


def _pauses(window: Window) -> list[_Pause]:
    """Those that have ended, in seconds of the stream."""
    found = [
        _Pause(window.offset + begin * CHUNK_SECONDS, (end - begin) * CHUNK_SECONDS)
        for begin, end in runs(window.speech < PAUSE)
        if begin > 0 and end < len(window.speech)
    ]
    return [pause for pause in found if pause.length >= thresholds.SHORTEST_PAUSE]


def _speech_between(window: Window, start: float, end: float) -> float:
    first, last = (chunks(min(max(0, at - window.offset), window.duration)) for at in (start, end))
    return seconds_of(window.speech[first:last] > CERTAIN_SPEECH)


def middle(word: Word) -> float:
    return (word.start + word.end) / 2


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
