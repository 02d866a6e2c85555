"""What the documents and the page show: a title, who spoke how long, and paragraphs."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from whisper_ane.output.edits import speech_by_speaker, with_edits
from whisper_ane.text.words import ends_sentence, is_right_to_left, width_of
from whisper_ane.transcribe.results import Result, Segment, Turn

# The longer a paragraph is, the less of a pause ends it: (columns, seconds).
_ENDINGS = ((0, 3.0), (200, 1.5), (400, 0.6), (650, 0.0))
_LONGEST = 1200  # columns, for text without sentence ends
_WITHOUT_FULL_STOPS = ("th", "lo")


def title_of(result: Result) -> str:
    return " ".join(Path(result.audio or "").stem.split()) or "Transcript"


def plain_text(segments: Iterable[Segment]) -> str:
    """With single spaces. Only line breaks that were dictated stay."""
    text = "".join(s.text if "dictated" in s else re.sub(r"\s", " ", s.text) for s in segments)
    return "\n".join(" ".join(line.split()) for line in text.split("\n"))


def short_clock(seconds: float) -> str:
    minutes, whole = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{whole:02}"


def talk_time(result: Result) -> dict[str, float]:
    """The seconds that each speaker or channel talks, the longest first."""
    return _talk_time(with_edits(result))


def _talk_time(result: Result) -> dict[str, float]:
    turns = result.turns or [Turn(s.start, s.end, s.who) for s in result.segments if s.who]
    speech = speech_by_speaker(turns)
    seconds = {who: round(spans.seconds_in(0, math.inf), 3) for who, spans in speech.items()}
    return dict(sorted(seconds.items(), key=lambda item: -item[1]))


def talk_shares(result: Result) -> list[tuple[str, str]]:
    """Each name, and its time as in "0:12:30 (62%)"."""
    seconds = _talk_time(result)
    total = sum(seconds.values()) or 1
    return [
        (" ".join(who.split()), f"{short_clock(round(own))} ({own / total:.0%})")
        for who, own in seconds.items()
    ]


def talk_time_text(result: Result) -> str:
    return ", ".join(f"{who} {share}" for who, share in talk_shares(with_edits(result)))


@dataclass
class Paragraph:
    segments: list[Segment]
    language: str | None
    width: int = 0

    @property
    def who(self) -> str:
        return " ".join(self.segments[0].who.split())

    @property
    def start(self) -> float:
        return self.segments[0].start

    @property
    def time(self) -> str:
        return short_clock(self.start)

    @property
    def text(self) -> str:
        return plain_text(self.segments).strip()

    @property
    def is_right_to_left(self) -> bool:
        return is_right_to_left(self.text)

    def ends_before(self, segment: Segment) -> bool:
        last = self.segments[-1]
        if (segment.who, segment.language) != (last.who, last.language) or self.width >= _LONGEST:
            return True
        if "dictated" in last:
            return last.text.endswith("\n\n") or segment.text.startswith("\n\n")
        pause = max(0.0, segment.start - last.end)
        if not any(self.width >= least and pause >= wait for least, wait in _ENDINGS):
            return False
        is_unmarked = self.language in _WITHOUT_FULL_STOPS
        return is_unmarked or ends_sentence(last.text.rstrip(), segment.text)


def make_paragraphs(segments: Sequence[Segment], language: str | None = None) -> list[Paragraph]:
    paragraphs: list[Paragraph] = []
    for segment in segments:
        if not paragraphs or paragraphs[-1].ends_before(segment):
            paragraphs.append(Paragraph([], segment.language or language))
        paragraphs[-1].segments.append(segment)
        paragraphs[-1].width += width_of(segment.text)
    return paragraphs
