"""A window's tokens as timed segments."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

from whisper_ane.audio.mel import HOP
from whisper_ane.common.control import Control
from whisper_ane.decoder.decoding import Request
from whisper_ane.decoder.loops import loop_length
from whisper_ane.decoder.options import DecodingResult
from whisper_ane.decoder.tokenizer import Tokenizer
from whisper_ane.text.words import ends_sentence, is_abbreviation, is_unspaced, spelling
from whisper_ane.transcribe.engine import Pipeline
from whisper_ane.transcribe.results import Segment, Word
from whisper_ane.transcribe.verdicts import Coverage
from whisper_ane.transcribe.window import Window
from whisper_ane.transcribe.words import drop_last_word, time_words

_LONG_PAUSE = 1.0  # seconds
_MOST_SECONDS, _MOST_LETTERS = 8.0, 100  # about what Whisper's own timestamps enclose


class Reading(NamedTuple):
    segments: list[Segment]
    covered: float | None  # seconds of the window that they cover; None if all, or unknown


def read_attempt(
    result: DecodingResult, request: Request, window: Window, pipeline: Pipeline, control: Control
) -> tuple[list[Segment], Coverage]:
    """An accepted attempt's segments, and where in the window they lie."""
    tokenizer, wants_words = pipeline.tokenizer, pipeline.options["word_timestamps"]
    if result.ending == "loop":
        result = without_loop(result, tokenizer)
    segments, covered = read_segments(result, window, tokenizer)
    if pipeline.cuts_by_words and segments:
        (whole,) = segments
        with control.timings.measure("words"):
            (whole["words"],) = time_words(
                segments, pipeline, request, window, control, result.trace
            )
        if result.ending != "end" and len(whole.words) > 1:
            drop_last_word(whole, whole.words, tokenizer)
        spans = [(w.start - window.offset, w.end - window.offset, 1) for w in whole.words]
        return segments, Coverage(spans, None, result.avg_logprob, bool(request.prefix), True)
    offset = window.offset
    spans = [
        (s.start - offset, s.end - offset, len(tokenizer.text_tokens(s.tokens))) for s in segments
    ]
    # Without a timestamp, only the words can tell how far a decoder that was cut short got.
    is_lost = covered is None and result.ending != "end" and window.is_final
    if segments and (wants_words or is_lost):
        with control.timings.measure("words"):
            words = time_words(segments, pipeline, request, window, control, result.trace)
        if is_lost and len(words[-1]) > 1:
            # The last word may be cut off, so the next window hears it again.
            drop_last_word(segments[-1], words[-1], tokenizer)
        if is_lost or (covered is not None and not window.ends_in_pause):
            covered = words[-1][-1].end - offset
        if wants_words:
            for segment, its_words in zip(segments, words, strict=True):
                segment["words"] = its_words
    return segments, Coverage(spans, covered, result.avg_logprob, bool(request.prefix))


def cut_by_words(whole: Segment, gaps: Sequence[float], pipeline: Pipeline) -> list[Segment]:
    """A segment for each sentence. None reaches over a long pause, or over one of those seconds."""
    words = whole.words
    cuts = [
        index
        for index, (before, after) in enumerate(pairwise(words), 1)
        if _may_cut(before, after)
        and (
            ends_sentence(before.word, after.word)
            or after.start - before.end >= _LONG_PAUSE
            or any(before.start < gap < after.start for gap in gaps)
        )
    ]
    runs = (words[first:stop] for first, stop in pairwise([0, *cuts, len(words)]))
    parts = [part for run in runs for part in _short_parts(run)]
    segments = cut_segment(whole, parts, pipeline.tokenizer)
    if not pipeline.options["word_timestamps"]:
        for segment in segments:
            del segment["words"]
    return segments


def _may_cut(before: Word, after: Word) -> bool:
    """Not inside "well-known", nor before a mark."""
    is_new_word = after.word.startswith(" ") or is_unspaced(before.word + after.word)
    return is_new_word and bool(spelling(after.word))


def _short_parts(words: Sequence[Word]) -> list[Sequence[Word]]:
    lengths = list(accumulate(len(word.word) for word in words))
    cuts = [index for index, pair in enumerate(pairwise(words), 1) if _may_cut(*pair)]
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


def read_segments(result: DecodingResult, window: Window, tokenizer: Tokenizer) -> Reading:
    tokens, is_timestamp = result.tokens, tokenizer.is_timestamp
    # Two timestamps in a row close one segment and open the next.
    openings = [i for i in range(1, len(tokens)) if all(map(is_timestamp, tokens[i - 1 : i + 1]))]
    pieces = [slice(*edges) for edges in pairwise([0, *openings, len(tokens)])]
    last = tokens[pieces[-1]]
    ends_in_pause, was_cut_short = window.ends_in_pause, result.ending != "end"

    covered = None
    if len(last) > 1 and is_timestamp(last[-1]):
        # The model says that no speech follows. Speech detection lets the policy check that.
        if ends_in_pause or was_cut_short:
            covered = tokenizer.seconds(last[-1])
    elif len(pieces) > 1:
        is_whole = ends_in_pause and not was_cut_short and len(last) > 1
        if not is_whole:  # the next window hears all of that segment
            pieces.pop()
            covered = tokenizer.seconds(tokens[pieces[-1]][-1])

    segments = [_segment(result, piece, window, tokenizer) for piece in pieces if tokens[piece]]
    return Reading([segment for segment in segments if segment.text.strip()], covered)


def _segment(result: DecodingResult, piece: slice, window: Window, tokenizer: Tokenizer) -> Segment:
    tokens = result.tokens[piece]
    start = tokenizer.seconds(tokens[0]) if tokenizer.is_timestamp(tokens[0]) else 0.0
    end = tokenizer.seconds(tokens[-1]) if tokenizer.is_timestamp(tokens[-1]) else window.duration
    segment = Segment(
        id=0,
        seek=window.start // HOP,
        start=window.offset + start,
        end=window.offset + end,
        text=tokenizer.decode(tokens),
        tokens=tokens,
        temperature=result.temperature,
        avg_logprob=result.avg_logprob,
        compression_ratio=result.compression_ratio,
        no_speech_prob=result.no_speech_prob,
    )
    vars(segment)["token_logprobs"] = result.token_logprobs[piece]  # not a key, so not in JSON
    return segment


def without_loop(result: DecodingResult, tokenizer: Tokenizer) -> DecodingResult:
    """Keeps a looping text's phrase once. The audio after it then gets a window of its own."""
    tokens = result.tokens
    indices = [index for index, token in enumerate(tokens) if not tokenizer.is_timestamp(token)]
    repeated = loop_length([tokens[index] for index in indices])
    kept = tokens[: indices[-repeated]] if repeated else tokens
    text, logprobs = tokenizer.decode(kept).strip(), result.token_logprobs[: len(kept)]
    return replace(result, tokens=kept, text=text, token_logprobs=logprobs)


def put_in_order(segments: list[Segment], earliest: float, latest: float) -> None:
    """Makes every time follow the one before it, within the audio."""
    latest = math.floor(latest * 100 + 1e-6) / 100
    now = min(earliest, latest)

    def advance(time: float) -> float:
        nonlocal now
        now = round(min(max(time, now), latest), 2)
        return now

    for segment in segments:
        first = segment.words[0].start if segment.words else segment.start
        segment.start = advance(min(segment.start, first))
        for word in segment.words:
            word.start, word.end = advance(word.start), advance(word.end)
        segment.end = advance(segment.end)
