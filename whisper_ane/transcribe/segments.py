"""A window's tokens as timed segments."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from whisper_ane.audio.mel import HOP
from whisper_ane.common.control import Control
from whisper_ane.decoder.decoding import Request
from whisper_ane.decoder.loops import loop_length
from whisper_ane.decoder.options import DecodingResult
from whisper_ane.decoder.tokenizer import Tokenizer
from whisper_ane.transcribe.engine import Pipeline
from whisper_ane.transcribe.gaps import claimed_span, mend_jumps
from whisper_ane.transcribe.results import Segment
from whisper_ane.transcribe.sentences import cut_by_words
from whisper_ane.transcribe.verdicts import Coverage, Evidence, Skip, Split
from whisper_ane.transcribe.window import Window
from whisper_ane.transcribe.words import drop_last_word, time_words


class Reading(NamedTuple):
    segments: list[Segment]
    covered: float | None  # seconds of the window that they cover; None if all, or unknown


def read_attempt(
    result: DecodingResult,
    request: Request,
    window: Window,
    evidence: Evidence,
    pipeline: Pipeline,
    control: Control,
) -> tuple[list[Segment], Split | Skip | None]:
    """An accepted attempt's segments, and the verdict on what they leave of the window."""
    tokenizer, policy, offset = pipeline.tokenizer, pipeline.policy, window.offset
    wants_words = pipeline.options["word_timestamps"]
    if result.ending == "loop":
        result = without_loop(result, tokenizer)
    segments, covered = read_segments(result, window, tokenizer)
    spans = [
        (s.start - offset, s.end - offset, len(tokenizer.text_tokens(s.tokens))) for s in segments
    ]
    # Without a timestamp, only the words can tell how far a decoder that was cut short got.
    is_lost = covered is None and result.ending != "end" and window.is_final
    if segments and (wants_words or is_lost or pipeline.cuts_by_words):
        with control.timings.measure("words"):
            words = time_words(segments, pipeline, request, window, control, result.trace)
        if is_lost and len(words[-1]) > 1:
            # The last word may be cut off, so the next window hears it again.
            drop_last_word(segments[-1], words[-1], tokenizer)
        if is_lost or (covered is not None and not window.ends_in_pause):
            covered = words[-1][-1].end - offset
        if wants_words or pipeline.cuts_by_words:
            for segment, its_words in zip(segments, words, strict=True):
                segment["words"] = its_words

    rest: Split | Skip | None
    if pipeline.constraint:
        rest = None  # a fitted text stands for its whole window
    elif pipeline.cuts_by_words and segments:
        (whole,) = segments
        mend_jumps(whole.words, window, evidence.replies)
        spoken = [claimed_span(word, window) for word in whole.words]
        if request.prefix:  # its words were spoken too, but are no part of the text
            spoken.insert(0, (0.0, spoken[0][0]))
        rest = policy.find_gaps(evidence, spoken)
        gaps = [offset + (start + end) / 2 for start, end in rest.parts] if rest else []
        segments = cut_by_words(whole, gaps, tokenizer)
    else:
        coverage = Coverage(spans, covered, result.avg_logprob, bool(request.prefix))
        rest = policy.judge_coverage(evidence, coverage)
        if isinstance(rest, Split) and rest.parts[0][0] != covered:
            segments = segments[: sum(end <= rest.parts[0][0] for _, end, _ in spans)]
    return segments, rest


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
