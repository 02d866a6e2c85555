"""Taking what must not be shown out of a result: its text, words, tokens, names and sound."""

import logging
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, count, pairwise
from typing import Any

import regex

from whisper_ane.output.edits import with_edits
from whisper_ane.output.spans import Span, Spans
from whisper_ane.text.redaction import HAN_LANGUAGES, MARK, NUMBER_LANGUAGES, Redactor
from whisper_ane.transcribe.results import Result, Segment, Skipped, Turn, Word
from whisper_ane.transcribe.retiming import whole_words

# In seconds. A word's times can be a little off, and a pause beside a number may hold a digit
# that was not written down.
_MARGIN, _LONGEST_PAUSE = 0.15, 3.0
_LONGEST_INTERRUPTION = 6.0  # seconds
# Any other key may repeat the text, as WhisperX's "chars" does.
_SEGMENT_KEYS = {*Segment.__annotations__, "words", "speaker", "channel", "language"}
_SEGMENT_KEYS |= {"dictated", "scripted"}
_WORD_KEYS = {*Word.__annotations__, "speaker", "spoken"}
_SKIPPED_KEYS = {*Skipped.__annotations__, "channel"}
_LABEL, _SPACES = regex.compile(r"SPEAKER_\d\d"), regex.compile(r"\s+")

log = logging.getLogger(__name__)


def redact(result: Result, what: str | Sequence[str] = "numbers") -> Result:
    """A copy without what matches: "numbers" of four digits or more, or regular expressions.

    Its `silenced` has the seconds in which that was said, which its html page does not play.
    """
    return redacted(result, Redactor(what))


def redacted(result: Result, redactor: Redactor) -> Result:
    result = with_edits(result)
    languages = _languages(result, redactor)
    words = list(map(_plain_words, result.segments))
    hidden = _hidden_characters(result.segments, words, redactor, languages)
    segments = []
    public: list[Span] = []
    secret: list[Span] = []
    for segment, own, positions in zip(result.segments, words, hidden, strict=True):
        shown = _without(own, positions)
        for word, is_hidden in shown:
            # Without word times, it could be anywhere in the segment.
            timed = word if segment.words else segment
            (secret if is_hidden else public).append((timed.start, timed.end))
        kept = _only(_SEGMENT_KEYS, segment)
        kept |= {"text": "".join(word.word for word, _ in shown), "tokens": []}
        if segment.words:
            kept["words"] = [word for word, _ in shown]
        segments.append(Segment.from_dict(kept))

    def clean(text: str) -> str:
        text = unicodedata.normalize("NFC", text)
        positions = {at for span in redactor.find(text, languages) for at in range(*span)}
        return "".join(_marked(text, positions))

    names = _new_names(result, clean)
    for record in (each for segment in segments for each in (segment, *segment.words)):
        if record.get("speaker") in names:
            record["speaker"] = names[record["speaker"]]
    result = result.with_segments(segments)
    result.turns = [Turn(t.start, t.end, names.get(t.speaker, t.speaker)) for t in result.turns]
    result.skipped = [Skipped._with_keys(_only(_SKIPPED_KEYS, each)) for each in result.skipped]
    result.audio = result.audio and clean(result.audio)
    spoken = Spans(public)
    silenced = [*_widened(secret, spoken), *_untranscribed(result.skipped, spoken)]
    result.silenced = list(Spans([*result.silenced, *silenced]))
    return result


def _only(keys: set[str], record: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in record.items() if key in keys}


def _languages(result: Result, redactor: Redactor) -> frozenset[str]:
    known = {result.language, *(segment.language for segment in result.segments)}
    named = frozenset(filter(None, known))
    if redactor.takes_numbers and (others := named - NUMBER_LANGUAGES - HAN_LANGUAGES):
        log.warning(
            "In %s, numbers are redacted only where they are written in figures. Read the result.",
            ", ".join(sorted(others)),
        )
    return named | {"en"} if named else NUMBER_LANGUAGES  # a translation is in English


