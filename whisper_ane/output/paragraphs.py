"""Gathering segments into paragraphs."""

from collections.abc import Sequence
from dataclasses import dataclass

from whisper_ane.text.words import ends_sentence
from whisper_ane.transcribe.results import Segment

# The longer a paragraph is, the less of a pause ends it: (characters, seconds).
_ENDINGS = ((0, 3.0), (200, 1.5), (400, 0.6), (650, 0.0))
_LONGEST = 1200  # characters, for text without sentence ends


@dataclass
class Paragraph:
    segments: list[Segment]

    @property
    def who(self) -> str:
        return " ".join(self.segments[0].who.split())

    @property
    def start(self) -> float:
        return self.segments[0].start

    @property
    def time(self) -> str:
        minutes, seconds = divmod(int(self.start), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"

    @property
    def text(self) -> str:
        return " ".join("".join(segment.text for segment in self.segments).split())

    def ends_before(self, segment: Segment) -> bool:
        last, length = self.segments[-1], len(self.text)
        if segment.who != last.who or length >= _LONGEST:
            return True
        pause = max(0.0, segment.start - last.end)
        is_long_enough = any(length >= least and pause >= wait for least, wait in _ENDINGS)
        return is_long_enough and ends_sentence(last.text.rstrip(), segment.text)


def make_paragraphs(segments: Sequence[Segment]) -> list[Paragraph]:
    paragraphs: list[Paragraph] = []
    for segment in segments:
        if not paragraphs or paragraphs[-1].ends_before(segment):
            paragraphs.append(Paragraph([]))
        paragraphs[-1].segments.append(segment)
    return paragraphs
