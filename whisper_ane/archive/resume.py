"""Going on after an interruption: each input's journal, and the inputs that were finished."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from whisper_ane.common.files import remove
from whisper_ane.common.options import Number, options_of
from whisper_ane.transcribe.journal import Journal
from whisper_ane.transcribe.options import TranscribeOptions

if TYPE_CHECKING:
    from whisper_ane.model import Model

# These change nothing that a journal holds.
_NOT_IN_KEY = {"batch_size", "verbose", "voices"}


def journal_path(stem: Path) -> Path:
    name = hashlib.sha256(os.fsencode(stem.name)).hexdigest()[:16]
    return stem.with_name(f".whisper-ane-{name}.journal")


def open_journal(stem: Path, digest: str, model: "Model", given: Mapping[str, Any]) -> Journal:
    """The journal beside the outputs at `stem`, of the recording with that digest."""
    path, job = journal_path(stem), [digest, model.identity, model.encoder, model.kernels]
    earlier_keys = _keys_of_release(job, given) if os.path.exists(path) else ()
    return Journal(path, key_of([2, *job, changed_options(given)]), earlier_keys)


def changed_options(given: Mapping[str, Any], **other_defaults: object) -> dict[str, Any]:
    """Those that differ from their defaults, so that a release may add options freely."""
    changed = {}
    for name in given.keys() - _NOT_IN_KEY:
        option = options_of(TranscribeOptions)[name]
        value = option.parse(given[name])
        if value != option.parse(other_defaults.get(name, option.default)):
            changed[name] = value
    return changed


def _keys_of_release(job: list[str], given: Mapping[str, Any]) -> Iterator[str]:
    """The migration from 0.1.0, whose key held the batch size, and had two forms."""
    changed = changed_options(given, beam_size=None, without_timestamps=False, multilingual=False)
    # The older form held each option as it was typed, except that numbers were parsed.
    typed = {}
    for name in given.keys() - _NOT_IN_KEY:
        option = options_of(TranscribeOptions)[name]
        typed[name] = option.parse(given[name]) if isinstance(option.kind, Number) else given[name]
    for batch in [{}, *({"batch_size": size} for size in range(1, 65))]:
        yield key_of([*job, changed | batch])
        yield key_of([job[0], "0.1.0", *job[1:], typed | batch])


def key_of(parts: list[Any]) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


class FinishedList:
    """The keys of the inputs that a run has finished. The file outlives only an interrupted run.

    Without it work is only done again, so no failure here is an error.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / ".whisper-ane-finished"
        self._keys: set[str] = set()
        with suppress(OSError, UnicodeError):
            self._keys = set(self._path.read_text("ascii").split())

    def __bool__(self) -> bool:
        return bool(self._keys)

    def __contains__(self, key: str) -> bool:
        return key in self._keys

    def add(self, key: str) -> None:
        with suppress(OSError), self._path.open("a", encoding="ascii") as file:
            file.write(f"\n{key}")

    def discard(self) -> None:
        with suppress(OSError):
            remove(self._path)
