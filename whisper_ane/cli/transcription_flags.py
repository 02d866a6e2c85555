"""The transcription options as flags, for `run` and `listen`."""

import argparse
import logging
import re
from collections.abc import Collection
from typing import Any

from whisper_ane.cli.flags import add_option_flags, given_options
from whisper_ane.common.files import read_text
from whisper_ane.common.options import Number, options_of
from whisper_ane.output import read_replacements
from whisper_ane.transcribe.options import TranscribeOptions

# How --help groups the options. Any option that is not named here goes under "decoding".
_GROUPS = {
    "what is said": """language task initial_prompt multilingual carry_initial_prompt
        condition_on_previous_text hotwords""",
    "dictation": "dictation dictation_commands text_before text_after pattern choices replacements",
    "speakers": "diarize min_speakers max_speakers speaker_model",
    "audio": "vad channels track clip_timestamps",
    "word times": """word_timestamps prepend_punctuations append_punctuations
        hallucination_silence_threshold""",
}
# A file has its own sample rate, `voices` stores voices, and two mean more at a terminal.
_NOT_FLAGS = {"sample_rate", "voices", "verbose", "temperature"}
_WHISPER_BEAM_SIZE = 5

log = logging.getLogger(__name__)


def add_transcription_flags(
    parser: argparse.ArgumentParser, definition: type, without: Collection[str] = ()
) -> None:
    remaining = [name for name in options_of(definition) if name not in {*_NOT_FLAGS, *without}]
    for title, members in _GROUPS.items():
        names = [name for name in members.split() if name in remaining]
        remaining = [name for name in remaining if name not in names]
        group = parser.add_argument_group(title)
        add_option_flags(group, definition, names)
        if "hotwords" in names:
            group.add_argument("--hotwords-file", metavar="FILE", help="hotwords, a phrase a line")
    group = parser.add_argument_group("decoding")
    group.add_argument("--temperature", default=0, metavar="N", help="of the first attempt (0)")
    group.add_argument(
        "--temperature-increment-on-fallback",
        default="0.2",
        metavar="N",
        help="added for each retry, up to 1; None turns retries off (0.2)",
    )
    add_option_flags(group, definition, remaining)


def given_transcription_options(arguments: argparse.Namespace, definition: type) -> dict[str, Any]:
    """Keywords for the API, which checks them."""
    given = given_options(arguments, definition)
    options = {name: value for name, value in given.items() if name not in _NOT_FLAGS}
    options["temperature"] = _temperatures(arguments)
    for name in options.keys() & {"hotwords", "choices"}:
        options[name] = re.split("[,，、]", ",".join(options[name]))
    for name in options.keys() & {"replacements", "dictation_commands"}:
        options[name] = read_replacements(options[name])
    if arguments.hotwords_file:
        lines = read_text(arguments.hotwords_file).splitlines()
        options["hotwords"] = [*options.get("hotwords", []), *lines]
    _add_implied(options)
    return options


def _temperatures(arguments: argparse.Namespace) -> list[float]:
    first = Number(0, 100).parse("temperature", arguments.temperature)
    increment = arguments.temperature_increment_on_fallback
    if increment.lower() == "none":
        return [first]
    step = Number(0, 100).parse("temperature_increment_on_fallback", increment)
    if step == 0:
        return [first]
    Number(0.001, 100).parse("temperature_increment_on_fallback", step)
    retries = max(0, int((1 - first) / step + 1e-6))
    return [round(first + step * attempt, 6) for attempt in range(retries + 1)]


def _add_implied(options: dict[str, Any]) -> None:
    """As in openai-whisper, a flag brings what it depends on, where the API would ask for it."""

    def is_set(name: str) -> bool:
        return options_of(TranscribeOptions)[name].parse(options.get(name)) is not None

    if is_set("patience"):
        options.setdefault("beam_size", _WHISPER_BEAM_SIZE)
    needs_words = is_set("hallucination_silence_threshold")
    if needs_words and not options.setdefault("word_timestamps", True):
        log.warning("--hallucination-silence-threshold has no effect without --word-timestamps.")
        del options["hallucination_silence_threshold"]
