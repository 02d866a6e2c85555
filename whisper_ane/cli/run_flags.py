"""The flags of `run`: openai-whisper's, and a few more."""

import argparse
from typing import Any

from whisper_ane.cli.flags import (
    add_runtime_flags,
    add_speech_flags,
    add_switch,
    given_options,
    optional,
)
from whisper_ane.decoder.options import require_number
from whisper_ane.output import FORMATS
from whisper_ane.transcribe.options import TranscribeOptions


def _formats(text: str) -> list[str]:
    chosen = [
        name for part in text.lower().split(",") for name in (FORMATS if part == "all" else [part])
    ]
    if not set(chosen) <= set(FORMATS):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(FORMATS)}, all")
    return chosen


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("audio", nargs="+", help="files, folders, or - for stdin")
    add_runtime_flags(parser)
    add_speech_flags(parser)
    _add_output_flags(parser)
    _add_audio_flags(parser)
    _add_search_flags(parser)
    group = parser.add_argument_group("for openai-whisper's scripts")
    group.add_argument("--model-dir", help="the same as setting WHISPER_ANE_HOME")
    group.add_argument("--device", help="has no effect: see --encoder")
    add_switch(group, "--fp16", "has no effect: see `generate --decoder-weights`")


def _add_output_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("output")
    add = group.add_argument
    add(
        "--output-format", "-f", type=_formats, action="extend", help=f"{', '.join(FORMATS)} or all"
    )
    add("--output-dir", "-o", help="where files go (.); alone, it means every format")
    add("--skip-existing", action="store_true", help="pass over inputs whose files are all there")
    add("--timings", action="store_true", help="report the time that each stage took")
    add_switch(group, "--verbose", "True adds times to stdout; False leaves stdout empty")
    group = parser.add_argument_group("words and subtitles", argument_default=argparse.SUPPRESS)
    add = group.add_argument
    add_switch(group, "--word-timestamps", "time each word (on by default for srt and vtt)")
    add_switch(group, "--highlight-words", "underline each word as it is spoken")
    add("--max-line-width", type=optional(int), help="characters (42)")
    add("--max-line-count", type=optional(int), help="lines in a subtitle (2)")
    add("--max-words-per-line", type=optional(int))
    add("--prepend-punctuations", help="marks that join the next word")
    add("--append-punctuations", help="marks that join the word before")
    add(
        "--hallucination-silence-threshold",
        type=optional(float),
        help="drop odd text between silences this long",
    )


def _add_audio_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("audio", argument_default=argparse.SUPPRESS)
    add_switch(group, "--vad", "detect speech (on); --no-vad goes window by window as whisper does")
    group.add_argument(
        "--channels", choices=("mix", "separate"), help="separate labels each channel"
    )
    group.add_argument("--track", type=int, help="an audio track, from 0 (the file's default)")
    group.add_argument("--clip-timestamps", help="start,end,start,end... in seconds")


def _add_search_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("search", argument_default=argparse.SUPPRESS)
    add, whole, real = group.add_argument, optional(int), optional(float)
    add("--beam-size", type=whole, help="greedy unless given")
    add("--patience", type=real, help="finished candidates to wait for, per beam (1)")
    add("--length-penalty", type=real, help="0 to 1; by default, scores are divided by length")
    add("--temperature", type=float, default=0.0, help="of the first attempt (0)")
    add(
        "--temperature-increment-on-fallback", type=real, default=0.2, help="None: no retries (0.2)"
    )
    add("--best-of", type=whole, help="samples per attempt above temperature 0 (1)")
    add("--seed", type=int, help="for sampling (0)")
    add("--compression-ratio-threshold", type=real, help="retry text that compresses more (2.4)")
    add("--logprob-threshold", type=real, help="retry text that is less likely (-1)")
    add("--no-speech-threshold", type=real, help="unlikely text above this is silence (0.6)")
    add("--suppress-tokens", help="token numbers; -1 is the usual symbols (-1)")
    add("--prefix", help="text that the transcript is known to begin with")
    add("--batch-size", type=int, help="windows decoded together")
    add_switch(group, "--without-timestamps", "decode text only")


def transcribe_options(arguments: argparse.Namespace) -> dict[str, Any]:
    options = given_options(arguments, TranscribeOptions)
    options.pop("verbose", None)
    first, step = arguments.temperature, arguments.temperature_increment_on_fallback
    require_number("temperature", first, 0, 100)
    require_number("temperature_increment_on_fallback", step or None, 0.01, 1)
    retries = max(0, int((1 - first) / step + 1e-6)) if step else 0
    options["temperature"] = [round(first + (step or 0) * i, 6) for i in range(retries + 1)]
    return options
