"""Giving words and segments their speakers."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby, pairwise, starmap

from whisper_ane.audio.source import Source
from whisper_ane.common.control import Control
from whisper_ane.decoder.tokenizer import Tokenizer
from whisper_ane.speakers.diarizer import Diarizer
from whisper_ane.text.words import ends_sentence
from whisper_ane.transcribe.journal import Journal
from whisper_ane.transcribe.options import TranscribeOptions
from whisper_ane.transcribe.results import Segment, Turn, Word

_SHORTEST_WORD = 0.02  # seconds; a word without length still lies inside some turn
# The cost of a change of speaker, in seconds of overlap between words and turns. A turn's edge is
# often a word or two off, and people seldom take over in the middle of a phrase.
_AFTER_SENTENCE, _AFTER_CLAUSE, _INSIDE_PHRASE = 0.01, 0.3, 0.8
_PAUSE = 0.3  # seconds between two words, which count as the end of a clause


def with_speakers(
    segments: Iterable[Segment],
    source: Source,
    diarizer: Diarizer,
    tokenizer: Tokenizer,
    options: TranscribeOptions,
    journal: Journal | None,
    control: Control,
) -> tuple[Iterator[Segment], list[Turn]]:
    """The whole recording is diarized first, so a label never changes once it is shown."""
    with control.timings.measure("speakers"):
        found = diarizer.diarize(
            source.blocks(),
            control,
            duration=source.duration,
            min_speakers=options["min_speakers"],
            max_speakers=options["max_speakers"],
            saved=journal.checkpoints if journal else (),
            save=journal.append_checkpoint if journal else None,
        )
    turns = [Turn(*turn) for turn in found]
    timeline = SpeakerTimeline(turns)
    return (part for each in segments for part in assign_speakers(each, timeline, tokenizer)), turns


class SpeakerTimeline:
    """A recording's turns, searchable by time."""

    def __init__(self, turns: Iterable[Turn]) -> None:
        self._turns = sorted(turns, key=lambda turn: turn.start)
        self._starts = [turn.start for turn in self._turns]
        self._latest_ends = list(accumulate((turn.end for turn in self._turns), max))

    def speakers_during(self, start: float, end: float) -> dict[str, float]:
        """How long each speaks in that time. In a pause, who speaks nearest gets a moment."""
        if not self._turns:
            return {}
        end = max(end, start + _SHORTEST_WORD)
        first, stop = bisect_right(self._latest_ends, start), bisect_left(self._starts, end)
        seconds: dict[str, float] = defaultdict(float)
        for turn in self._turns[first:stop]:
            if turn.end > start:
                seconds[turn.speaker] += min(end, turn.end) - max(start, turn.start)
        return seconds or {self._nearest(start, end, stop).speaker: _SHORTEST_WORD}

    def _nearest(self, start: float, end: float, next_turn: int) -> Turn:
        candidates = self._turns[next_turn : next_turn + 1]
        if next_turn:
            last_to_end = bisect_left(self._latest_ends, self._latest_ends[next_turn - 1])
            candidates.append(self._turns[last_to_end])
        return min(candidates, key=lambda turn: max(turn.start - end, start - turn.end))


def assign_speakers(
    segment: Segment, timeline: SpeakerTimeline, tokenizer: Tokenizer
) -> list[Segment]:
    """Copies of the segment with `speaker` set, one for each run of one speaker's words.

    The caller numbers the segments again.
    """
    during_segment = timeline.speakers_during(segment.start, segment.end)
    if not during_segment:
        return [segment]
    if not segment.words:
        return [
            _part(segment, slice(None), speaker=max(during_segment, key=during_segment.__getitem__))
        ]
    speakers = _speakers_of_words(segment.words, timeline)
    words = [{**word, "speaker": who} for word, who in zip(segment.words, speakers, strict=True)]
    runs = [list(run) for _, run in groupby(words, key=lambda word: word["speaker"])]
    texts = ["".join(word["word"] for word in run) for run in runs]

    token_ends = list(accumulate(len(tokenizer.piece(token)) for token in segment.tokens))
    cuts = [
        bisect_right(token_ends, end) for end in accumulate(len(t.encode()) for t in texts[:-1])
    ]
    parts = []
    for run, text, edges in zip(runs, texts, pairwise([0, *cuts, None]), strict=True):
        times = {"start": run[0]["start"], "end": run[-1]["end"]}
        speaker = run[0]["speaker"]
        parts.append(_part(segment, slice(*edges), text=text, words=run, speaker=speaker, **times))
    parts[0].start, parts[-1].end = segment.start, segment.end
    return parts


def _part(segment: Segment, tokens: slice, **changes: object) -> Segment:
    part = Segment.from_dict({**segment, "tokens": segment.tokens[tokens], **changes})
    vars(part)["token_logprobs"] = segment.token_logprobs[tokens]
    return part


def _speakers_of_words(words: Sequence[Word], timeline: SpeakerTimeline) -> list[str]:
    """The Viterbi path: the most time with the right turns, less the cost of each change."""
    overlaps = [timeline.speakers_during(word.start, word.end) for word in words]
    scores = {speaker: 0.0 for seconds in overlaps for speaker in seconds}
    paths: dict[str, list[str]] = {speaker: [] for speaker in scores}
    for cost, seconds in zip([0.0, *starmap(_change_cost, pairwise(words))], overlaps, strict=True):
        leader = max(scores, key=scores.__getitem__)
        after_change, leading_path = scores[leader] - cost, paths[leader]
        for speaker in scores:
            if after_change > scores[speaker]:
                scores[speaker], paths[speaker] = after_change, leading_path
            scores[speaker] += seconds.get(speaker, 0.0)
            paths[speaker] = [*paths[speaker], speaker]
    return paths[max(scores, key=scores.__getitem__)]


def _change_cost(before: Word, after: Word) -> float:
    if ends_sentence(before.word, after.word):
        return _AFTER_SENTENCE
    if not before.word[-1:].isalnum() or after.start - before.end >= _PAUSE:
        return _AFTER_CLAUSE
    return _INSIDE_PHRASE
