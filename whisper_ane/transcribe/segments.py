"""A window's tokens as timed segments."""

from typing import NamedTuple

from whisper_ane.audio.mel import HOP
from whisper_ane.decoder.options import DecodingResult
from whisper_ane.decoder.tokenizer import Tokenizer
from whisper_ane.transcribe.planners import Window
from whisper_ane.transcribe.results import Segment


class Reading(NamedTuple):
    segments: list[Segment]
    heard: float | None  # seconds of the window that they cover; None if all, or unknown


def read_segments(result: DecodingResult, window: Window, tokenizer: Tokenizer) -> Reading:
    pieces: list[list[int]] = [[]]
    for token in result.tokens:
        if tokenizer.is_timestamp(token) and pieces[-1] and tokenizer.is_timestamp(pieces[-1][-1]):
            pieces.append([])
        pieces[-1].append(token)
    last = pieces[-1]
    is_closed = len(last) > 1 and tokenizer.is_timestamp(last[-1])
    ends_in_pause = window.speech is not None

    heard = None
    if is_closed:
        # The model says that no speech follows. That is checked, where it can be.
        if ends_in_pause or result.ending != "end":
            heard = tokenizer.seconds(last[-1])
    elif len(pieces) > 1 and not (ends_in_pause and result.ending == "end" and len(last) > 1):
        pieces.pop()  # unfinished: the next window hears it whole
        heard = tokenizer.seconds(pieces[-1][-1])

    segments = []
    for tokens in filter(None, pieces):
        opened, closed = tokenizer.is_timestamp(tokens[0]), tokenizer.is_timestamp(tokens[-1])
        start = tokenizer.seconds(tokens[0]) if opened else 0.0
        end = tokenizer.seconds(tokens[-1]) if closed else window.duration
        if (text := tokenizer.decode(tokens)).strip():
            segments.append(
                Segment(
                    id=0,
                    seek=window.start // HOP,
                    start=window.offset + start,
                    end=window.offset + end,
                    text=text,
                    tokens=tokens,
                    temperature=result.temperature,
                    avg_logprob=result.avg_logprob,
                    compression_ratio=result.compression_ratio,
                    no_speech_prob=result.no_speech_prob,
                )
            )
    return Reading(segments, heard)


def put_in_order(segments: list[Segment], earliest: float, latest: float) -> None:
    """Makes every time follow the one before it, within the audio."""
    latest = int(latest * 100 + 1e-6) / 100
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
