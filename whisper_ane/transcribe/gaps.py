"""Word times around speech that the decoder jumped over, and the text that then fills the gap."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, pairwise

from rapidfuzz.distance import Indel

from whisper_ane.audio.vad import SPEECH, chunks, seconds_of
from whisper_ane.decoder.tokenizer import Tokenizer
from whisper_ane.text.words import ends_sentence, is_unspaced, spelling
from whisper_ane.transcribe.policy import GAP_SPEECH
from whisper_ane.transcribe.results import Segment, Turn, Word
from whisper_ane.transcribe.sentences import cut_segment
from whisper_ane.transcribe.verdicts import Span
from whisper_ane.transcribe.window import Window

_REPLY, _EDGE = (0.3, 2.0), 0.15  # seconds that a short turn takes, and that its edges may be off
_DIGIT = 0.8  # seconds, when a number is dictated
_ALIKE = 0.8  # the share of letters that two hearings of the same words have in common
_SQUEEZED = 0.7  # of their true length: words that were timed beside their speech


def short_replies(turns: Sequence[Turn]) -> list[Span]:
    """The decoder tends to leave these out, and in an interview they are the answers."""
    return [
        (turn.start, turn.end)
        for before, turn in pairwise(turns)
        if turn.speaker != before.speaker and _REPLY[0] <= turn.end - turn.start <= _REPLY[1]
    ]


def replies_in(window: Window, replies: Sequence[Span]) -> list[Span]:
    """Those whose middle lies in the window, in its own seconds."""
    edges = window.offset, window.offset + window.duration
    first, stop = (bisect_left(replies, 2 * edge, key=sum) for edge in edges)
    return [(start - window.offset, end - window.offset) for start, end in replies[first:stop]]


def mend_jumps(words: Sequence[Word], window: Window, replies: Sequence[Span] = ()) -> None:
    """Corrects the times of a word after which the decoder jumped over speech.

    Such a word seems to last into that speech. If it opens a sentence, it belongs after it.
    """
    end = Word("", window.offset + window.duration, 0, 0)
    for before, word, after in zip([None, *words], words, [*words[1:], end], strict=False):
        if after.start - word.start < GAP_SPEECH and not replies:  # as with most words
            continue
        usual_end = min(word.end, word.start + _usual_length(word))
        between = slice(*(chunks(at - window.offset) for at in (usual_end, after.start)))
        has_jumped = seconds_of(window.speech[between] > SPEECH) >= GAP_SPEECH
        own, following = word.start - window.offset, after.start - window.offset
        is_on_reply = any(first - _EDGE < own < last < following - _EDGE for first, last in replies)
        opens = before is None or ends_sentence(before.word, word.word)
        if (has_jumped or is_on_reply) and opens and after is not end and word.word[-1].isalnum():
            word.start, word.end = after.start - _usual_length(word) / 2, after.start
        elif has_jumped:
            word.end = usual_end


def _usual_length(word: Word) -> float:
    """In seconds, at a slow pace. A digit or a Chinese character is a syllable or more."""
    letters = spelling(word.word)
    return 0.25 + sum(0.35 if c.isdigit() or is_unspaced(c) else 0.07 for c in letters)


def claimed_span(word: Word, window: Window) -> Span:
    """The seconds of the window that a word may take. A token of three digits is timed by one."""
    slack = _DIGIT * min(2, max(0, sum(map(str.isdigit, word.word)) - 1))
    return word.start - window.offset - slack, word.end - window.offset + slack


def join_parts(segments: Sequence[Segment], tokenizer: Tokenizer) -> list[Segment]:
    """The segments of a window and of its gaps, in order, and with no words heard twice."""
    joined: list[Segment] = []
    for later in sorted(segments, key=lambda segment: segment.start):
        if joined and joined[-1].seek > later.seek:
            count = _heard_twice(joined[-1].words[::-1], later.words, at_end=True)
            joined[-1:] = _only(joined[-1], 0, len(joined[-1].words) - count, tokenizer)
        if joined and joined[-1].seek < later.seek:
            count = _heard_twice(later.words, joined[-1].words[::-1], at_end=False)
            joined += _only(later, count, len(later.words), tokenizer)
        else:
            joined.append(later)
    for earlier, later in pairwise(joined):
        for each in (earlier, *earlier.words):
            each["start"], each["end"] = min(each.start, later.start), min(each.end, later.start)
    return joined


def _heard_twice(gap: Sequence[Word], neighbour: Sequence[Word], at_end: bool) -> int:
    """How many of a gap's words its neighbour has too. Both are given from where they meet.

    Words that were really said twice take about as long each time.
    """

    def growing(words: Sequence[Word], backwards: bool) -> list[tuple[str, float]]:
        letters = (spelling(word.word) for word in words)
        texts = accumulate(letters, lambda text, more: more + text if backwards else text + more)
        return list(zip(texts, accumulate(word.end - word.start for word in words), strict=True))

    matches = (
        (Indel.normalized_similarity(text, other), count, other_seconds < _SQUEEZED * seconds)
        for count, (text, seconds) in enumerate(growing(gap, at_end), 1)
        for other, other_seconds in growing(neighbour, not at_end)
    )
    similarity, count, is_squeezed = max(matches)
    return count if similarity >= _ALIKE and is_squeezed else 0


def _only(segment: Segment, first: int, stop: int, tokenizer: Tokenizer) -> list[Segment]:
    words = segment.words
    if stop - first == len(words):
        return [segment]
    if first == stop:
        return []
    return [
        cut_segment(segment, [words[: first or stop], words[first or stop :]], tokenizer)[first > 0]
    ]
