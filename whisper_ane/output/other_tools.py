"""Other tools' JSON, put into openai-whisper's form."""

from bisect import bisect_right
from itertools import pairwise
from typing import Annotated, Any

import msgspec

Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
Record = dict[str, Any]


class _Offsets(msgspec.Struct):
    """In milliseconds."""

    start: float = msgspec.field(name="from")
    end: float = msgspec.field(name="to")


class _CppToken(msgspec.Struct):
    text: str
    offsets: _Offsets | None = None
    p: float = 1.0


class _CppSegment(msgspec.Struct):
    text: str
    offsets: _Offsets
    tokens: list[_CppToken] = []
    speaker: str = ""  # a stereo channel's number, or "?"


class _Cpp(msgspec.Struct):
    transcription: list[_CppSegment]
    result: Record = {}


class _Chunk(msgspec.Struct):
    text: str
    timestamp: tuple[Seconds, Seconds | None]  # the last one may have no end


class _Transformers(msgspec.Struct):
    chunks: list[_Chunk]


class _Whisper(msgspec.Struct):
    segments: list[Record]
    words: list[Record] | None = None  # OpenAI's API lists them beside the segments


def in_whisper_s_form(stored: Any) -> Record:
    file = msgspec.convert(stored, Record)
    if "segments" not in file and "transcription" in file:
        cpp = msgspec.convert(file, _Cpp)
        segments = list(map(_cpp_segment, cpp.transcription))
        return {"segments": segments, "language": cpp.result.get("language")}
    if "segments" not in file and "chunks" in file:
        return {"segments": list(map(_chunk, msgspec.convert(file, _Transformers).chunks))}
    whisper = msgspec.convert(file, _Whisper)
    if whisper.words and whisper.segments and "words" not in whisper.segments[0]:
        _share_out(whisper.words, whisper.segments)
    for segment in whisper.segments:
        words = segment.get("words")
        if isinstance(words, list) and all(isinstance(word, dict) for word in words):
            # whisper-timestamped marks a hesitation with [*].
            segment["words"] = [_word(word) for word in words if word.get("text") != "[*]"]
    return {**file, "segments": whisper.segments}


def _word(word: Record) -> Record:
    """whisper-timestamped has a text and a confidence, and WhisperX a score."""
    for theirs, ours in (("text", "word"), ("confidence", "probability"), ("score", "probability")):
        if theirs in word and ours not in word:
            word[ours] = word.pop(theirs)
    return word


def _share_out(words: list[Record], segments: list[Record]) -> None:
    starts = msgspec.convert([segment.get("start") for segment in segments], list[Seconds])
    for word in words:
        at = bisect_right(starts, msgspec.convert(word.get("start"), Seconds))
        segments[max(0, at - 1)].setdefault("words", []).append(word)


def _chunk(chunk: _Chunk) -> Record:
    start, end = chunk.timestamp
    return {"start": start, "end": max(start, end or 0.0), "text": chunk.text}


def _cpp_segment(given: _CppSegment) -> Record:
    start, end = given.offsets.start / 1000, given.offsets.end / 1000
    segment: Record = {"start": start, "end": max(start, end), "text": given.text}
    if given.speaker.isdecimal():
        segment["speaker"] = f"SPEAKER_{given.speaker:0>2}"
    tokens = [token for token in given.tokens if not token.text.startswith(("[_", "<|"))]
    times = [token.offsets for token in tokens if token.offsets]
    # With its speech detection on, the tokens' clock lacks the pauses, and is of no use.
    if tokens and len(times) == len(tokens) and times[0].start >= given.offsets.start - 1000:
        firsts = [at for at, token in enumerate(tokens) if not at or token.text.startswith(" ")]
        words: list[Record] = [
            {
                "word": "".join(token.text for token in tokens[first:stop]),
                "start": max(0.0, times[first].start / 1000),
                "end": max(0.0, times[stop - 1].end / 1000),
                "probability": sum(token.p for token in tokens[first:stop]) / (stop - first),
            }
            for first, stop in pairwise([*firsts, len(tokens)])
        ]
        segment["words"] = words
        if words[0]["start"] < words[-1]["end"]:
            segment |= {"start": words[0]["start"], "end": words[-1]["end"]}
    return segment
