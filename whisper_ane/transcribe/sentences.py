"""Cutting a window's text into segments by its words' times, its punctuation and its pauses."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise

from whisper_ane.decoder.tokenizer import Tokenizer
from whisper_ane.text.words import ends_sentence, is_abbreviation, is_unspaced, spelling
from whisper_ane.transcribe.results import Segment, Word

_LONG_PAUSE = 1.0  # seconds
_MOST_SECONDS, _MOST_LETTERS = 8.0, 100  # about what Whisper's own timestamps enclose


def cut_by_words(whole: Segment, gaps: Sequence[float], tokenizer: Tokenizer) -> list[Segment]:
    """A segment for each sentence. None reaches over a long pause, or over one of those seconds."""
    words = whole.words
    cuts = [
        index
        for index, (before, after) in enumerate(pairwise(words), 1)
        if (may_cut(before, after) and ends_sentence(before.word, after.word))
        or (may_cut(before, after) and after.start - before.end >= _LONG_PAUSE)
        or any(before.start < gap < after.start for gap in gaps)
    ]
    runs = (words[first:stop] for first, stop in pairwise([0, *cuts, len(words)]))
    return cut_segment(whole, [part for run in runs for part in _short_parts(run)], tokenizer)


def may_cut(before: Word, after: Word) -> bool:
    """Not inside "well-known", nor before a mark."""
    is_new_word = after.word.startswith(" ") or is_unspaced(before.word + after.word)
    return is_new_word and bool(spelling(after.word))


def _short_parts(words: Sequence[Word]) -> list[Sequence[Word]]:
    lengths = list(accumulate(len(word.word) for word in words))
    cuts = [index for index, pair in enumerate(pairwise(words), 1) if may_cut(*pair)]
    if not cuts or (
        words[-1].end - words[0].start <= _MOST_SECONDS and lengths[-1] <= _MOST_LETTERS
    ):
        return [words]

    def merit(cut: int) -> float:
        before, after = words[cut - 1], words[cut]
        ends_clause = not before.word[-1:].isalnum() and not is_abbreviation(before.word)
        imbalance = abs(2 * lengths[cut - 1] / lengths[-1] - 1)
        return 0.5 * ends_clause + min(after.start - before.end, 0.5) - imbalance**2

    cut = max(cuts, key=merit)
    return _short_parts(words[:cut]) + _short_parts(words[cut:])


def cut_segment(
    segment: Segment, runs: Sequence[Sequence[Word]], tokenizer: Tokenizer
) -> list[Segment]:
    """A segment for each run of its words, with their share of its tokens."""
    units = tokenizer.split_words(tokenizer.text_tokens(segment.tokens), spaced=False)
    letters = list(accumulate(len(tokenizer.decode(unit)) for unit in units))
    places = [at for at, token in enumerate(segment.tokens) if tokenizer.piece(token)]
    firsts = [*(places[at] for at in accumulate(map(len, units[:-1]), initial=0)), None]
    texts = ["".join(word.word for word in run) for run in runs]
    cuts = [firsts[bisect_right(letters, end)] for end in accumulate(map(len, texts[:-1]))]
    parts = []
    for run, text, edges in zip(runs, texts, pairwise([0, *cuts, None]), strict=True):
        own = {"start": run[0].start, "end": run[-1].end, "text": text, "words": run}
        parts.append(Segment.from_dict({**segment, **own, "tokens": segment.tokens[slice(*edges)]}))
        vars(parts[-1]).update(vars(segment), token_logprobs=segment.token_logprobs[slice(*edges)])
    return parts
