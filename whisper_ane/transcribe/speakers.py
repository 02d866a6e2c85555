"""Giving words and segments their speakers."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise, starmap
from typing import cast

import numpy as np

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.buffer import AudioBuffer
from whisper_ane.audio.source import Source
from whisper_ane.common.control import Control
from whisper_ane.decoder.tokenizer import Tokenizer
from whisper_ane.kernels.operands import Array
from whisper_ane.speakers.diarizer import Diarizer
from whisper_ane.speakers.embedding import FBANK_HOP, Embedder, filterbanks
from whisper_ane.speakers.turns import Diarization
from whisper_ane.speakers.voices import Voice
from whisper_ane.text.words import ends_sentence
from whisper_ane.transcribe.journal import Journal
from whisper_ane.transcribe.options import TranscribeOptions
from whisper_ane.transcribe.results import Segment, Turn, Word
from whisper_ane.transcribe.sentences import cut_segment, may_cut

# The cost of a change of speaker, in seconds of overlap between words and turns. A turn's edge is
# often a word or two off, and people seldom take over in the middle of a phrase.
_AFTER_SENTENCE, _AFTER_CLAUSE, _INSIDE_PHRASE = 0.01, 0.6, 1.5
_PAUSE = 0.3  # seconds between two words, which count as the end of a clause
# The segmentation often misses a short answer, so a short sentence gets an embedding of its own.
_SHORT_SENTENCE = 3.0  # seconds
_SIMILARITY_WEIGHT = 8  # against the overlap, for each second
_BEFORE_WORD, _AFTER_WORD = 0.05, 0.1  # seconds of it that its times may leave out
_SHORTEST_WORD = 0.02


def with_speakers(
    segments: Iterable[Segment],
    source: Source,
    diarizer: Diarizer,
    tokenizer: Tokenizer,
    options: TranscribeOptions,
    journal: Journal | None,
    control: Control,
) -> tuple[Iterator[Segment], list[Turn]]:
    """The whole recording is diarized first, so a label never changes once it is shown.

    The sentences correct the list of turns, once the segments end.
    """
    voices = cast(Mapping[str, Voice], options["voices"])  # the pipeline has learned them
    with control.timings.measure("speakers"):
        diarization = diarizer.diarize(
            source.blocks(),
            control,
            duration=source.duration,
            min_speakers=options["min_speakers"],
            max_speakers=options["max_speakers"],
            voiceprints={name: voice.embedding for name, voice in voices.items()},
            saved=journal.checkpoints if journal else (),
            save=journal.append_checkpoint if journal else None,
        )
    turns = list(starmap(Turn, diarization.turns()))
    labeller = SegmentLabeller(diarization, AudioBuffer(source.blocks(), control), diarizer.embed)

    def labelled() -> Iterator[Segment]:
        try:
            for group in _with_openings(segments):
                with control.timings.measure("speakers"):
                    parts = labeller.label(group, tokenizer)
                yield from parts
        finally:
            turns[:] = starmap(Turn, diarization.turns())

    return labelled() if diarization.speakers else iter(segments), turns


class SegmentLabeller:
    """Takes a recording's segments in order."""

    def __init__(self, diarization: Diarization, audio: AudioBuffer, embed: Embedder) -> None:
        self._diarization, self._audio, self._embed = diarization, audio, embed
        self._last: tuple[Word, int] | None = None  # with its speaker

    def label(self, segments: Sequence[Segment], tokenizer: Tokenizer) -> list[Segment]:
        """With `speaker` set, and cut where that changes. The caller numbers them again."""
        words = [word for segment in segments for word in segment.words]
        labels = iter(self._best_path(words) if words else ())
        return [part for segment in segments for part in self._parts(segment, labels, tokenizer)]

    def _parts(
        self, segment: Segment, labels: Iterator[int], tokenizer: Tokenizer
    ) -> list[Segment]:
        diarization, names = self._diarization, self._diarization.speakers
        if not segment.words:
            seconds = diarization.seconds_during(segment.start, segment.end)
            segment["speaker"] = names[seconds.argmax()]
            return [segment]
        runs = []
        for label, run in groupby(segment.words, lambda _: next(labels)):
            runs.append(list(map(copy.copy, run)))
            for word in runs[-1]:
                word["speaker"] = names[label]
            diarization.give(runs[-1][0].start, runs[-1][-1].end, label)
        parts = cut_segment(segment, runs, tokenizer)
        for part in parts:
            part["speaker"] = part.words[0].speaker
        parts[0].start, parts[-1].end = segment.start, segment.end
        return parts

    def _best_path(self, words: Sequence[Word]) -> list[int]:
        """By Viterbi: the most evidence for the words' speakers, less the cost of each change."""
        evidence = np.concatenate([self._evidence(sentence) for sentence in _sentences(words)])
        scores, speakers = evidence[0], np.arange(evidence.shape[1])
        if self._last:
            last_word, last_speaker = self._last
            scores[last_speaker] += min(_change_cost(last_word, words[0]), _INSIDE_PHRASE)
        origins = []
        for cost, own in zip(starmap(_change_cost, pairwise(words)), evidence[1:], strict=True):
            after_change = scores.max() - cost
            origins.append(np.where(scores < after_change, scores.argmax(), speakers))
            scores = np.maximum(scores, after_change) + own
        path = [int(scores.argmax())]
        self._last = words[-1], path[0]
        for origin in reversed(origins):
            path.append(int(origin[path[-1]]))
        return path[::-1]

    def _evidence(self, sentence: Sequence[Word]) -> Array:
        """As [word, speaker]."""
        diarization = self._diarization
        overlaps = np.array([diarization.seconds_during(word.start, word.end) for word in sentence])
        start, end = max(0.0, sentence[0].start - _BEFORE_WORD), sentence[-1].end + _AFTER_WORD
        if len(diarization.speakers) == 1 or end - start > _SHORT_SENTENCE:
            return overlaps
        self._audio.release(first := round(start * SAMPLE_RATE))
        features = filterbanks(self._audio.read(first, round(end * SAMPLE_RATE)))
        times = start + np.arange(len(features)) * FBANK_HOP / SAMPLE_RATE
        within = [
            (w.start - _BEFORE_WORD <= times) & (times < w.end + _AFTER_WORD) for w in sentence
        ]
        if not len(spoken := features[np.any(within, 0)]):
            return overlaps
        seconds = [max(word.end - word.start, _SHORTEST_WORD) for word in sentence]
        similarities = diarization.similarities(self._embed(spoken))
        return overlaps + _SIMILARITY_WEIGHT * np.outer(seconds, similarities)


