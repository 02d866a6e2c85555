"""Changing a result's words and names while its times stay. Each function returns a copy."""

import logging
import os
import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache

from whisper_ane.common.errors import Keyword, OptionError
from whisper_ane.common.files import StrPath
from whisper_ane.output.edits import with_edits
from whisper_ane.output.redacting import redacted
from whisper_ane.output.replacement_file import read_replacements
from whisper_ane.text.redaction import Redactor
from whisper_ane.text.replacements import Replacer, phrase_key
from whisper_ane.transcribe.results import Result, Segment, Turn
from whisper_ane.transcribe.retiming import replace_in_segments

Names = Mapping[str, str] | Sequence[str]
Replacements = Mapping[str, str] | StrPath

_MOST_NAMED = 10  # rules in one warning

log = logging.getLogger(__name__)


def replace_words(result: Result, replacements: Replacements) -> Result:
    """Replaces whole words and phrases, in any case. Give a dict from old to new, or a file."""
    return _replaced(result, _replacer(replacements))


def rename_speakers(result: Result, names: Names) -> Result:
    """`names` is a list in the order of first speaking, or a dict from labels to names."""
    result, by_label = with_edits(result), names_by_label(names)
    name_of = cache(lambda label: by_label.get(phrase_key(label)))
    for segment in result.segments:
        for word in segment.words:
            if name := name_of(word.speaker or segment.who):
                word["speaker"] = name
        if name := name_of(segment.who):
            segment["speaker"] = name
    result.turns = [Turn(t.start, t.end, name_of(t.speaker) or t.speaker) for t in result.turns]
    return result.with_segments(result.segments)


class Corrections:
    """Replacements, names and redaction for many results, checked before any long work."""

    def __init__(
        self,
        replacements: Replacements | None = None,
        speaker_names: Names | None = None,
        redact: str | Sequence[str] | None = None,
    ) -> None:
        self._replacer = None if replacements is None else _replacer(replacements)
        self._redactor = None if redact is None else Redactor(redact)
        self.needs_words = redact is not None  # their times say what to silence
        names = {} if speaker_names is None else speaker_names
        self.names = _parse_names(names) if isinstance(names, str) else names
        names_by_label(self.names)

    def of_result(self, result: Result) -> Result:
        if self.names:
            self._warn_of_unused_names(result)
        return self._corrected(result)

    def of_segments(self, segments: Iterable[Segment]) -> Iterator[Segment]:
        """For text that is shown as it comes. What a later segment could change is held back."""
        waiting: list[Segment] = []
        for segment in segments:
            waiting.append(segment)
            count = 0 if self._redactor else len(waiting)
            if count and self._replacer:
                count = self._replacer.settled([each.text for each in waiting])
            if count:
                yield from self._corrected(Result(waiting[:count], None)).segments
                del waiting[:count]
        yield from self._corrected(Result(waiting, None)).segments

    def _corrected(self, result: Result) -> Result:
        if self._replacer:
            result = _replaced(result, self._replacer)
        if self.names:
            result = rename_speakers(result, self.names)
        return redacted(result, self._redactor) if self._redactor else result

    def warn_of_unused(self) -> None:
        """Names the rules that have matched nothing in any result."""
        for option, rules in (("replacements", self._replacer), ("redact", self._redactor)):
            if unused := rules.unused if rules else []:
                named = ", ".join(f'"{rule}"' for rule in unused[:_MOST_NAMED])
                more = f" and {len(unused) - _MOST_NAMED:,} more" * (len(unused) > _MOST_NAMED)
                log.warning("%s: nothing matched %s%s.", Keyword(option), named, more)

    def _warn_of_unused_names(self, result: Result) -> None:
        labels = dict.fromkeys(segment.who for segment in result.segments if segment.who)
        by_label = names_by_label(self.names)
        used = {by_label.get(phrase_key(label), label) for label in labels}
        names = self.names.values() if isinstance(self.names, Mapping) else self.names
        if unused := " or ".join(name for name in names if name and name not in used):
            if labels:
                message = "No speaker was named %s. The speakers are: %s."
                log.warning(message, unused, ", ".join(labels))
            else:
                log.warning("No speaker was named %s. Use %s.", unused, Keyword("diarize", True))


def _replacer(replacements: Replacements) -> Replacer:
    if isinstance(replacements, str | os.PathLike):
        replacements = read_replacements(replacements)
    return Replacer(replacements)


def _replaced(result: Result, replacer: Replacer) -> Result:
    result = with_edits(result)
    return result.with_segments(replace_in_segments(result.segments, replacer))


def _parse_names(text: str) -> dict[str, str] | list[str]:
    items = [item.strip() for item in re.split(r"[,;\n，、،]", text)]
    pairs = [item.split("=", 1) for item in items if item]
    lengths = {len(pair) for pair in pairs}
    if len(lengths) != 1:
        raise OptionError(
            "%s cannot be %r. Give names in order, as Ann,Bob, or a label with each, as "
            "SPEAKER_00=Ann,SPEAKER_01=Bob.",
            Keyword("speaker_names"),
            text,
        )
    return items if lengths == {1} else {label.strip(): name.strip() for label, name in pairs}


def names_by_label(names: Names) -> dict[str, str]:
    """A list names the speakers, or the channels, in their order."""
    if isinstance(names, list | tuple):
        labels = {f"SPEAKER_{number:02}": name for number, name in enumerate(names)}
        names = labels | {f"Channel {number}": name for number, name in enumerate(names, 1)}
    if not isinstance(names, Mapping) or not all(
        isinstance(label, str) and isinstance(name, str) and phrase_key(label)
        for label, name in names.items()
    ):
        raise OptionError(f"names cannot be {reprlib.repr(names)}. Give a dict from old to new.")
    return {phrase_key(label): name for label, name in names.items() if name.strip()}
