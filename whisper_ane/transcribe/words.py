"""Word times. The corrections to the raw alignment give the times that openai-whisper gives."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, median

from whisper_ane.bundle.languages import WITHOUT_SPACES
from whisper_ane.decoder.alignment import align
from whisper_ane.decoder.decoding import Decoding, Request
from whisper_ane.transcribe.options import TranscribeOptions
from whisper_ane.transcribe.results import Segment, Word

_SENTENCE_ENDS = frozenset(".。!！?？")


def time_words(
    segments: Sequence[Segment],
    decoding: Decoding,
    request: Request,
    options: TranscribeOptions,
    offset: float,
    last_speech: float,
) -> list[list[Word]]:
    """Each segment's words. Moves the segments' own times to agree with them."""
    tokenizer = decoding.tokenizer
    spaced = request.language not in WITHOUT_SPACES or decoding.task == "translate"
    groups = [tokenizer.split_words(tokenizer.text_tokens(s.tokens), spaced) for s in segments]
    prefix = tokenizer.text_tokens(request.prefix)  # spoken, but not part of the answer
    text = prefix + [token for words in groups for word in words for token in word]
    start_tokens = tokenizer.start_tokens(request.language, decoding.task)
    edges, probabilities = align(decoding.decoder, request.window, start_tokens, text)

    timed: list[list[Word]] = []
    at = len(prefix)
    for words in groups:
        timed.append([])
        for tokens in words:
            first, at = at, at + len(tokens)
            start, end = offset + edges[first], offset + edges[at]
            timed[-1].append(
                Word(tokenizer.decode(tokens), start, end, fmean(probabilities[first:at]))
            )

    flat = [word for words in timed for word in words]
    typical = min(0.7, median([w.end - w.start for w in flat if w.end > w.start] or [0.0]))
    _shorten_at_sentence_ends(flat, 2 * typical)
    timed = [_attach_punctuation(words, options) for words in timed]
    for segment, words_of_segment in zip(segments, timed, strict=True):
        _reconcile(segment, words_of_segment, typical, last_speech)
        last_speech = segment.end
    return timed


def _shorten_at_sentence_ends(words: Sequence[Word], longest: float) -> None:
    """The alignment gives the pause between sentences to a neighbouring word."""
    for before, word in pairwise(words):
        if word.word in _SENTENCE_ENDS:
            word.end = min(word.end, word.start + longest)
        elif before.word in _SENTENCE_ENDS:
            word.start = max(word.start, word.end - longest)


def _attach_punctuation(words: Sequence[Word], options: TranscribeOptions) -> list[Word]:
    joined: list[Word] = []
    opening = ""
    for word in words:
        is_opener = (
            word.word.startswith(" ") and word.word.strip() in options["prepend_punctuations"]
        )
        if is_opener and word is not words[-1]:
            opening += word.word
        elif joined and not opening and word.word in options["append_punctuations"]:
            joined[-1].word += word.word
        else:
            word.word, opening = opening + word.word, ""
            joined.append(word)
    return joined


def _reconcile(segment: Segment, words: list[Word], typical: float, last_speech: float) -> None:
    """A segment's first and last words soak up silence; its timestamps then know better."""
    first, last, longest = words[0], words[-1], 2 * typical
    second = words[1] if len(words) > 1 else None
    drawn_out = first.end - first.start > longest or (
        second and second.end - first.start > 2 * longest
    )
    if drawn_out and first.end - last_speech > 2 * longest:
        if second and second.end - second.start > longest:
            first.end = second.start = max(second.end / 2, second.end - longest)
        first.start = max(0.0, first.end - longest)
    if first.start + 0.5 < segment.start < first.end:
        first.start = max(0.0, min(first.end - typical, segment.start))
    else:
        segment.start = first.start
    if last.start < segment.end < last.end - 0.5:
        last.end = max(last.start + typical, segment.end)
    else:
        segment.end = last.end


def _looks_invented(segment: Segment) -> bool:
    words = segment.words[:8]
    oddness = sum(
        (word.probability < 0.15)
        + 15 * max(0.0, 0.133 - (word.end - word.start))
        + max(0.0, word.end - word.start - 2)
        for word in words
    )
    return oddness >= min(3, len(words) - 0.01)


def drop_inventions(
    segments: list[Segment], silence: float, last_speech: float, window_end: float
) -> list[Segment]:
    """Drops runs of implausible segments that have `silence` seconds, or an edge, on both sides."""
    plausible = [segment for segment in segments if not _looks_invented(segment)]

    def is_isolated(segment: Segment) -> bool:
        before = max([last_speech, *(s.end for s in plausible if s.end <= segment.start)])
        after = min([window_end + silence, *(s.start for s in plausible if s.start >= segment.end)])
        return (not before or segment.start - before > silence) and after - segment.end >= silence

    return [segment for segment in segments if segment in plausible or not is_isolated(segment)]
