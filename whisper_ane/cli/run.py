"""`whisper-ane run`: files and folders to text."""

import argparse
import logging
import os
from functools import partial

from whisper_ane.archive.folder import ArchiveOptions, FolderJob
from whisper_ane.archive.inputs import STDIN
from whisper_ane.archive.report import Entry
from whisper_ane.cli import flags, terminal
from whisper_ane.cli.output_flags import add_output_flags, print_segment, print_summary
from whisper_ane.cli.transcription_flags import add_transcription_flags, given_transcription_options
from whisper_ane.common.control import Control
from whisper_ane.common.errors import OptionError
from whisper_ane.transcribe.options import TranscribeOptions
from whisper_ane.transcribe.results import Result, Segment

EXAMPLES = [
    "whisper-ane run talk.m4a                         # text on stdout",
    "whisper-ane run talk.mp4 -f srt --model turbo    # writes talk.srt",
    "whisper-ane run talks/ -o text --skip-existing --table talks.csv",
]
COMMON_FLAGS = [
    "--model", "--language", "--output-format", "--output-dir", "--hotwords",
    "--word-timestamps", "--diarize", "--skip-existing",
]  # fmt: skip
_FILES_READ = ("model", "speaker_model", "hotwords_file", "replacements", "dictation_commands")

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("audio", nargs="+", help="files, folders, or - for stdin")
    flags.add_runtime_flags(parser)
    output = add_output_flags(parser)
    flags.add_switch(output, "--verbose", "True adds times to stdout; False leaves stdout empty")
    output.add_argument("--timings", action="store_true", help="report the time of each stage")
    output.add_argument("--debug", action="store_true", help="show what became of each window")
    group = parser.add_argument_group("many files")
    flags.add_option_flags(group, ArchiveOptions, ["skip_existing", "table", "cluster"])
    add_transcription_flags(parser, TranscribeOptions, without=["replacements"])
    group = parser.add_argument_group("for openai-whisper's scripts")
    group.add_argument("--model-dir", help="the same as setting WHISPER_ANE_HOME")
    group.add_argument("--device", help="has no effect: see --encoder")


def execute(arguments: argparse.Namespace) -> int:
    if arguments.debug:
        if "redact" in arguments:
            raise OptionError("--debug may show words that --redact removes. Choose one of them.")
        terminal.show_debug_lines()
    if arguments.device:
        log.warning("--device has no effect here: --encoder chooses where the model runs.")
    if arguments.model_dir:
        os.environ["WHISPER_ANE_HOME"] = arguments.model_dir
    if STDIN in arguments.audio:
        terminal.require_piped_stdin("Name a file, or use `whisper-ane listen`.")
    options = flags.given_options(arguments, ArchiveOptions)
    options |= given_transcription_options(arguments, TranscribeOptions)
    verbose = getattr(arguments, "verbose", None)
    if verbose is False and not ("table" in options or arguments.timings):
        options.setdefault("output_dir", ".")  # else the text would go nowhere

    def show_segment(_: Entry, segment: Segment) -> None:
        if verbose is not False:
            print_segment(segment, bool(verbose), not (job.outputs.formats or "table" in options))

    def show_file(entry: Entry) -> None:
        bars.close()
        if entry.error:
            terminal.complain(entry.error)
        elif entry.result and arguments.timings:
            terminal.say(_describe_timings(entry.result))

    with terminal.ProgressBars() as bars:
        also_read = [vars(arguments).get(name) for name in _FILES_READ]
        job = FolderJob(arguments.audio, options, Control(bars), show_segment, show_file, also_read)
        for problem in job.report.problems:
            terminal.complain(problem)
        load = partial(flags.load_named_model, **flags.model_settings(arguments))
        try:
            job.run(lambda: flags.open_model(arguments), load)
        finally:
            print_summary(job.report)
    return 0 if job.report.ok else 1


def _describe_timings(result: Result) -> str:
    stages = result.timings.to_dict()
    windows, tokens = stages.pop("windows"), stages.pop("tokens")
    lines = [f"{name.replace('_', ' '):<17}{seconds:8.3f} s" for name, seconds in stages.items()]
    speed = result.duration / max(stages["total"], 1e-6)
    encoder = " ".join([result.encoder, *result.compute_units])
    lines.append(
        f"{result.duration:.1f} s of audio at {speed:.1f} times real time: "
        f"{windows} windows, {tokens} tokens, encoder {encoder}"
    )
    return "\n".join(lines)
