"""What the three adapters share: loading, warnings, errors, defaults, clips and arrays."""

import functools
import sys
import traceback
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import takewhile
from typing import Any

import numpy as np
import soxr
from numpy.typing import ArrayLike, NDArray
from tqdm import tqdm

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.convert import require_rate
from whisper_ane.audio.source import Audio, load_audio
from whisper_ane.bundle.languages import language_code
from whisper_ane.common.control import OnProgress, Progress
from whisper_ane.common.errors import AudioError, ModelError
from whisper_ane.common.files import StrPath
from whisper_ane.common.options import Number, Numbers
from whisper_ane.compat.names import resolve_model
from whisper_ane.kernels.operands import Floats
from whisper_ane.model import Model, load_model
from whisper_ane.transcribe.recording import Transcription

# What the peers do unasked, where whisper-ane's own defaults differ.
PEER_DEFAULTS = {
    "vad": False,
    "beam_size": None,
    "without_timestamps": False,
    "multilingual": False,
    "merge_frames": False,
}

_PRECISION = "a model's precision is set by `whisper-ane generate`"
_DEVICE = "the encoder runs on the Neural Engine where there is one, and the rest on the CPU"
_HOME = "models are kept in WHISPER_ANE_HOME"
_SPEECH_DETECTION = "speech detection has fixed settings"
_LANGUAGE_DETECTION = "language detection has fixed settings"
_LOOPS = "a window that repeats itself is retried instead"
_REASONS = {
    "fp16": _PRECISION,
    "compute_type": _PRECISION,
    "dtype": _PRECISION,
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


def ordered_runs(clip_timestamps: object) -> list[list[float]]:
    """The peers take clips in any order. `Model` reads forwards, so a step back starts a run."""
    edges = Numbers(Number(0)).parse("clip_timestamps", clip_timestamps or ()) or [0.0]
    runs: list[list[float]] = []
    for clip in (edges[at : at + 2] for at in range(0, len(edges), 2)):
        if clip[-1] < clip[0]:
            continue
        if not runs or clip[0] < runs[-1][-1]:
            runs.append([])
        runs[-1] += clip
    return runs


def transcriptions(model: Model, audio: Audio, given: Mapping[str, Any]) -> Iterator[Transcription]:
    """One for each run of clips. Each takes over the language and the text of the one before."""
    options = dict(given)
    runs = ordered_runs(options.pop("clip_timestamps"))
    if len(runs) > 1 and hasattr(audio, "read"):
        audio = load_audio(audio, track=options.pop("track", None))
    for run in runs:
        yield (transcription := model.segments(audio, clip_timestamps=run, **options))
        if run is runs[-1]:
            return
        result = transcription.result()
        if not options["multilingual"]:
            options["language"] = options.get("language") or result.language
        if options["condition_on_previous_text"] and not options.get("carry_initial_prompt"):
            earlier = model.tokenizer.encode_phrase(options.get("initial_prompt"))
            earlier += model.tokenizer.encode(result.text)
            options["initial_prompt"] = earlier[-prompt_tokens(model) :]


def prompt_tokens(model: Model) -> int:
    """How many a prompt has room for."""
    return model.dimensions.n_text_ctx // 2 - 1


def at_rate(samples: Floats, rate: int) -> Floats:
    """Resamples audio that was read at Whisper's rate."""
    if rate == SAMPLE_RATE:
        return samples
    return soxr.resample(samples, SAMPLE_RATE, require_rate(rate))


def with_length(array: ArrayLike, length: int, axis: int) -> NDArray[Any]:
    """Cut, or padded with zeros. An array's subclass is kept."""
    given = np.asanyarray(array)
    shape = list(given.shape)
    shape[axis] = length
    result = np.zeros_like(given, shape=shape)
    shared = min(length, given.shape[axis])
    np.moveaxis(result, axis, 0)[:shared] = np.moveaxis(given, axis, 0)[:shared]
    return result


def is_empty_array(audio: object) -> bool:
    """The peers give no text for it, where `Model` gives an error."""
    return getattr(audio, "shape", None) == (0,)
