"""A result from its JSON file: ours, or openai-whisper's."""

import json
import logging
import math
import os
from pathlib import Path
from types import UnionType
from typing import Any

from whisper_ane.common.errors import OptionError
from whisper_ane.common.files import StrPath, as_path, read_text
from whisper_ane.output.corrections import with_edits
from whisper_ane.text.words import is_unspaced
from whisper_ane.transcribe.results import Result, Segment, Skipped, Turn
from whisper_ane.transcribe.retiming import is_edited

_SEGMENT_DEFAULTS = Segment(0, 0, 0.0, 0.0, "", [], 0.0, 0.0, 1.0, 0.0)
_LATEST = 1e9  # seconds

log = logging.getLogger(__name__)


class _Fault(Exception):
    pass


def load_result(path: StrPath) -> Result:
    """Reads a transcript's JSON. Where a segment's text was edited, its words follow."""
    try:
        stored = json.loads(read_text(path))
        result = _result(stored, as_path(path))
    except json.JSONDecodeError as error:
        raise OptionError(
            f"{path} is not valid JSON: {error.msg.lower()} at line {error.lineno}, column "
            f"{error.colno}. Correct it there, or write it again with `-f json`."
        ) from None
    except (_Fault, RecursionError, ValueError) as error:
        raise OptionError(
            f"Cannot use {path} as a transcript: {error}. Give the JSON that `whisper-ane run` or "
            "openai-whisper wrote."
        ) from None
    segments, whole = result.segments, stored.get("text")
    has_no_edit = all(segment.words and not is_edited(segment) for segment in segments)
    if has_no_edit and isinstance(whole, str) and whole.split() != result.text.split():
        log.warning("%s: the segments' own texts are used, not the whole text above them.", path)
    return with_edits(result)


def _get(record: Any, key: str, kind: type | UnionType, where: str, default: Any = None) -> Any:
    """A key that is missing or null gives the default, which must be of that kind too."""
    if not isinstance(record, dict):
        raise _Fault(f"{where} is not an object")
    value = default if record.get(key) is None else record[key]
    if not isinstance(value, kind) or (isinstance(value, float) and math.isnan(value)):
        raise _Fault(f'"{key}" of {where} is missing, or of the wrong kind')
    return value


def _span(record: Any, where: str) -> dict[str, float]:
    start, end = (_get(record, key, int | float, where) for key in ("start", "end"))
    if not (0 <= start <= _LATEST and 0 <= end <= _LATEST):
        raise _Fault(f"{where} has a time that no recording has")
    return {"start": start, "end": max(start, end)}


def _word(stored: Any, where: str) -> dict[str, Any]:
    _get(stored, "word", str, where)
    _get(stored, "speaker", str | None, where)
    probability = _get(stored, "probability", int | float, where, 1.0)
    return {**stored, **_span(stored, where), "probability": probability}


def _segment(stored: Any, number: int) -> Segment:
    where = f"segment {number + 1}"
    _get(stored, "text", str, where)
    _get(stored, "speaker", str | None, where)
    _get(stored, "channel", int | None, where)
    fields = {**_SEGMENT_DEFAULTS, "id": number, **stored, **_span(stored, where)}
    if "words" in stored:
        words = _get(stored, "words", list, where, [])
        fields["words"] = [_word(word, f"a word of {where}") for word in words]
    segment = Segment.from_dict(fields)
    # Someone who retypes a text leaves out the space that parts it from the one before.
    if segment.text[:1].isalnum() and not is_unspaced(segment.text):
        segment.text = f" {segment.text}"
    return segment


def _result(stored: Any, path: Path) -> Result:
    def get(key: str, kind: type | UnionType, default: Any = None) -> Any:
        return _get(stored, key, kind, "the file", default)

    def stretches(key: str, label: str) -> list[dict[str, Any]]:
        where = f'one of "{key}"'
        return [
            {**_span(s, where), **s, label: _get(s, label, str, where)} for s in get(key, list, [])
        ]

    return Result(
        [_segment(segment, number) for number, segment in enumerate(get("segments", list))],
        get("language", str | None),
        get("duration", int | float, 0.0),
        encoder=get("encoder", str, ""),
        compute_units=get("compute_units", list, []),
        skipped=map(Skipped._with_keys, stretches("skipped", "reason")),
        turns=map(Turn._with_keys, stretches("turns", "speaker")),
        audio=_find_audio(get("audio", str | None), path),
    )


def _find_audio(recorded: str | None, path: Path) -> str | None:
    """Where the recording was, or else beside the transcript, if both were moved."""
    if recorded and not os.path.isfile(recorded):
        beside = path.parent / os.path.basename(recorded)
        return str(beside) if os.path.isfile(beside) else recorded
    return recorded
