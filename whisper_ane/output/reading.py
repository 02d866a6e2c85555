"""A result from its JSON file: ours, or another tool's."""

import json
import logging
import math
import re
from typing import Annotated, Any

import msgspec

from whisper_ane.bundle.languages import CODES
from whisper_ane.common.errors import OptionError
from whisper_ane.common.files import StrPath, as_path, read_bytes, read_text
from whisper_ane.output.edits import with_edits
from whisper_ane.output.other_tools import Seconds, in_whisper_s_form
from whisper_ane.text.words import is_unspaced
from whisper_ane.transcribe.results import Result, Segment, Skipped, Turn, Word
from whisper_ane.transcribe.retiming import is_edited, spread

_SEGMENT_DEFAULTS = Segment(0, 0, 0.0, 0.0, "", [], 0.0, 0.0, 1.0, 0.0)
_Count = Annotated[int, msgspec.Meta(ge=0, le=10**6)]

log = logging.getLogger(__name__)


class _Stretch(msgspec.Struct):
    start: Seconds
    end: Seconds

    def __post_init__(self) -> None:
        if self.end < self.start:
            raise ValueError(f"It ends at {self.end:g} s, before its start at {self.start:g} s")


class _Word(msgspec.Struct):
    word: str
    start: Seconds | None = None
    end: Seconds | None = None
    probability: Annotated[float, msgspec.Meta(ge=0, le=1.001)] | None = None
    speaker: str | None = None


class _Segment(_Stretch):
    text: str
    words: list[_Word] | None = None
    speaker: str | None = None
    channel: _Count | None = None
    language: str | None = None


class _Turn(_Stretch):
    speaker: str


class _Skipped(_Stretch):
    reason: str


class _File(msgspec.Struct):
    """The keys that the formats rely on. A segment's and a word's others pass through."""

    segments: list[_Segment]
    language: str | None = None
    duration: Seconds | None = None
    encoder: str | None = None
    compute_units: list[str] | None = None
    skipped: list[_Skipped] | None = None
    turns: list[_Turn] | None = None
    audio: str | None = None
    audio_sha256: str | None = None
    track: _Count | None = None
    clips: list[tuple[Seconds, Seconds | None]] = []  # without an end, the rest of the recording
    silenced: list[tuple[Seconds, Seconds]] = []


def load_result(path: StrPath) -> Result:
    """Reads a transcript's JSON. Where a segment was edited, its words and the turns follow."""
    try:
        text = read_text(path)
    except OptionError:
        # whisper.cpp writes each token's bytes, which may be half a character.
        text = read_bytes(path).decode(errors="replace")
        if not re.search(r'"transcription":.*"t_dtw":', text, re.DOTALL):
            raise
    return parse_result(text, path)


def parse_result(text: str, path: StrPath) -> Result:
    """The same for the text of that file."""
    try:
        stored = in_whisper_s_form(json.loads(text, strict=False))
        file = msgspec.convert(stored, _File)
    except json.JSONDecodeError as error:
        raise OptionError(
            f"{path} is not valid JSON: {error.msg.lower()} at line {error.lineno}, column "
            f"{error.colno}. Correct it there, or write it again with `-f json`."
        ) from None
    except (RecursionError, ValueError, msgspec.ValidationError) as error:
        raise OptionError(
            f"Cannot use {path} as a transcript. {error}. Correct that, or give the JSON that "
            "`whisper-ane run` or another Whisper tool wrote."
        ) from None
    result = Result(
        (_segment(segment, number) for number, segment in enumerate(stored["segments"])),
        file.language and CODES.get(file.language.lower(), file.language),
        file.duration or 0.0,
        encoder=file.encoder or "",
        compute_units=file.compute_units or (),
        skipped=map(Skipped._with_keys, stored.get("skipped") or ()),
        turns=map(Turn._with_keys, stored.get("turns") or ()),
        audio=file.audio,
        audio_sha256=file.audio_sha256,
        track=file.track,
        clips=((start, math.inf if end is None else end) for start, end in file.clips),
        silenced=file.silenced,
        path=str(as_path(path)),
    )
    whole = stored.get("text")
    is_other_text = isinstance(whole, str) and sorted(whole.split()) != sorted(result.text.split())
    if is_other_text and all(s.words and not is_edited(s) for s in result.segments):
        log.warning("%s: the segments' own texts are used, not the whole text above them.", path)
    return with_edits(result)


def _segment(stored: dict[str, Any], number: int) -> Segment:
    segment = Segment._with_keys({**_SEGMENT_DEFAULTS, "id": number, **stored})
    # Someone who retypes a text leaves out the space that parts it from the one before.
    if re.match(r"[\w“„«¿¡(\[]", segment.text) and not is_unspaced(segment.text):
        segment.text = f" {segment.text}"
    if "words" in stored:
        segment["words"] = words = list(map(Word._with_keys, stored["words"] or ()))
        _put_spaces(words, segment.text)
        _fill_times(words, segment.start, segment.end)
    return segment


def _put_spaces(words: list[Word], text: str) -> None:
    """Some tools store words without the spaces before them."""
    if any(word["word"][:1].isspace() for word in words):
        return
    position = 0
    for word in words:
        start = position + text[position : position + 1].isspace()
        if text.startswith(word.word, start):
            word.word, position = text[position:start] + word.word, start + len(word.word)
        elif not is_unspaced(word.word):
            word.word = f" {word.word}"


def _fill_times(words: list[Word], start: float, end: float) -> None:
    """Words without times, as WhisperX leaves its numerals, share the pause that they stand in."""
    waiting: list[Word] = []
    for word in [*words, Word("", end, end, 1.0)]:
        if word.get("probability") is None:
            word.probability = 1.0
        if word.get("start") is None or word.get("end") is None:
            waiting.append(word)
            continue
        if waiting:
            pause = Word("", min(start, word.start), word.start, 1.0)
            for each, timed in zip(
                waiting, spread([w.word for w in waiting], [pause]), strict=True
            ):
                each.update(start=timed.start, end=timed.end)
        start = word["end"] = max(word["start"], word["end"])
        waiting = []
