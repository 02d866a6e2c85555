"""The cache in which macOS keeps the models that it has prepared for the Neural Engine."""

import sys
import time
from contextlib import suppress
from pathlib import Path

from whisper_ane.common.files import size_of
from whisper_ane.encoder.coreml.cache import Stage

_FOLDER_NAME = "com.apple.e5rt.e5bundlecache"
_MEMORY_SECONDS = 24 * 3600
_MISSES_THAT_MEAN_NEVER = 2  # one is an ordinary eviction


def folder_sizes() -> dict[Path, int]:
    """In bytes. Each program has a folder, and a Python's is named after its bundle or its file."""
    names = ("python", Path(sys.executable).name.lower())
    sizes = {}
    for folder in sorted((Path.home() / "Library/Caches").glob(f"*/{_FOLDER_NAME}")):
        if any(name in folder.parent.name.lower() for name in names):
            with suppress(OSError):  # macOS may be emptying it
                sizes[folder] = size_of(folder)
    return sizes


class CacheMisses:
    """Slow loads of a prepared model, in the last day and since its last quick load."""

    def __init__(self, first_stage: Stage) -> None:
        self._note = first_stage.note("cache-misses")

    def _recent(self) -> list[float]:
        return [when for when in self._note.read() or [] if time.time() - when < _MEMORY_SECONDS]

    def never_hits(self) -> bool:
        return len(self._recent()) >= _MISSES_THAT_MEAN_NEVER

    def add(self) -> None:
        if not self.never_hits():  # so that the verdict expires, and is put to the test again
            self._note.write([*self._recent(), time.time()])

    def clear(self) -> None:
        self._note.erase()
