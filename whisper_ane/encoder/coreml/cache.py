"""Compiled models, each at a path that its package's digest fixes."""

import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whisper_ane.bundle.bundle import Package
from whisper_ane.bundle.home import cache_folder
from whisper_ane.common import machine
from whisper_ane.common.errors import CoreMLError
from whisper_ane.common.files import locked, publish, remove, stamp_of, writing


def xcrun_path() -> str | None:
    """None on a Mac without developer tools, where xcrun would open a dialog that offers them."""
    selector = shutil.which("xcode-select")
    if selector and subprocess.run([selector, "-p"], capture_output=True).returncode:
        return None
    return shutil.which("xcrun")


@dataclass(frozen=True)
class Stage:
    """A package's entry in the cache."""

    package: Path
    folder: Path
    simulated: bool

    @classmethod
    def of(cls, package: Package, simulated: bool) -> "Stage":
        kind = "simulator" if simulated else "coreml"
        return cls(package.path, cache_folder(package.digest) / kind, simulated)

    def to_message(self) -> list[Any]:
        return [str(self.package), str(self.folder), self.simulated]

    @classmethod
    def from_message(cls, message: list[Any]) -> "Stage":
        return cls(Path(message[0]), Path(message[1]), message[2])

    @property
    def came_compiled(self) -> bool:
        return self.package.suffix == ".mlmodelc"

    @property
    def compiled(self) -> Path:
        return self.package if self.came_compiled else self.folder / "model.mlmodelc"

    def is_compiled(self) -> bool:
        with suppress(OSError):
            return self.came_compiled or (self.folder / "stamp").read_text() == self._stamp()
        return False

    def compile(self, coremltools: Any, again: bool = False) -> None:
        """Does nothing when a sound copy is there, unless asked to do it `again`."""
        if self.came_compiled or (self.is_compiled() and not again):
            return
        with locked(self.folder / "compile.lock"), writing(self.compiled):
            if self.is_compiled() and not again:
                return
            draft = self.folder / "draft"
            remove(draft)
            draft.mkdir()
            try:
                publish(self._compile_into(draft, coremltools), self.compiled)
            finally:
                remove(draft)
            (self.folder / "stamp").write_text(self._stamp())

    def _compile_into(self, draft: Path, coremltools: Any) -> Path:
        made = draft / f"{self.package.stem}.mlmodelc"
        # The simulator cannot read what Apple's compiler writes.
        if not (self.simulated and machine.is_mac()) and (xcrun := xcrun_path()):
            command = [xcrun, "coremlc", "compile", str(self.package), str(draft)]
            if subprocess.run(command, capture_output=True).returncode == 0 and made.is_dir():
                return made
            remove(made)  # coremltools would nest its result inside
        try:
            coremltools.utils.compile_model(str(self.package), str(made))
        except OSError:
            raise
        except Exception as error:
            raise CoreMLError(f"{self.package.name} does not compile: {error}") from error
        return made

    def _stamp(self) -> str:
        return json.dumps(stamp_of(self.compiled))

    @property
    def _warm_mark(self) -> Path:
        # An update of macOS empties its cache, and one program's entries may not serve another.
        owner = f"{platform.release()} {platform.version()} {os.path.realpath(sys.executable)}"
        return self.folder / f"ane-{hashlib.sha256(os.fsencode(owner)).hexdigest()[:16]}"

    def is_warm(self) -> bool:
        """Whether macOS has specialized this very copy for the Neural Engine, as far as we know."""
        with suppress(OSError):
            return self._warm_mark.read_text() == self._stamp()
        return False

    def mark_warm(self, warm: bool) -> None:
        with suppress(OSError):
            if warm:
                self._warm_mark.write_text(self._stamp())
            else:
                self._warm_mark.unlink()

    def load(self, coremltools: Any, units: str) -> Any:
        """Compiles when needed, and once more if the cached copy turns out to be damaged."""
        was_cached = self.is_compiled() and not self.came_compiled
        self.compile(coremltools)
        arguments = str(self.compiled), coremltools.ComputeUnit[units]
        try:
            return coremltools.models.CompiledMLModel(*arguments)
        except Exception:
            if not was_cached:
                raise
        self.compile(coremltools, again=True)
        return coremltools.models.CompiledMLModel(*arguments)
