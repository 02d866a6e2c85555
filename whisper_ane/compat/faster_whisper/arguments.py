"""faster-whisper's arguments, turned into whisper-ane's options and into `info`'s fields."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from whisper_ane.common.options import options_of
from whisper_ane.compat.adapting import warn_unused
from whisper_ane.compat.faster_whisper.results import TranscriptionOptions
from whisper_ane.compat.faster_whisper.vad import VadOptions
from whisper_ane.transcribe.options import TranscribeOptions

_RENAMED = {
    "log_prob_threshold": "logprob_threshold",
    "max_new_tokens": "sample_len",
    "vad_filter": "vad",
}
# Only these values of these arguments can be honoured. Each is faster-whisper's default.
_FIXED = {
    "length_penalty": 1,
    "repetition_penalty": 1,
    "no_repeat_ngram_size": 0,
    "prompt_reset_on_temperature": 0.5,
    "vad_parameters": None,
    "chunk_length": 30,
    "language_detection_threshold": 0.5,
    "language_detection_segments": 1,
}
_LARGEST_BATCH = 64


def warn_of_fixed(arguments: Mapping[str, Any]) -> None:
    for name, value in _FIXED.items():
        if arguments.get(name) not in (value, None):
            warn_unused(name)


def native_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    warn_of_fixed(arguments)
    renamed = {_RENAMED.get(name, name): value for name, value in arguments.items()}
    known = options_of(TranscribeOptions)
    options = {name: renamed[name] for name in renamed if name in known and name not in _FIXED}
    if options["beam_size"] in (1, None):  # that is a greedy search, which is quicker
        options["beam_size"] = options["patience"] = None
    if isinstance(options.get("batch_size"), int):
        options["batch_size"] = min(options["batch_size"], _LARGEST_BATCH)
    return options


def transcription_options(
    arguments: Mapping[str, Any], temperatures: list[float]
) -> TranscriptionOptions:
    values = {**arguments, "temperatures": temperatures}
    return TranscriptionOptions(*(values[field.name] for field in fields(TranscriptionOptions)))


def vad_options(arguments: Mapping[str, Any]) -> VadOptions | None:
    given = arguments["vad_parameters"]
    if isinstance(given, Mapping):
        return VadOptions(**given)
    if given is None and arguments["vad_filter"]:
        return VadOptions()
    return given
