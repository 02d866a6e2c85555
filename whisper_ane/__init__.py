"""Whisper speech-to-text for Apple Silicon: a Core ML encoder and a fast CPU decoder."""

import importlib
import logging
from typing import TYPE_CHECKING, Any

from whisper_ane.common.errors import (
    AudioError,
    Cancelled,
    CoreMLError,
    ModelError,
    OptionError,
    StorageError,
    WhisperAneError,
)

if TYPE_CHECKING:
    from whisper_ane.archive import Entry, Hit, Report, render_files, search
    from whisper_ane.audio.source import load_audio
    from whisper_ane.common.control import Progress, Timings
    from whisper_ane.common.processes import freeze_support
    from whisper_ane.decoder.cache import EncodedWindow
    from whisper_ane.decoder.options import DecodingResult
    from whisper_ane.editor import Editor, edit
    from whisper_ane.generator import export, generate
    from whisper_ane.live.stream import LiveStream
    from whisper_ane.live.utterance import Update
    from whisper_ane.model import Model, load_model
    from whisper_ane.output import (
        load_result,
        redact,
        rename_speakers,
        render,
        replace_words,
        talk_time,
    )
    from whisper_ane.speakers.voices import Voices
    from whisper_ane.transcribe.results import Result, Segment, Skipped, Turn, Word

__version__ = "0.2.0"

# Imported on first use, so that child processes and quick commands start quickly.
_HOMES = {
    "archive": ("Entry", "Hit", "Report", "render_files", "search"),
    "audio.source": ("load_audio",),
    "common.control": ("Progress", "Timings"),
    "decoder.cache": ("EncodedWindow",),
    "decoder.options": ("DecodingResult",),
    "editor": ("Editor", "edit"),
    "generator": ("export", "generate"),
    "common.processes": ("freeze_support",),
    "model": ("Model", "load_model"),
    "output": ("load_result", "redact", "rename_speakers", "render", "replace_words", "talk_time"),
    "live.stream": ("LiveStream",),
    "live.utterance": ("Update",),
    "speakers.voices": ("Voices",),
    "transcribe.results": ("Result", "Segment", "Skipped", "Turn", "Word"),
}

__all__ = [
    "AudioError", "Cancelled", "CoreMLError", "DecodingResult", "Editor", "EncodedWindow", "Entry",
    "Hit", "LiveStream", "Model", "ModelError", "OptionError", "Progress", "Report", "Result",
    "Segment", "Skipped", "StorageError", "Timings", "Turn", "Update", "Voices", "WhisperAneError",
    "Word", "edit", "export", "freeze_support", "generate", "load_audio", "load_model",
    "load_result", "redact", "rename_speakers", "render", "render_files", "replace_words", "search",
    "talk_time",
]  # fmt: skip

logging.getLogger(__name__).addHandler(logging.NullHandler())


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
