"""The output flags that `run`, `align` and `render` share, and printing their results."""

import argparse

from whisper_ane.archive.outputs import OutputOptions
from whisper_ane.archive.report import Report
from whisper_ane.cli.flags import add_option_flags, add_overwrite_flag
from whisper_ane.cli.terminal import print_result, say
from whisper_ane.common.options import options_of
from whisper_ane.output.formats import clock, line_of
from whisper_ane.transcribe.results import Segment


def add_output_flags(parser: argparse.ArgumentParser) -> "argparse._ArgumentGroup":
    """Returns the "output" group, for a command's own flags."""
    output = parser.add_argument_group("output")
    output.add_argument(
        "--output-format",
        "-f",
        dest="formats",
        metavar="FORMAT",
        action="append",
        help=options_of(OutputOptions)["formats"].help,
    )
    add_option_flags(output, OutputOptions, ["output_dir", "output_name", "no_audio"])
    add_overwrite_flag(output)
    group = parser.add_argument_group("subtitles", argument_default=argparse.SUPPRESS)
    add = group.add_argument
    add("--max-line-width", type=_limit, metavar="N", help="characters (42)")
    add("--max-line-count", type=_limit, metavar="N", help="lines in a subtitle (2)")
    add("--max-words-per-line", type=_limit, metavar="N")
    add_option_flags(group, OutputOptions, ["highlight_words", "max_cps"])
    group = parser.add_argument_group("corrections")
    add_option_flags(group, OutputOptions, ["replacements", "speaker_names", "redact"])
    return output


def _limit(text: str) -> str | None:
    """As in openai-whisper, 0 is no limit."""
    return None if text == "0" else text


def print_segment(segment: Segment, with_times: bool, is_only_copy: bool) -> None:
    times = f"[{clock(segment.start)} --> {clock(segment.end)}] " if with_times else ""
    print_result(times + line_of(segment), is_only_copy)


def print_summary(report: Report) -> None:
    if report.is_of_many and (not report.entries or len(report.unfinished) < len(report)):
        say(str(report))
