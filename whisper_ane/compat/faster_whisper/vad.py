"""`faster_whisper.vad`, on whisper-ane's Silero. Times are in samples unless they say otherwise."""

import functools
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.convert import NOTHING
from whisper_ane.audio.silero import CHUNK, CONTEXT, HIDDEN, Silero
from whisper_ane.audio.vad import runs
from whisper_ane.kernels import load_kernels
from whisper_ane.kernels.operands import Floats

Chunk = dict[str, int]

_BATCH = 512  # chunks
_PAUSE_TO_CUT_IN = 0.098  # seconds, for speech that is too long


@dataclass
class VadOptions:
    """For `get_speech_timestamps`. `transcribe` has its own settings, and ignores these."""

    threshold: float = 0.5
    neg_threshold: float | None = None
    min_speech_duration_ms: int = 0
    max_speech_duration_s: float = math.inf
    min_silence_duration_ms: int = 2000
    speech_pad_ms: int = 400


def get_speech_timestamps(
    audio: ArrayLike,
    vad_options: VadOptions | None = None,
    sampling_rate: int = SAMPLE_RATE,
    **kwargs: Any,
) -> list[Chunk]:
    """The start and end of each stretch of speech."""
    options, samples = vad_options or VadOptions(**kwargs), np.asarray(audio, np.float32)
    per_ms = sampling_rate / 1000
    padding = options.speech_pad_ms * per_ms
    longest = options.max_speech_duration_s * sampling_rate - CHUNK - 2 * padding
    stretches, pauses = _stretches(_probabilities(samples), options, sampling_rate)
    spans = [
        (start, min(end, len(samples)))
        for stretch in stretches
        for start, end in _cut(stretch, pauses, longest)
        if min(end, len(samples)) - start > options.min_speech_duration_ms * per_ms
    ]
    # Neighbours share the pause between them.
    gaps = [min(padding, (start - end) // 2) for (_, end), (start, _) in pairwise(spans)]
    return [
        {"start": int(max(0, start - before)), "end": int(min(len(samples), end + after))}
        for (start, end), before, after in zip(
            spans, [padding, *gaps], [*gaps, padding], strict=False
        )
    ]


@functools.cache
def _network() -> Silero:
    return Silero(load_kernels())


def _probabilities(samples: Floats) -> Floats:
    padded = np.pad(samples, (CONTEXT, CHUNK - len(samples) % CHUNK))
    rows = sliding_window_view(padded, CONTEXT + CHUNK)[::CHUNK]
    state = np.zeros((2, HIDDEN), np.float32)
    batches = (np.array(rows[at : at + _BATCH]) for at in range(0, len(rows), _BATCH))
    return np.concatenate([_network()(batch, state) for batch in batches])


def _stretches(
    probabilities: Floats, options: VadOptions, rate: int
) -> tuple[list[tuple[int, int]], list[tuple[int, int]]]:
    """The stretches of speech, and the pauses inside them that are long enough to cut in."""
    low = options.neg_threshold
    is_quiet = probabilities < (max(options.threshold - 0.15, 0.01) if low is None else low)
    is_loud = probabilities >= options.threshold
    stretches, pauses = [], []
    start = int(is_loud.argmax()) if is_loud.any() else None
    for begin, resume in runs(~is_loud):
        quiet = begin + np.flatnonzero(is_quiet[begin:resume])
        if start is None or begin < start or not len(quiet):
            continue
        end, silence = int(quiet[0]), (quiet[-1] - quiet[0]) * CHUNK / rate
        if silence * 1000 >= options.min_silence_duration_ms:
            stretches.append((start * CHUNK, end * CHUNK))
            start = resume if resume < len(probabilities) else None
        elif silence > _PAUSE_TO_CUT_IN:
            pauses.append((end * CHUNK, resume * CHUNK))
    if start is not None:
        stretches.append((start * CHUNK, len(probabilities) * CHUNK))
    return stretches, pauses


def _cut(
    stretch: tuple[int, int], pauses: Sequence[tuple[int, int]], longest: float
) -> Iterator[tuple[int, int]]:
    """Parts of at most `longest`, each ended in its last pause if it has one."""
    start, end = stretch
    while end - start > max(longest, CHUNK):
        limit = start + max(int(longest), CHUNK)
        last = bisect_left(pauses, (limit, 0)) - 1
        cut, resume = pauses[last] if last >= 0 and pauses[last][0] > start else (limit, limit)
        yield start, cut
        start = resume
    yield start, end


def collect_chunks(
    audio: Floats,
    chunks: Sequence[Chunk],
    sampling_rate: int = SAMPLE_RATE,
    max_duration: float = math.inf,
) -> tuple[list[Floats], list[dict[str, Any]]]:
    """The chunks' audio, joined into pieces of up to `max_duration` seconds, and their places."""
    groups: list[list[Chunk]] = [[]]
    length = 0
    for chunk in chunks:
        size = chunk["end"] - chunk["start"]
        if length and length + size > max_duration * sampling_rate:
            groups.append([])
            length = 0
        groups[-1].append(chunk)
        length += size
    pieces = [
        np.concatenate([NOTHING, *(audio[chunk["start"] : chunk["end"]] for chunk in group)])
        for group in groups
    ]
    offsets = accumulate(map(len, pieces), initial=0)
    return pieces, [
        {"offset": at / sampling_rate, "duration": len(piece) / sampling_rate, "segments": group}
        for at, piece, group in zip(offsets, pieces, groups, strict=False)
    ]


class SpeechTimestampsMap:
    """From seconds in the joined chunks to seconds in the recording."""

    def __init__(
        self, chunks: Sequence[Chunk], sampling_rate: int, time_precision: int = 2
    ) -> None:
        self.sampling_rate, self.time_precision = sampling_rate, time_precision
        self.chunk_end_sample = list(accumulate(chunk["end"] - chunk["start"] for chunk in chunks))
        self.total_silence_before = [
            (chunk["end"] - joined_end) / sampling_rate
            for chunk, joined_end in zip(chunks, self.chunk_end_sample, strict=True)
        ]

    def get_original_time(
        self, time: float, chunk_index: int | None = None, is_end: bool = False
    ) -> float:
        index = self.get_chunk_index(time, is_end) if chunk_index is None else chunk_index
        return round(time + self.total_silence_before[index], self.time_precision)

    def get_chunk_index(self, time: float, is_end: bool = False) -> int:
        search = bisect_left if is_end else bisect_right
        index = search(self.chunk_end_sample, int(time * self.sampling_rate))
        return min(index, len(self.chunk_end_sample) - 1)
