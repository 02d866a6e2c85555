"""Finding the hotwords that a text may have misspelt."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

from rapidfuzz.distance import Indel

from whisper_ane.transcribe.style import words_of

_MOST_WORDS = 4  # that one hotword is taken for


def _letters(text: str) -> str:
    return "".join(words_of(text))


def _trigrams(letters: str) -> set[str]:
    marked = f" {letters} "
    return {marked[at : at + 3] for at in range(len(letters))}


class HotwordIndex:
    """By their runs of three letters, so that a list of thousands costs little."""

    def __init__(self, phrases: Sequence[str]) -> None:
        self._letters = {phrase: _letters(phrase) for phrase in phrases}
        self._phrases: dict[str, list[str]] = defaultdict(list)
        for phrase, letters in self._letters.items():
            for trigram in _trigrams(letters):
                self._phrases[trigram].append(phrase)

    def near_misses(self, text: str, least_similarity: float) -> list[str]:
        """The phrases that some words are like, without being them. The closest comes first."""
        if not self._phrases:
            return []
        words = words_of(text)
        found: dict[str, float] = {}
        for first in range(len(words)):
            for heard in accumulate(words[first : first + _MOST_WORDS]):
                for phrase in {p for gram in _trigrams(heard) for p in self._phrases.get(gram, ())}:
                    similarity = Indel.normalized_similarity(heard, self._letters[phrase])
                    found[phrase] = max(found.get(phrase, 0), similarity)
        close = [p for p in found if found[p] >= least_similarity and not count([p], text)]
        return sorted(close, key=lambda phrase: (-found[phrase], phrase))


def count(phrases: Sequence[str], text: str) -> int:
    """How often they are spelt out in the text."""
    return sum(text.casefold().count(phrase.casefold()) for phrase in phrases)
