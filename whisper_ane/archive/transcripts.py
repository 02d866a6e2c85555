"""Reading the text back from a transcript's file, quickly and without its other details."""

import html
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from whisper_ane.common.files import read_bytes, read_text
from whisper_ane.output import load_result

# The best first: it knows the most about times and speakers.
TEXT_FORMATS = ("json", "vtt", "srt", "txt")

_CUE = re.compile(
    r"^[ \t]*(?:(\d{1,6}):)?(\d\d?):(\d\d?(?:[.,]\d+)?)[ \t]*-->.*((?:\n[ \t]*\S.*)*)", re.M
)
_MARKUP = re.compile(r"</?(?:[ibucv]|font|lang)\b[^<>]*>|<[\d:.]+>|\u2060", re.I)
_LABEL = re.compile(r"\[([^\[\]]{1,100})\]\s(?=\S)")
_TRANSCRIPT_KEY = re.compile(rb'"(?:segments|transcription)"\s*:')


class Passage(msgspec.Struct, gc=False):
    """A segment, a subtitle or a line."""

    text: str
    start: float | None = None
    speaker: str | None = None
    channel: int | None = None
    words: msgspec.Raw = msgspec.Raw(b"[]")  # most of a JSON file, and seldom needed

    @property
    def who(self) -> str | None:
        return self.speaker or (f"Channel {self.channel}" if self.channel else None)

    @property
    def line(self) -> str:
        """As the txt format has it."""
        return " ".join([*([f"[{self.who}]"] if self.who else []), *self.text.split()])


class _Stored(msgspec.Struct):
    segments: list[Passage]


def is_transcript(json_file: Path) -> bool:
    """A folder may hold other JSON files too. One that cannot be read fails when it is used."""
    with suppress(OSError):
        return bool(_TRANSCRIPT_KEY.search(json_file.read_bytes()))
    return True


def read_transcript(path: Path) -> list[Passage]:
    format = path.suffix[1:].lower()
    if format == "json":
        return _segments(path)
    text = read_text(path)
    if format in ("srt", "vtt"):
        return list(_cues(text, format))
    return [_labelled(line.strip()) for line in text.split("\n") if line.strip()]


def _segments(path: Path) -> list[Passage]:
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        return msgspec.json.decode(read_bytes(path), type=_Stored).segments
    # The full reader knows other tools' files, and says what is wrong with a damaged one.
    segments = load_result(path).segments if is_transcript(path) else []
    return [
        Passage(s.text, s.start, s.speaker, s.channel, msgspec.Raw(msgspec.json.encode(s.words)))
        for s in segments
    ]


def _cues(text: str, format: str) -> Iterator[Passage]:
    shown, speaker = None, None
    for hours, minutes, seconds, body in _CUE.findall(text):
        plain = " ".join(_MARKUP.sub("", body).split())
        if plain == shown and "<u>" in body:
            continue  # the same subtitle again, with its next word underlined
        start = int(hours or 0) * 3600 + int(minutes) * 60 + float(seconds.replace(",", "."))
        passage = _labelled(html.unescape(plain) if format == "vtt" else plain, start)
        # Only the first subtitle of a turn has the label.
        passage.speaker = speaker = passage.speaker or speaker
        shown = plain
        yield passage


def _labelled(line: str, start: float | None = None) -> Passage:
    label = _LABEL.match(line)
    return Passage(line[label.end() :], start, label[1]) if label else Passage(line, start)
