"""Times a script's words, given a timed transcript of the same recording."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, groupby, islice, pairwise
from statistics import fmean

from whisper_ane.align.forcing import Forcer
from whisper_ane.align.matching import Pairing, gaps, is_similar, match
from whisper_ane.align.script import Line
from whisper_ane.common.errors import Keyword, OptionError
from whisper_ane.text.numbers import in_digits
from whisper_ane.text.words import spelling
from whisper_ane.transcribe.policy import NOT_IN_SCRIPT
from whisper_ane.transcribe.results import Result, Segment, Skipped, Word
from whisper_ane.transcribe.retiming import spread, whole_words
from whisper_ane.transcribe.segments import put_in_order

_CONTEXT_WORDS = 3  # on each side of a gap, which the decoder needs in order to find its place
_FEW_WORDS = 3  # so few, in the place of others, are taken for misheard or for a number
_LIKELY = 0.05  # most forced words are at least this likely, if they were really said
_LIKELY_ALONE = 0.1  # and this on average, where no word around them vouches for the place
_FASTEST, _SLOWEST = 30, 3  # letters per second. The second is for song
_LONGEST_STRETCH, _LEEWAY = 22.0, 3.0  # seconds. The first leaves room for the context
_LINES_TRIED = 2  # in one stretch, because the first may never have been said
_PASSAGE_WORDS = 4  # this many heard words that the script lacks are reported
_ENOUGH_WORDS, _ENOUGH_SHARE = 10, 0.25  # either shows that the script is the recording's


class Aligner:
    def __init__(self, lines: list[Line], transcript: Result, forcer: Forcer) -> None:
        self._lines, self._transcript, self._forcer = lines, transcript, forcer
        self._script = [word for line in lines for word in line.words]
        self._line_starts = list(accumulate((len(line.words) for line in lines), initial=0))
        self._heard = [word for segment in transcript.segments for word in whole_words(segment)]
        plain = cache(lambda word: spelling(in_digits(word, transcript.language)))  # "seven" is 7
        self._written = list(map(plain, self._script))
        self._said = [plain(word.word) for word in self._heard]
        self._timed: dict[int, Word] = {}
        self._forced: list[Word] = []  # those that the decoder believed, so far
        self._extra: list[Skipped] = []

    def align(self) -> Result:
        matches = match(self._written, self._said)
        for pairing in matches:
            self._copy_times(pairing)
        for gap in gaps(matches, len(self._script), len(self._heard)):
            self._forcer.control.check()
            for part in self._by_line(gap):
                self._fill(part)
        confirmed = len(self._forced) + sum(len(pairing.script) for pairing in matches)
        share = _ENOUGH_SHARE * min(len(self._script), len(self._heard))
        if confirmed < max(1, min(_ENOUGH_WORDS, share)):
            raise OptionError(
                "Nothing of the script is spoken in the recording. Check that they belong "
                "together, and that %s is right.",
                Keyword("language"),
            )
        words = (self._timed[index] for index in range(len(self._script)))
        segments = [
            _segment(number, list(islice(words, len(line.words))), line.speaker)
            for number, line in enumerate(self._lines)
        ]
        put_in_order(segments, 0.0, self._transcript.duration)
        result = self._transcript.with_segments(segments)
        result.skipped = sorted([*self._still_skipped(), *self._extra], key=lambda each: each.start)
        return result

    def _copy_times(self, pairing: Pairing) -> None:
        texts = [self._script[index] for index in pairing.script]
        heard = [self._heard[index] for index in pairing.heard]
        self._timed.update(zip(pairing.script, spread(texts, heard), strict=True))

    def _starts_in(self, script: range) -> list[int]:
        """The starts of lines, at its edges too."""
        starts = self._line_starts
        return starts[bisect_left(starts, script.start) : bisect_right(starts, script.stop)]

    def _by_line(self, gap: Pairing) -> Iterator[Pairing]:
        """The end of a line that was spoken, whole lines, and the start of one that was spoken."""
        script, heard = gap
        starts = self._starts_in(script)
        if not starts or (script and is_similar(gap, self._written, self._said)):
            yield gap
            return
        ending, opening = range(script.start, starts[0]), range(starts[-1], script.stop)
        first = min(len(ending), len(heard))
        last = max(first, len(heard) - len(opening))
        yield Pairing(ending, heard[:first])
        yield Pairing(range(starts[0], starts[-1]), heard[first:last])
        yield Pairing(opening, heard[last:])

    def _fill(self, gap: Pairing) -> None:
        script, heard = gap
        is_misheard = bool(script and heard) and (
            max(len(script), len(heard)) <= _FEW_WORDS or is_similar(gap, self._written, self._said)
        )
        forced = self._force(gap) if script else None
        if forced and _is_believable(forced):
            self._place(script, forced)
        elif forced and is_misheard:
            self._timed.update(zip(script, _without_rushed(forced), strict=True))
        elif is_misheard:
            self._copy_times(gap)
            return
        else:
            self._find_lines(gap)
            self._mark_unspoken(gap)
        if spoken := [word for index in script if (word := self._timed[index]).spoken]:
            heard = self._outside(heard, spoken[0].start, spoken[-1].end)
        if len(heard) >= _PASSAGE_WORDS:
            start, end = self._heard[heard[0]].start, self._heard[heard[-1]].end
            self._extra.append(Skipped(start, end, NOT_IN_SCRIPT))

    def _place(self, script: range, forced: list[Word]) -> None:
        words = _without_rushed(forced)
        self._timed.update(zip(script, words, strict=True))
        self._forced += [word for word in words if word.spoken]

    def _outside(self, heard: range, start: float, end: float) -> range:
        """The longer run of those words that lies before or after that time."""
        before = sum(self._heard[index].end <= start for index in heard)
        after = sum(self._heard[index].start >= end for index in heard)
        return heard[:before] if before >= after else heard[-after:]

    def _before(self, heard: range) -> list[Word]:
        """The last words, heard or forced, that come before those."""
        earlier = self._heard[max(0, heard.start - _CONTEXT_WORDS) : heard.start]
        done = earlier[-1].end if earlier else 0.0
        later = [word for word in self._forced[-_CONTEXT_WORDS:] if word.start >= done]
        return (earlier + later)[-_CONTEXT_WORDS:]

    def _bounds(self, heard: range) -> tuple[float, float]:
        """The time between the words on both sides."""
        start = before[-1].end if (before := self._before(heard)) else 0.0
        is_last = heard.stop >= len(self._heard)
        end = self._transcript.duration if is_last else self._heard[heard.stop].start
        return start, max(start, end)

    def _force(self, gap: Pairing) -> list[Word] | None:
        script, heard = gap
        before, after = self._before(heard), self._heard[heard.stop : heard.stop + _CONTEXT_WORDS]
        start, end = self._bounds(heard)
        if end - start > _LONGEST_STRETCH:  # part of a line lies beside the rest of it
            starts = self._starts_in(script)
            seconds = _LEEWAY + sum(len(self._written[index]) for index in script) / _SLOWEST
            if script.start not in starts:
                end, after = start + min(seconds, _LONGEST_STRETCH), []
            elif script.stop not in starts:
                start, before = end - min(seconds, _LONGEST_STRETCH), []
        texts = self._script[script.start : script.stop]
        forced = self._forcer.time_words(
            [*(word.word for word in before), *texts, *(word.word for word in after)],
            before[0].start if before else start,
            after[-1].end if after else end,
        )
        return forced and forced[len(before) : len(before) + len(texts)]

    def _find_lines(self, gap: Pairing) -> None:
        """Looks for whole lines in sound that gave no text, as singing often does."""
        lines = [range(*edges) for edges in pairwise(self._starts_in(gap.script))]
        now, end = self._bounds(gap.heard)
        for skipped in self._transcript.skipped:
            now = max(now, skipped.start - _LEEWAY)
            while lines and now < min(end, skipped.end) - 1:
                stop = min(end, now + _LONGEST_STRETCH / 2)
                for tried, line in enumerate(lines[:_LINES_TRIED], 1):
                    words = self._forcer.time_words(self._script[line.start : line.stop], now, stop)
                    is_whole = words and (stop == end or words[-1].end < stop - 0.5)
                    if words and is_whole and _is_believable(words, _LIKELY_ALONE):
                        self._place(line, words)
                        now, lines = max(words[-1].end, now + 0.1), lines[tried:]
                        break
                else:
                    now = end if stop == end else (now + stop) / 2

    def _mark_unspoken(self, gap: Pairing) -> None:
        """Those that have no time yet. They take none, and stay beside the rest of their line."""
        start, end = self._bounds(gap.heard)
        starts = self._starts_in(gap.script)
        time = end if gap.script.start in starts and gap.script.stop not in starts else start
        for index in reversed(gap.script):
            time = self._timed.setdefault(index, _unspoken(self._script[index], time)).start

    def _still_skipped(self) -> Iterator[Skipped]:
        """The transcript's skipped sound, less where the script's words were found."""
        for skipped in self._transcript.skipped:
            inside = [w for w in self._forced if skipped.start < w.end and w.start < skipped.end]
            edges = [skipped.start, *(t for w in inside for t in (w.start, w.end)), skipped.end]
            for start, end in zip(edges[::2], edges[1::2], strict=True):
                if not inside or end - start >= _LEEWAY:
                    yield Skipped(round(start, 2), round(end, 2), skipped.reason)


def _is_rushed(words: Sequence[Word]) -> bool:
    letters = sum(len(spelling(word.word)) for word in words)
    return letters > _FASTEST * (words[-1].end - words[0].start)


def _is_believable(words: Sequence[Word], least_mean: float = 0.0) -> bool:
    likely = sum(word.probability >= _LIKELY for word in words)
    is_likely = 2 * likely > len(words) and math.exp(_mean_logprob(words)) >= least_mean
    return is_likely and not _is_rushed(words)


def _mean_logprob(words: Sequence[Word]) -> float:
    return fmean(math.log(max(word.probability, 1e-9)) for word in words)


def _without_rushed(forced: Sequence[Word]) -> list[Word]:
    """Words that were not said are squeezed in between those that were, and are unlikely."""
    words: list[Word] = []
    for is_rushed, group in groupby(forced, lambda word: _is_rushed([word])):
        run = list(group)
        is_unspoken = is_rushed and len(run) > 1 and _mean_logprob(run) < math.log(_LIKELY)
        words += [_unspoken(word.word, run[0].start) for word in run] if is_unspoken else run
    return words


def _unspoken(text: str, time: float) -> Word:
    word = Word(text, time, time, 0.0)
    word["spoken"] = False
    return word


def _segment(number: int, words: list[Word], speaker: str | None) -> Segment:
    text, logprob = "".join(word.word for word in words), _mean_logprob(words)
    segment = Segment(number, 0, words[0].start, words[-1].end, text, [], 0.0, logprob, 1.0, 0.0)
    segment.update(words=words, scripted=True)
    for record in (segment, *words) if speaker else ():
        record["speaker"] = speaker
    return segment
