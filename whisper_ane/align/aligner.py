"""Times a script's words, given a timed transcript of the same recording."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, islice

from whisper_ane.align.forcing import Forcer
from whisper_ane.align.matching import Pairing, gaps, match, similarity
from whisper_ane.text.words import spelling
from whisper_ane.transcribe.policy import NOT_IN_SCRIPT
from whisper_ane.transcribe.results import Result, Segment, Skipped, Word
from whisper_ane.transcribe.retiming import spread, whole_words
from whisper_ane.transcribe.segments import put_in_order

_CONTEXT_WORDS = 3  # on each side of a gap, which the decoder needs in order to find its place
_FEW_WORDS = 3  # so few, in the place of others, are taken for misheard or for a number
_SIMILAR = 0.5  # the share of letters that a badly heard passage has in common with its script
_LIKELY = 0.05  # most forced words are at least this likely, if they were really said
_FASTEST = 30  # letters per second
_PASSAGE_WORDS = 4  # this many heard words that the script lacks are reported


class Aligner:
    def __init__(self, lines: list[list[str]], transcript: Result, forcer: Forcer) -> None:
        self._lines, self._transcript, self._forcer = lines, transcript, forcer
        self._script = [word for line in lines for word in line]
        self._line_starts = set(accumulate(map(len, lines), initial=0))
        self._heard = [word for segment in transcript.segments for word in whole_words(segment)]
        self._written = [spelling(word) for word in self._script]
        self._said = [spelling(word.word) for word in self._heard]
        self._timed: dict[int, Word] = {}
        self._extra: list[Skipped] = []

    def align(self) -> Result:
        matches = match(self._written, self._said)
        for pairing in matches:
            self._copy_times(pairing)
        for gap in gaps(matches, len(self._script), len(self._heard)):
            for part in self._by_line(gap):
                self._fill(part)
        words = (self._timed[index] for index in range(len(self._script)))
        segments = [
            _segment(number, list(islice(words, len(line))))
            for number, line in enumerate(self._lines)
        ]
        put_in_order(segments, 0.0, self._transcript.duration)
        result = self._transcript.with_segments(segments)
        result.skipped = sorted([*result.skipped, *self._extra], key=lambda each: each.start)
        return result

    def _copy_times(self, pairing: Pairing) -> None:
        texts = [self._script[index] for index in pairing.script]
        heard = [self._heard[index] for index in pairing.heard]
        self._timed.update(zip(pairing.script, spread(texts, heard), strict=True))

    def _by_line(self, gap: Pairing) -> Iterator[Pairing]:
        """The end of a line that was spoken, whole lines, and the start of one that was spoken."""
        script, heard = gap
        starts = [at for at in range(script.start, script.stop + 1) if at in self._line_starts]
        if not starts or (script and self._is_similar(gap)):
            yield gap
            return
        ending, opening = range(script.start, starts[0]), range(starts[-1], script.stop)
        first = min(len(ending), len(heard))
        last = max(first, len(heard) - len(opening))
        yield Pairing(ending, heard[:first])
        yield Pairing(range(starts[0], starts[-1]), heard[first:last])
        yield Pairing(opening, heard[last:])

    def _is_similar(self, gap: Pairing) -> bool:
        return similarity(gap, self._written, self._said) >= _SIMILAR

    def _fill(self, gap: Pairing) -> None:
        script, heard = gap
        is_misheard = bool(script and heard) and (
            self._is_similar(gap) or max(len(script), len(heard)) <= _FEW_WORDS
        )
        forced = self._force(gap) if script else None
        if forced and (is_misheard or self._is_believable(forced)):
            self._timed.update(zip(script, forced, strict=True))
            heard = self._outside(heard, forced[0].start, forced[-1].end)
        elif is_misheard:
            self._copy_times(gap)
            return
        else:
            self._mark_unspoken(gap)
        if len(heard) >= _PASSAGE_WORDS:
            start, end = self._heard[heard[0]].start, self._heard[heard[-1]].end
            self._extra.append(Skipped(start, end, NOT_IN_SCRIPT))

    def _outside(self, heard: range, start: float, end: float) -> range:
        """The longer run of those words that lies before or after that time."""
        before = sum(self._heard[index].end <= start for index in heard)
        after = sum(self._heard[index].start >= end for index in heard)
        return heard[:before] if before >= after else heard[-after:]

    def _bounds(self, heard: range) -> tuple[float, float]:
        """The time between the heard words on both sides."""
        start = self._heard[heard.start - 1].end if heard.start else 0.0
        is_last = heard.stop >= len(self._heard)
        return start, self._transcript.duration if is_last else self._heard[heard.stop].start

    def _force(self, gap: Pairing) -> list[Word] | None:
        script, heard = gap
        before = self._heard[max(0, heard.start - _CONTEXT_WORDS) : heard.start]
        after = self._heard[heard.stop : heard.stop + _CONTEXT_WORDS]
        start, end = self._bounds(heard)
        texts = [self._script[index] for index in script]
        forced = self._forcer.time_words(
            [*(word.word for word in before), *texts, *(word.word for word in after)],
            before[0].start if before else start,
            after[-1].end if after else end,
        )
        return forced and forced[len(before) : len(before) + len(texts)]

    def _is_believable(self, words: Sequence[Word]) -> bool:
        letters = sum(len(spelling(word.word)) for word in words)
        has_time = letters <= _FASTEST * (words[-1].end - words[0].start)
        likely = sum(word.probability >= _LIKELY for word in words)
        return has_time and 2 * likely > len(words)

    def _mark_unspoken(self, gap: Pairing) -> None:
        """They take no time, and stay beside the rest of their line."""
        start, end = self._bounds(gap.heard)
        opens_line = gap.script.start in self._line_starts
        time = end if opens_line and gap.script.stop not in self._line_starts else start
        for index in gap.script:
            self._timed[index] = Word(self._script[index], time, time, 0.0)
            self._timed[index]["spoken"] = False


def _segment(number: int, words: list[Word]) -> Segment:
    text = "".join(word.word for word in words)
    segment = Segment(number, 0, words[0].start, words[-1].end, text, [], 0.0, 0.0, 1.0, 0.0)
    segment["words"] = words
    return segment
