"""Modules that were released under another name still import under it."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_NEW_NAMES = {
    "whisper_ane.control": "whisper_ane.common.control",
    "whisper_ane.diagnosis": "whisper_ane.cli.diagnosis",
    "whisper_ane.errors": "whisper_ane.common.errors",
    "whisper_ane.files": "whisper_ane.common.files",
    "whisper_ane.helper": "whisper_ane.common.processes",
    "whisper_ane.machine": "whisper_ane.common.machine",
    "whisper_ane.sample": "whisper_ane.audio.sample",
}


class MovedModules:
    """A finder and loader for `sys.meta_path`. Both names give the same module object."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _NEW_NAMES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(_NEW_NAMES[module.__name__])
