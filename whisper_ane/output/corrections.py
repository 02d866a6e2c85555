"""Changing a result's words and names while its times stay. Each function returns a copy."""

import reprlib
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate, groupby

import regex

from whisper_ane.common.errors import OptionError
from whisper_ane.text.words import UNSPACED
from whisper_ane.transcribe.results import Result, Segment, Turn
from whisper_ane.transcribe.retiming import edited_words, is_edited

_LETTER = rf"[^\W{UNSPACED}]"


def _require_result(result: object) -> None:
    if not isinstance(result, Result):
        shown = reprlib.repr(result)
        raise OptionError(f"result cannot be {shown}. Give what transcribe or load_result gave.")


def _require_texts(name: str, pairs: object) -> None:
    is_sound = isinstance(pairs, Mapping) and all(
        isinstance(old, str) and isinstance(new, str) and old.strip() for old, new in pairs.items()
    )
    if not is_sound:
        raise OptionError(f"{name} cannot be {reprlib.repr(pairs)}. Give a dict from old to new.")


def with_edits(result: Result) -> Result:
    """Where a segment's text or speaker was changed, its words follow. Emptied segments go."""
    _require_result(result)
    segments = []
    for segment in result.segments:
        edited = Segment.from_dict(segment)
        if is_edited(edited):
            edited["words"] = edited_words(edited)
        if edited.speaker and len({word.speaker for word in edited.words}) == 1:
            for word in edited.words:
                word["speaker"] = edited.speaker
        if edited.text.strip():
            segments.append(edited)
    return result.with_segments(segments)


class Replacer:
    def __init__(self, replacements: Mapping[str, str]) -> None:
        _require_texts("replacements", replacements)
        self._pairs = {_key(old): (old, new) for old, new in replacements.items()}
        self._pattern = None
        if replacements:
            phrases = sorted((old.split() for old in replacements), key=lambda p: -len(" ".join(p)))
            self._pattern = regex.compile("|".join(map(_whole_phrase, phrases)), regex.I)

    def __call__(self, texts: Sequence[str]) -> list[str]:
        """A phrase that runs on into the next text is replaced in the one where it begins."""
        joined, starts = "".join(texts), list(accumulate(map(len, texts), initial=0))
        characters = list(joined)
        for found in self._pattern.finditer(joined) if self._pattern else ():
            start, end = found.span()
            new = self._replacement(found[0])
            characters[start:end] = [new, *[""] * (end - start - 1)]
            own = bisect_right(starts, start)
            if end > starts[own]:  # the marks after the phrase go with it
                marks = "".join(regex.findall(r"\G[^\w\s]", joined, pos=end))
                characters[start] += marks
                characters[end : end + len(marks)] = [""] * len(marks)
            if not new and joined[start - 1 : start] == " ":
                characters[start - 1] = ""
        return ["".join(characters[starts[at] : starts[at + 1]]) for at in range(len(texts))]

    def _replacement(self, said: str) -> str:
        old, new = self._pairs.get(_key(said), (said, said))
        keeps_capital = said[0].isupper() and old.islower() and new.islower() and old != new
        return new[:1].upper() + new[1:] if keeps_capital else new


def _key(phrase: str) -> str:
    return " ".join(phrase.casefold().split())


def _whole_phrase(words: list[str]) -> str:
    before = f"(?<!{_LETTER})" if regex.match(_LETTER, words[0]) else ""
    after = f"(?!{_LETTER})" if regex.match(_LETTER, words[-1][-1]) else ""
    return before + r"\s+".join(map(regex.escape, words)) + after


def replace_words(result: Result, replacements: Mapping[str, str]) -> Result:
    """Replaces whole words and phrases, however they are capitalised."""
    result, replace = with_edits(result), Replacer(replacements)
    for _, group in groupby(result.segments, lambda segment: segment.who):
        turn = list(group)
        for segment, text in zip(turn, replace([each.text for each in turn]), strict=True):
            segment.text = text
    return with_edits(result)


def names_by_label(names: Mapping[str, str] | Sequence[str]) -> dict[str, str]:
    """Labels are in lower case. A list names the speakers, or the channels, in their order."""
    if isinstance(names, list | tuple):
        labels = {f"SPEAKER_{number:02}": name for number, name in enumerate(names)}
        names = labels | {f"Channel {number}": name for number, name in enumerate(names, 1)}
    _require_texts("names", names)
    assert isinstance(names, Mapping)
    return {_key(label): name for label, name in names.items() if name.strip()}


def rename_speakers(result: Result, names: Mapping[str, str] | Sequence[str]) -> Result:
    """`names` is a list in the order of first speaking, or a dict from labels to names."""
    result, by_label = with_edits(result), names_by_label(names)
    for segment in result.segments:
        for word in segment.words:
            if name := by_label.get(_key(word.speaker or "")):
                word["speaker"] = name
        if name := by_label.get(_key(segment.who)):
            segment["speaker"] = name
    result.turns = [
        Turn(turn.start, turn.end, by_label.get(_key(turn.speaker), turn.speaker))
        for turn in result.turns
    ]
    return result.with_segments(result.segments)