def _plain_words(segment: Segment) -> list[Word]:
    """In NFC, with single spaces. Line breaks that were dictated stay."""
    words = whole_words(segment)
    words[-1].word += segment.text[len(segment.text.rstrip()) :] if "dictated" in segment else ""
    for word in words:
        text = unicodedata.normalize("NFC", word["word"])
        word["word"] = text if "dictated" in segment else _SPACES.sub(" ", text)
        for key in word.keys() - _WORD_KEYS:
            del word[key]
    return words


def _hidden_characters(
    segments: Sequence[Segment],
    words: Sequence[Sequence[Word]],
    redactor: Redactor,
    languages: frozenset[str],
) -> list[set[int]]:
    """For each segment. A match may run on into the next one, or past an interruption."""
    texts = ["".join(word["word"] for word in own) for own in words]
    hidden: list[set[int]] = [set() for _ in segments]
    for numbers in [range(len(segments)), *_interrupted(segments)]:
        edges = list(accumulate((len(texts[number]) for number in numbers), initial=0))
        for span in redactor.find("".join(texts[number] for number in numbers), languages):
            for position in range(*span):
                at = bisect_left(edges, position + 1) - 1
                hidden[numbers[at]].add(position - edges[at])
    return hidden


def _interrupted(segments: Sequence[Segment]) -> list[list[int]]:
    """Runs of one speaker's segments, by number, in which someone else speaks in between."""
    runs: list[list[int]] = []
    latest: dict[str, list[int]] = {}
    for number, segment in enumerate(segments):
        run = latest.get(segment.who)
        if not run or segment.start - segments[run[-1]].end > _LONGEST_INTERRUPTION:
            run = latest[segment.who] = []
            runs.append(run)
        run.append(number)
    return [run for run in runs if run[-1] - run[0] >= len(run)]


def _marked(text: str, hidden: set[int]) -> list[str]:
    """What each character becomes. Hidden ones in a row, spaces aside, become one mark."""
    cells, last = list(text), None
    for at in sorted(hidden):
        if text[at].isspace():
            continue
        if last is None or text[last + 1 : at].strip():
            cells[at] = MARK
        else:
            cells[last + 1 : at + 1] = [""] * (at - last)
        last = at
    return cells


def _without(words: Sequence[Word], hidden: set[int]) -> list[tuple[Word, bool]]:
    """Each word, and whether it holds a mark. The words under one mark become one."""
    texts = [word["word"] for word in words]
    cells, shown = _marked("".join(texts), hidden), []
    edges = pairwise(accumulate(map(len, texts), initial=0))
    for word, (start, end) in zip(words, edges, strict=True):
        text = "".join(cells[start:end])
        if text == word["word"]:
            shown.append((word, False))
        elif cells[start]:
            shown.append((Word._with_keys({**word, "word": text, "probability": 1.0}), True))
        else:
            shown[-1][0].update(word=shown[-1][0].word + text, end=word.end)
    return shown


def _new_names(result: Result, clean: Callable[[str], str]) -> dict[str, str]:
    """A speaker whose name is redacted gets a label that is free, so that two stay two."""
    records = (each for segment in result.segments for each in (segment, *segment.words))
    names = dict.fromkeys(filter(None, (each.get("speaker") for each in (*records, *result.turns))))
    free = (label for number in count() if (label := f"SPEAKER_{number:02}") not in names)
    return {n: next(free) for n in names if not _LABEL.fullmatch(n) and MARK in clean(n)}


def _widened(spans: Iterable[Span], spoken: Spans) -> Iterator[Span]:
    """Over the pauses on both sides, and a little into the words beyond."""
    for start, end in spans:
        before, after = start - _LONGEST_PAUSE, end + _LONGEST_PAUSE
        start = max((last for _, last in spoken.within(before, start)), default=before)
        end = min((first for first, _ in spoken.within(end, after)), default=after)
        yield round(max(0.0, start - _MARGIN), 3), round(end + _MARGIN, 3)


def _untranscribed(skipped: Iterable[Skipped], spoken: Spans) -> Iterator[Span]:
    """Sound that gave no text was not searched, so it may hold anything."""
    for stretch in skipped:
        edges = [edge for span in spoken.within(stretch.start, stretch.end) for edge in span]
        edges = [stretch.start, *edges, stretch.end]
        pauses = zip(edges[::2], edges[1::2], strict=True)
        yield from ((start, end) for start, end in pauses if end - start > 2 * _MARGIN)
