"""`whisper-ane render`: saved transcripts to any format, without a model."""

import argparse

from whisper_ane.archive import Entry, render_files
from whisper_ane.archive.outputs import OutputOptions
from whisper_ane.cli.flags import given_options
from whisper_ane.cli.output_flags import add_output_flags, print_segment, print_summary
from whisper_ane.cli.terminal import complain

EXAMPLES = [
    "whisper-ane render talk.json -f docx --speaker-names Ann,Bob",
    "whisper-ane render talk.json -f srt,html --replacements fixes.txt",
    "whisper-ane render text/ -o public -f html --redact numbers",
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results", nargs="+", metavar="RESULT.json", help="ours or another tool's, or a folder"
    )
    output = add_output_flags(parser)
    output.add_argument("--audio", metavar="FILE", help="the recording for an html page to play")


def execute(arguments: argparse.Namespace) -> int:
    options = given_options(arguments, OutputOptions)
    report = render_files(arguments.results, audio=arguments.audio, on_file=_show, **options)
    for problem in report.problems:
        complain(problem)
    if any(entry.outputs or entry.error for entry in report):
        print_summary(report)
    return 0 if report.ok else 1


def _show(entry: Entry) -> None:
    if entry.error:
        complain(entry.error)
    for segment in entry.result.segments if entry.result and not entry.outputs else ():
        print_segment(segment, with_times=False, is_only_copy=True)
