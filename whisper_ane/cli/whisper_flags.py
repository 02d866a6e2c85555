"""Command lines written for `whisper` or `mlx_whisper`, whose defaults and rules differ."""

import argparse
import logging
import os
from collections.abc import Sequence
from typing import Any

from whisper_ane.common.options import options_of
from whisper_ane.transcribe.options import TranscribeOptions

_WHISPER_BEAM_SIZE = 5

log = logging.getLogger(__name__)


def add_whisper_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for openai-whisper's scripts")
    group.add_argument("--model-dir", help="the same as setting WHISPER_ANE_HOME")
    group.add_argument("--device", help="has no effect: see --encoder")


def apply_whisper_flags(arguments: argparse.Namespace) -> None:
    if arguments.device:
        log.warning("--device has no effect here: --encoder chooses where the model runs.")
    if arguments.model_dir:
        os.environ["WHISPER_ANE_HOME"] = arguments.model_dir


def with_implied_options(options: dict[str, Any]) -> dict[str, Any]:
    """Adds what an option depends on, where the API would ask for it."""
    options = dict(options)
    if _is_set(options, "patience"):
        options.setdefault("beam_size", _WHISPER_BEAM_SIZE)
    needs_words = _is_set(options, "hallucination_silence_threshold")
    if needs_words and not options.setdefault("word_timestamps", True):
        log.warning("hallucination_silence_threshold has no effect without word_timestamps.")
        del options["hallucination_silence_threshold"]
    return options


def _is_set(options: dict[str, Any], name: str) -> bool:
    return options_of(TranscribeOptions)[name].parse(options.get(name)) is not None


def fitted_to_languages(options: dict[str, Any], known: Sequence[str]) -> dict[str, Any]:
    """Like openai-whisper, an English-only model warns about another language and goes on."""
    if list(known) != ["en"]:
        return options
    options = dict(options)
    asked = options_of(TranscribeOptions)["language"].parse(options.get("language"))
    if asked and "en" not in asked:
        log.warning("This model knows only English, so --language %s has no effect.", asked[0])
        options["language"] = "en"
    if options.get("task") == "translate":
        log.warning("This model knows only English, so --task translate has no effect.")
        del options["task"]
    return options
