"""Compiled models, each at a path that its package's digest fixes."""

import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from whisper_ane.bundle.bundle import Bundle, Package
from whisper_ane.bundle.home import cache_folder, store_once
from whisper_ane.bundle.manifest import WEIGHTS_FILE, OptionalEncoder, joint_digest, record_files
from whisper_ane.common import machine
from whisper_ane.common.errors import CoreMLError, ModelError, StorageError
from whisper_ane.common.files import locked, publish, remove, replacing, size_of, stamp_of, writing

StageMessage = list[Any]  # a stage, as it goes to another process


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
    digest: str | None = None  # the package's, when that is what names the folder

    @classmethod
    def of(cls, package: Package, simulated: bool) -> "Stage":
        kind = "simulator" if simulated else "coreml"
        return cls(package.path, cache_folder(package.digest) / kind, simulated, package.digest)

    def to_message(self) -> StageMessage:
        return [str(self.package), str(self.folder), self.simulated, self.digest]

    @classmethod
    def from_message(cls, message: StageMessage) -> "Stage":
        package, folder, simulated, digest = message
        return cls(Path(package), Path(folder), simulated, digest)

    @cached_property
    def size(self) -> int:
        """In bytes. The compiled copy counts if the bundle has been removed meanwhile."""
        return size_of(self.package if self.package.exists() else self.compiled)

    @property
    def came_compiled(self) -> bool:
        return self.package.suffix == ".mlmodelc"

    @property
    def compiled(self) -> Path:
        return self.package if self.came_compiled else self.folder / "model.mlmodelc"

    def stamp(self) -> str:
        """Changes when the compiled copy does."""
        return json.dumps(stamp_of(self.compiled))

    def is_compiled(self) -> bool:
        if self.came_compiled:
            return True
        try:
            return (self.folder / "stamp").read_text() == self.stamp()
        except OSError:
            return False

    def compile(self, coremltools: Any) -> None:
        """Does nothing when a compiled copy is there."""
        if self.is_compiled():
            return
        with locked(self.folder / "compile.lock"), writing(self.compiled):
            if self.is_compiled():  # by the process that held the lock
                return
            draft = self.folder / "draft"
            remove(draft)
            draft.mkdir()
            try:
                made = self._compile_into(draft, coremltools)
                self._require_unchanged_package()
                for weights in made.rglob(WEIGHTS_FILE):
                    store_once(weights, f"{self.folder.name}/model.mlmodelc/**/{WEIGHTS_FILE}")
                publish(made, self.compiled)
            finally:
                remove(draft)
            (self.folder / "digest").write_text(self._compiled_digest())
            (self.folder / "stamp").write_text(self.stamp())

    def _compile_into(self, draft: Path, coremltools: Any) -> Path:
        made = draft / f"{self.package.stem}.mlmodelc"
        # The simulator cannot read what Apple's compiler writes.
        xcrun = None if self.simulated and machine.is_mac() else xcrun_path()
        if xcrun:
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

    def _require_unchanged_package(self) -> None:
        """Other weights must never be cached under this package's digest."""
        if self.digest and not Package(self.package, self.digest).is_unchanged():
            raise ModelError(
                f"{self.package} has changed since the model was loaded, or is damaged. Load the "
                "model again, or make it again with `whisper-ane generate --force`"
            )

    def _compiled_digest(self) -> str:
        return joint_digest(record_files(self.folder, self.compiled.name))

    def _is_damaged(self) -> bool:
        """Reads the whole compiled copy, so it is asked only after a load has failed."""
        try:
            return (self.folder / "digest").read_text() != self._compiled_digest()
        except OSError:
            return False

    def load(self, coremltools: Any, units: str) -> Any:
        """Only a damaged copy is compiled again, because macOS must then prepare it again too."""
        arguments = str(self.compiled), coremltools.ComputeUnit[units]
        try:
            return coremltools.models.CompiledMLModel(*arguments)
        except Exception:
            if not self._is_damaged():
                raise
        remove(self.folder / "stamp")
        self.compile(coremltools)
        return coremltools.models.CompiledMLModel(*arguments)

    def note(self, name: str) -> "Note":
        # An update of macOS empties its cache, and one program's entries may not serve another.
        owner = f"{platform.release()} {platform.version()} {os.path.realpath(sys.executable)}"
        return Note(self.folder / f"{name}-{hashlib.sha256(os.fsencode(owner)).hexdigest()[:16]}")


def to_messages(stages: Sequence[Stage]) -> list[StageMessage]:
    return [stage.to_message() for stage in stages]


@dataclass(frozen=True)
class Note:
    """Something that we have learnt about a stage, as JSON. Losing it only costs time."""

    path: Path

    def read(self) -> Any:
        try:
            return json.loads(self.path.read_text())
        except (OSError, ValueError):
            return None

    def write(self, value: Any) -> None:
        with suppress(StorageError), replacing(self.path) as draft:
            draft.write_text(json.dumps(value))

    def erase(self) -> None:
        with suppress(OSError):
            self.path.unlink()


@dataclass(frozen=True)
class Packages:
    """A model's Core ML packages, as entries of the cache."""

    full: list[Stage]  # in the order in which they run
    optional: list[tuple[OptionalEncoder, list[Stage]]]
    wrong_units: Sequence[str]

    @classmethod
    def of(cls, bundle: Bundle, simulated: bool) -> "Packages":
        full = [Stage.of(package, simulated) for package in bundle.packages()]
        optional = [
            (encoder, [Stage.of(package, simulated) for package in packages])
            for encoder, packages in bundle.optional_encoders()
        ]
        return cls(full, optional, bundle.wrong_units)

    @property
    def optional_stages(self) -> list[Stage]:
        return [stage for _, stages in self.optional for stage in stages]

    @property
    def all_stages(self) -> list[Stage]:
        return self.full + self.optional_stages
