"""Where `run` keeps an input's journal, and the key under which that may be resumed."""

import argparse
import hashlib
import json
import os
from pathlib import Path
from typing import Any

from whisper_ane.cli.inputs import STDIN
from whisper_ane.common.files import digest_of
from whisper_ane.common.options import Number, options_of
from whisper_ane.model import Model
from whisper_ane.transcribe.journal import Journal
from whisper_ane.transcribe.options import TranscribeOptions

# The options that `run` had flags for in release 0.1.0.
_FIRST_RELEASE_OPTIONS = """
    append_punctuations batch_size beam_size best_of carry_initial_prompt channels clip_timestamps
    compression_ratio_threshold condition_on_previous_text hallucination_silence_threshold hotwords
    initial_prompt language length_penalty logprob_threshold multilingual no_speech_threshold
    patience prefix prepend_punctuations seed suppress_tokens task temperature track vad
    without_timestamps word_timestamps
"""


def open_journal(
    audio: str, stem: Path, model: Model, options: dict[str, Any], arguments: argparse.Namespace
) -> Journal | None:
    """The journal beside the outputs at `stem`. None for an input that cannot be read twice."""
    if audio == STDIN or not os.path.isfile(audio):
        return None
    try:
        digest = digest_of(Path(audio))
    except OSError:
        return None  # the transcription will say what is wrong
    made_with = [model.identity, model.encoder, model.kernels]
    changed = changed_options(options)
    key = _hash([digest, *made_with, changed])
    earlier_keys = []
    if changed.keys() <= set(_FIRST_RELEASE_OPTIONS.split()) and not arguments.hotwords_file:
        typed = _as_in_first_release(options, arguments)
        earlier_keys.append(_hash([digest, "0.1.0", *made_with, typed]))
    name = hashlib.sha256(os.fsencode(stem.name)).hexdigest()[:16]
    return Journal(stem.with_name(f".whisper-ane-{name}.journal"), key, earlier_keys)


def changed_options(options: dict[str, Any]) -> dict[str, Any]:
    """Those that differ from their defaults, so that a release may add options freely."""
    changed = {}
    for name, value in options.items():
        option = options_of(TranscribeOptions)[name]
        if option.parse(value) != option.parse(option.default):
            changed[name] = option.parse(value)
    return changed


def _as_in_first_release(options: dict[str, Any], arguments: argparse.Namespace) -> dict[str, Any]:
    """Its key held each flag as it was typed, except that numbers were parsed."""
    typed = {}
    for name in options.keys() & _FIRST_RELEASE_OPTIONS.split():
        option, value = options_of(TranscribeOptions)[name], options[name]
        typed[name] = option.parse(value) if isinstance(option.kind, Number) else value
    if "hotwords" in typed:
        typed["hotwords"] = ",".join(arguments.hotwords).split(",")
    return typed


def _hash(parts: list[Any]) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
