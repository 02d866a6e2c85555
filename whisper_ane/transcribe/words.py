"""Word times, from the decoder's attention and the pauses in the audio."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, islice, pairwise
from statistics import fmean

import numpy as np

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.conditioning import mean_squares
from whisper_ane.bundle.languages import WITHOUT_SPACES
from whisper_ane.common.control import Control
from whisper_ane.decoder.alignment import token_attention, token_onsets
from whisper_ane.decoder.cache import EncodedWindow, Trace
from whisper_ane.decoder.decoding import Request
from whisper_ane.decoder.tokenizer import SECONDS_PER_TIMESTAMP, Tokenizer
from whisper_ane.kernels.operands import Floats
from whisper_ane.transcribe.engine import Engine, Pipeline
from whisper_ane.transcribe.options import TranscribeOptions
from whisper_ane.transcribe.results import Segment, Word
from whisper_ane.transcribe.window import Window

_FRAME_SAMPLES = round(SECONDS_PER_TIMESTAMP * SAMPLE_RATE)
_PAUSE_FRAMES = 10  # 0.2 s, which is longer than the closure of a consonant
_PAUSE_POWER = 10 ** (-25 / 10)  # of the word's own peak
_JUMP = 3.0  # seconds from one token of a word to the next that no speaker takes
_LONGEST_TOKEN = 1.5  # seconds; it ends a word where noise or music hides the pause


def time_words(
    segments: Sequence[Segment],
    pipeline: Pipeline,
    request: Request,
    window: Window,
    control: Control,
    trace: Trace | None = None,
) -> list[list[Word]]:
    """Each segment's words. Moves the segments' own times to agree with them."""
    tokenizer, task = pipeline.tokenizer, pipeline.decoder.task
    spaced = request.language not in WITHOUT_SPACES or task == "translate"
    groups = [tokenizer.split_words(tokenizer.text_tokens(s.tokens), spaced) for s in segments]
    prefix = tokenizer.text_tokens(request.prefix)  # spoken, but not part of the answer
    start_tokens = tokenizer.start_tokens(request.language, task)
    _, *spans = word_spans(
        pipeline.engine,
        window,
        request.window,
        start_tokens,
        [prefix, *chain(*groups)],
        control,
        trace,
    )

    timed = []
    remaining = iter(spans)
    for segment, group in zip(segments, groups, strict=True):
        probabilities = text_probabilities(segment, tokenizer)
        words = [
            Word(tokenizer.decode(word), *next(remaining), fmean(islice(probabilities, len(word))))
            for word in group
        ]
        timed.append(attach_punctuation(words, pipeline.options))
        segment.start, segment.end = timed[-1][0].start, timed[-1][-1].end
    return timed


def text_probabilities(segment: Segment, tokenizer: Tokenizer) -> Iterator[float]:
    for token, logprob in zip(segment.tokens, segment.token_logprobs, strict=True):
        if tokenizer.piece(token):
            yield math.exp(logprob)


def word_spans(
    engine: Engine,
    window: Window,
    encoded: EncodedWindow,
    start_tokens: Sequence[int],
    words: Sequence[Sequence[int]],
    control: Control,
    trace: Trace | None = None,
) -> list[tuple[float, float]]:
    """The start and end of each group of tokens, in seconds of the recording."""
    decoder, heads = engine.decoder, engine.alignment_heads(control)
    attention = token_attention(decoder, encoded, heads, start_tokens, [*chain(*words)], trace)
    onsets = token_onsets(attention, decoder.network.kernels)
    power = frame_power(window.samples)
    spans = []
    for first, stop in pairwise(accumulate(map(len, words), initial=0)):
        last = max(first, stop - 1)
        end = end_of_token(power, onsets[last], onsets[stop])
        # The decoder may begin a word at one sentence, and then jump to a later one.
        jumps = (at for at in range(last, first, -1) if onsets[at] - onsets[at - 1] > _JUMP)
        spans.append((window.offset + onsets[next(jumps, first)], window.offset + end))
    return spans


def frame_power(samples: Floats) -> Floats:
    frames = len(samples) // _FRAME_SAMPLES
    rows = samples[: frames * _FRAME_SAMPLES].reshape(frames, _FRAME_SAMPLES)
    return mean_squares(rows - np.einsum("rs->r", rows)[:, None] / _FRAME_SAMPLES)


def end_of_token(power: Floats, onset: float, next_onset: float) -> float:
    """Attention says only where tokens begin. One lasts until the next, or until a pause."""
    end = min(next_onset, onset + _LONGEST_TOKEN)
    first = int(onset / SECONDS_PER_TIMESTAMP)
    own = power[first : int(end / SECONDS_PER_TIMESTAMP)]
    if len(own) <= _PAUSE_FRAMES:
        return end
    peak = int(own[: 2 * _PAUSE_FRAMES].argmax())
    is_quiet = own[peak:] < own[peak] * _PAUSE_POWER
    pauses = np.flatnonzero(np.convolve(is_quiet, np.ones(_PAUSE_FRAMES)) == _PAUSE_FRAMES)
    if not len(pauses):
        return end
    pause_start = first + peak + int(pauses[0]) + 1 - _PAUSE_FRAMES
    return (pause_start + 1) * SECONDS_PER_TIMESTAMP  # a frame more, for the word to fade


def attach_punctuation(words: Sequence[Word], options: TranscribeOptions) -> list[Word]:
    """Marks join their word's text, but not its time."""
    joined: list[Word] = []
    opening = ""
    for word in words:
        mark = word.word.strip()
        is_opener = word.word.startswith(" ") and mark in options["prepend_punctuations"]
        if is_opener and word is not words[-1]:
            opening += word.word
        elif joined and not opening and word.word in options["append_punctuations"]:
            joined[-1].word += word.word
        elif joined and not opening and _goes_on_number(joined[-1].word, word.word):
            joined[-1].word += word.word
            joined[-1].end = word.end
        else:
            word.word, opening = opening + word.word, ""
            joined.append(word)
    return joined


