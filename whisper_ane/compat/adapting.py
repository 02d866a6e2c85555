"""What the three adapters share: loading, warnings, and the errors that their callers catch."""

import functools
import sys
import traceback
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import takewhile
from typing import Any

from tqdm import tqdm

from whisper_ane.bundle.languages import language_code
from whisper_ane.common.control import OnProgress, Progress
from whisper_ane.common.errors import AudioError, ModelError
from whisper_ane.common.files import StrPath
from whisper_ane.compat.names import resolve_model
from whisper_ane.model import Model, load_model

_PRECISION = "a model's precision is set by `whisper-ane generate`"
_DEVICE = "the encoder runs on the Neural Engine where there is one, and the rest on the CPU"
_HOME = "models are kept in WHISPER_ANE_HOME"
_SPEECH_DETECTION = "speech detection has fixed settings"
_LANGUAGE_DETECTION = "language detection has fixed settings"
_LOOPS = "a window that repeats itself is retried instead"
_REASONS = {
    "fp16": _PRECISION,
    "compute_type": _PRECISION,
    "device": _DEVICE,
    "device_index": _DEVICE,
    "download_root": _HOME,
    "cache_dir": _HOME,
    "output_dir": _HOME,
    "in_memory": "weights are mapped from their file",
    "revision": "use `whisper-ane generate --revision`",
    "use_auth_token": "set HF_TOKEN instead",
    "vad_parameters": _SPEECH_DETECTION,
    "language_detection_segments": _LANGUAGE_DETECTION,
    "language_detection_threshold": _LANGUAGE_DETECTION,
    "repetition_penalty": _LOOPS,
    "no_repeat_ngram_size": _LOOPS,
    "length_penalty": "scores are divided by length",
    "chunk_length": "a window is up to 30 s",
    "hallucination_silence_threshold": "it needs word_timestamps",
    "prompt": "use initial_prompt",
    "language": "this model knows only English",
    "task": "this model knows only English",
    "multilingual": "this model knows only English",
}


class _AudioError(AudioError, RuntimeError):
    """openai-whisper raises RuntimeError for audio that it cannot read."""


class _ModelError(ModelError, RuntimeError, ValueError):
    """For an unknown model, openai-whisper raises RuntimeError and faster-whisper ValueError."""


@contextmanager
def familiar_errors() -> Iterator[None]:
    try:
        yield
    except AudioError as error:
        raise _AudioError(str(error)) from None
    except ModelError as error:
        raise _ModelError(str(error)) from None


@functools.cache
def warn_unused(name: str) -> None:
    """Once per process. A Python warning shows without any set-up of logging."""
    reason = f": {_REASONS[name]}" if name in _REASONS else ""
    warnings.warn(f"{name} has no effect in whisper-ane{reason}.", stacklevel=_caller_level())


def _caller_level() -> int:
    """The `stacklevel` at which a warning points to the user's own line."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
    modules = (frame.f_globals.get("__name__", "") for frame in frames)
    return 1 + len(list(takewhile(lambda name: name.startswith("whisper_ane."), modules)))


def warn_if_set(**arguments: object) -> None:
    for name, value in arguments.items():
        if value and str(value) not in ("auto", "default"):
            warn_unused(name)


def open_model(name: StrPath, threads: int | None = None, may_download: bool = True) -> Model:
    with familiar_errors():
        return load_model(resolve_model(name, may_download=may_download), threads=threads)


@contextmanager
def progress_bar(is_shown: bool) -> Iterator[OnProgress]:
    with tqdm(unit="s", disable=not is_shown) as bar:

        def show(progress: Progress) -> None:
            if progress.stage == "transcribe":
                bar.total = round(progress.total) if progress.total else None
                bar.update(round(progress.done) - bar.n)

        yield show


def is_multilingual(model: Model) -> bool:
    return model.languages != ["en"]


def usable_options(model: Model, given: Mapping[str, Any]) -> dict[str, Any]:
    """Without the options that the peers pass over in silence, and that `Model` would refuse."""
    options = dict(given)
    unused = ["fp16"]
    if not options.get("word_timestamps"):
        unused.append("hallucination_silence_threshold")
    if not is_multilingual(model):
        if options.get("language") and language_code(options["language"]) != "en":
            unused.append("language")
        if options.get("task") == "translate":
            unused.append("task")
        if options.get("multilingual"):
            unused.append("multilingual")
    for name in unused:
        if options.pop(name, None) is not None:
            warn_unused(name)
    return options
