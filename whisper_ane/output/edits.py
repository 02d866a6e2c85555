"""A segment's text, times and speaker are what people edit. Its words and the turns follow."""

import reprlib
from collections import defaultdict
from collections.abc import Iterable, Sequence

from whisper_ane.common.errors import OptionError
from whisper_ane.output.spans import Spans
from whisper_ane.transcribe.results import Result, Segment, Turn, Word
from whisper_ane.transcribe.retiming import with_text

_ROUNDING = 0.005  # seconds
_TURN_EDGE = 0.3  # seconds by which a turn may reach into its neighbour's words
_NEAR = 1.0  # seconds; a word in a pause gets the speaker of a turn this close


def with_edits(result: Result) -> Result:
    """A copy in which all agrees with the segments, in the order of time. Emptied ones go."""
    if not isinstance(result, Result):
        shown = reprlib.repr(result)
        raise OptionError(f"result cannot be {shown}. Give what transcribe or load_result gave.")
    speech = speech_by_speaker(result.turns)
    segments, changed = [], []
    for given in result.segments:
        if not given.text.strip():
            continue
        segment, words = with_text(given, given.text), given.words
        old = (words[0].start, words[-1].end) if words else (given.start, given.end)
        is_moved = max(abs(given.start - old[0]), abs(given.end - old[1])) > _ROUNDING
        if is_moved and segment.words:
            _fit(segment.words, segment.start, segment.end)
        speakers = {word.get("speaker") for word in words}
        is_reassigned = bool(segment.speaker) and segment.speaker not in speakers
        for word in segment.words if is_reassigned else ():
            word["speaker"] = segment.speaker
        if is_moved or (is_reassigned and any(speakers)) or _contradicts(segment, speech):
            changed += [old, (segment.start, segment.end)]
        segments.append(segment)
    ordered = sorted(segments, key=lambda segment: segment.start)
    if any(a is not b for a, b in zip(ordered, segments, strict=True)):
        for number, segment in enumerate(ordered):
            segment["id"] = number
    edited = result.with_segments(ordered)
    if changed and result.turns:
        edited.turns = _turns_after_edit(result.turns, ordered, Spans(changed))
    return edited


def speech_by_speaker(turns: Iterable[Turn]) -> dict[str, Spans]:
    spans = defaultdict(list)
    for turn in turns:
        spans[turn.speaker].append((turn.start, turn.end))
    return {speaker: Spans(own) for speaker, own in spans.items()}


def _fit(words: Sequence[Word], start: float, end: float) -> None:
    """A small change of one edge moves only the word there. Any other moves them all."""
    first, last = words[0].start, words[-1].end
    is_shift = (start - first) * (end - last) > _ROUNDING**2
    if is_shift or start >= words[0].end or end <= words[-1].start:
        scale = (end - start) / (last - first) if last > first else 0.0
        for word in words:
            for edge in ("start", "end"):
                word[edge] = round(max(0.0, start + (word[edge] - first) * scale), 3)
    words[0].start, words[-1].end = start, end


def _contradicts(segment: Segment, speech: dict[str, Spans]) -> bool:
    """Whether the turns give its time to someone else, or to nobody."""
    if not speech or not segment.speaker:
        return False
    own, start, end = speech.get(segment.speaker), segment.start, segment.end
    if own is None or not own.seconds_in(start - _NEAR, end + _NEAR):
        return True
    return 4 * own.seconds_in(start, end) < max(s.seconds_in(start, end) for s in speech.values())


def _turns_after_edit(
    turns: Sequence[Turn], segments: Sequence[Segment], changed: Spans
) -> list[Turn]:
    """Turns that no edit touches stay. Segments that are left without one become turns."""
    said = [Turn(s.start, s.end, s.speaker) for s in segments if s.speaker]
    speakers, text = {turn.speaker for turn in said}, Spans((t.start, t.end) for t in said)
    kept = [
        turn
        for turn in turns
        if turn.speaker in speakers
        and text.seconds_in(turn.start, turn.end)
        and changed.seconds_in(turn.start, turn.end) < min(_TURN_EDGE, (turn.end - turn.start) / 2)
    ]
    speech = defaultdict(lambda: Spans([]), speech_by_speaker(kept))
    added = [t for t in said if 2 * speech[t.speaker].seconds_in(t.start, t.end) < t.end - t.start]
    joined = speech_by_speaker([*kept, *added])
    followed = (Turn(*span, speaker) for speaker, spans in joined.items() for span in spans)
    return sorted(followed, key=lambda turn: turn.start)