def _goes_on_number(word: str, following: str) -> bool:
    """As in 9.30, 1,000 or 3:45."""
    return bool(re.search(r"\d[.,:]?$", word) and re.match(r"[.,:]?\d", following))


def drop_last_word(segment: Segment, words: list[Word], tokenizer: Tokenizer) -> None:
    segment.text = segment.text.removesuffix(words.pop().word)
    segment.end = words[-1].end
    while len(tokenizer.decode(segment.tokens)) > len(segment.text):
        del segment.tokens[-1], segment.token_logprobs[-1]


def _looks_hallucinated(segment: Segment) -> bool:
    """openai-whisper's rule: its first words are improbable, or too short or long to be speech."""
    words = segment.words[:8]
    anomaly = 0.0
    for word in words:
        duration = word.end - word.start
        anomaly += word.probability < 0.15
        anomaly += 15 * max(0.0, 0.133 - duration) + max(0.0, duration - 2)
    return anomaly >= min(3, len(words) - 0.01)


def drop_hallucinations(
    segments: list[Segment], silence: float, last_speech: float, window_end: float
) -> list[Segment]:
    """Drops runs of implausible segments that have `silence` seconds, or an edge, on both sides."""
    plausible = [segment for segment in segments if not _looks_hallucinated(segment)]

    def is_isolated(segment: Segment) -> bool:
        earlier_ends = [other.end for other in plausible if other.end <= segment.start]
        later_starts = [other.start for other in plausible if other.start >= segment.end]
        speech_before = max([last_speech, *earlier_ends])
        is_quiet_before = not speech_before or segment.start - speech_before > silence
        is_quiet_after = min([window_end + silence, *later_starts]) - segment.end >= silence
        return is_quiet_before and is_quiet_after

    return [segment for segment in segments if segment in plausible or not is_isolated(segment)]