def _with_openings(segments: Iterable[Segment]) -> Iterator[list[Segment]]:
    """Each alone, but a sentence's first word goes with the rest of it, if a pause parts them.

    Such a word is often timed on someone else's murmur.
    """
    held: list[Segment] = []
    for segment in segments:
        text = segment.text.strip()
        if held and text[:1].islower():
            yield [held.pop(), segment]
            continue
        if held:
            yield [held.pop()]
        if text.isalpha() and text.istitle():
            held.append(segment)
        else:
            yield [segment]
    if held:
        yield held


def _sentences(words: Sequence[Word]) -> Iterator[Sequence[Word]]:
    costs = enumerate(starmap(_change_cost, pairwise(words)), 1)
    ends = [index for index, cost in costs if cost == _AFTER_SENTENCE]
    return (words[first:stop] for first, stop in pairwise([0, *ends, len(words)]))


def _change_cost(before: Word, after: Word) -> float:
    if not may_cut(before, after):
        return np.inf
    has_pause = after.start - before.end >= _PAUSE
    # After a pause, a small letter is more often a reply than the rest of an abbreviation's phrase.
    if ends_sentence(before.word, "" if has_pause else after.word):
        return _AFTER_SENTENCE
    if not before.word[-1:].isalnum() or has_pause:
        return _AFTER_CLAUSE
    return _INSIDE_PHRASE
