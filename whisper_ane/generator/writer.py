"""A bundle while it is being written."""

import os
import shutil
from pathlib import Path
from typing import Any

from whisper_ane.bundle.bundle import GeneratedBundle
from whisper_ane.bundle.manifest import (
    MANIFEST,
    FileRecord,
    Manifest,
    MergedEncoder,
    ShortEncoder,
    joint_digest,
    record_files,
)
from whisper_ane.bundle.store import open_folder
from whisper_ane.common.control import Control
from whisper_ane.common.files import remove
from whisper_ane.generator.checkpoint import Checkpoint


class BundleWriter:
    def __init__(
        self,
        folder: Path,
        checkpoint: Checkpoint,
        source: dict[str, Any],
        options: dict[str, Any],
        control: Control,
    ) -> None:
        self.folder, self.checkpoint, self.options = folder, checkpoint, options
        self.mel_filters = checkpoint.mel_filters()
        self.fingerprint = checkpoint.fingerprint()
        self.packages: list[str] = []
        self.short_encoders: list[ShortEncoder] = []
        self.merged_encoders: list[MergedEncoder] = []
        self.wrong_units: list[str] = []
        self.divergences: dict[str, float] = {}
        self.total_steps: int | None = None
        self._source, self.control = source, control
        self._files: dict[str, FileRecord] = {}
        self.steps_begun = 0
        folder.mkdir()

    def report(self, step: str) -> None:
        self.steps_begun += 1
        total = self.total_steps and max(self.total_steps, self.steps_begun)  # a retry adds steps
        self.control.report("generate", self.steps_begun, total, step)

    def share(self, original: Path, name: str) -> None:
        """Makes `name` a second name for a file, or a copy on a disk that has no hard links."""
        remove(self.folder / name)
        try:
            os.link(original, self.folder / name)
        except OSError:
            shutil.copyfile(original, self.folder / name)

    def record(self, name: str) -> str:
        """Enters a finished file or package in the manifest, and returns its digest."""
        files = record_files(self.folder, name)
        self._files |= files
        return joint_digest(files)

    def discard(self, name: str) -> None:
        remove(self.folder / name)
        for file in list(self._files):
            if file.partition("/")[0] == name:
                del self._files[file]

    def save(self) -> GeneratedBundle:
        """Writes the manifest of what is there so far, and opens the bundle."""
        manifest = Manifest(
            self.checkpoint.description,
            self.fingerprint,
            self._source,
            self.options,
            self.packages,
            self._files,
            short_encoders=self.short_encoders,
            merged_encoders=self.merged_encoders,
            divergences=self.divergences,
            wrong_units=self.wrong_units,
        )
        (self.folder / MANIFEST).write_text(manifest.to_json())
        return open_folder(self.folder)
