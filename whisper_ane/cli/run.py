"""`whisper-ane run`: files and folders to text."""

import argparse
import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.source import missing_file
from whisper_ane.cli import existing, terminal, whisper_flags
from whisper_ane.cli.cluster import Cluster
from whisper_ane.cli.flags import add_runtime_flags, add_switch, model_settings, open_model
from whisper_ane.cli.inputs import STDIN, Input, find_inputs
from whisper_ane.cli.outputs import Outputs, add_output_flags
from whisper_ane.cli.report import Report, warn_about_skipped_sound
from whisper_ane.cli.resume import open_journal
from whisper_ane.cli.terminal import ProgressBars, complain, say
from whisper_ane.cli.transcription_flags import add_transcription_flags, given_transcription_options
from whisper_ane.common.control import Control
from whisper_ane.common.errors import AudioError, CoreMLError, OptionError, StorageError
from whisper_ane.output.formats import clock
from whisper_ane.speakers.models import find_embedding_model
from whisper_ane.transcribe.journal import Journal
from whisper_ane.transcribe.options import TranscribeOptions, transcribe_options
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

# These end one input, and the others go on.
_INPUT_ERRORS = (AudioError, StorageError, CoreMLError)

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("audio", nargs="+", help="files, folders, or - for stdin")
    add_runtime_flags(parser)
    output = add_output_flags(parser)
    add_switch(output, "--verbose", "True adds times to stdout; False leaves stdout empty")
    output.add_argument("--timings", action="store_true", help="report the time of each stage")
    output.add_argument("--debug", action="store_true", help="show what became of each window")
    add = parser.add_argument_group("many files").add_argument
    add("--skip-existing", action="store_true", help="skip inputs whose files are all there")
    add("--table", metavar="FILE", help="write a CSV file with a row for each input")
    add("--cluster", metavar="ADDRESS", help="share the files among a Dask scheduler's workers")
    add_transcription_flags(parser, TranscribeOptions)
    whisper_flags.add_whisper_flags(parser)


def execute(arguments: argparse.Namespace) -> int:
    if arguments.debug:
        terminal.show_debug_lines()
    whisper_flags.apply_whisper_flags(arguments)
    return _Run(arguments).execute()


class _Run:
    def __init__(self, arguments: argparse.Namespace) -> None:
        """Wrong usage shows here, before anything slow."""
        self._arguments = arguments
        self._verbose: bool | None = getattr(arguments, "verbose", None)
        table = Path(arguments.table).expanduser() if arguments.table else None
        shows_nothing = self._verbose is False and not (table or arguments.timings)
        is_diarizing = getattr(arguments, "diarize", False)
        has_speakers = is_diarizing or getattr(arguments, "channels", "").lower() == "separate"
        self._outputs = outputs = Outputs(arguments, has_speakers, files_wanted=shows_nothing)
        outputs.stdout_is_only_copy &= table is None
        if arguments.skip_existing and not outputs.formats:
            raise OptionError("--skip-existing looks for output files. Add --output-format.")
        self._options = _checked_options(arguments, outputs.needs_words)
        self._search = find_inputs(arguments.audio, outputs.name)
        if arguments.skip_existing:
            existing.avoid_others_outputs(outputs, self._search.inputs)
        also_read = [arguments.hotwords_file, arguments.replacements, arguments.model]
        outputs.refuse_overwriting(self._search.inputs, also_read, table)
        self._report = Report(self._search, outputs, table)

    def execute(self) -> int:
        for problem in self._search.problems:
            complain(problem)
        try:
            items = [item for item in self._search.inputs if self._prepare(item)]
            if items and self._arguments.cluster is not None:
                self._transcribe_on_cluster(items)
            elif items:
                self._transcribe_here(items)
        finally:
            self._report.finish()
        return 1 if self._search.problems or self._report.failures else 0

    def _prepare(self, item: Input) -> bool:
        """Whether the input is to be transcribed. No model is fetched for one that is missing."""
        if self._arguments.skip_existing and existing.is_done(self._outputs, item):
            log.info("Skipping %s, which is done.", item.path)
            self._report.skipped(item)
            return False
        try:
            _require_input(item.path)
            if self._outputs.formats:
                self._outputs.make_folder(item)
        except _INPUT_ERRORS as error:
            self._report.failed(item, error)
            return False
        return True

    def _transcribe_here(self, items: list[Input]) -> None:
        by_audio = {_audio_of(item): item for item in items}
        journals: dict[Input, Journal | None] = {}

        def journal_for(audio: str | BinaryIO) -> Journal | None:
            item = by_audio[audio]
            if self._outputs.formats:
                stem = self._outputs.stem(item)
                journals[item] = open_journal(item.path, stem, model, options, self._arguments)
            return journals.get(item)

        if self._options.get("diarize"):  # before a Whisper model is downloaded
            with ProgressBars() as bars:
                find_embedding_model(self._options.get("speaker_model"), Control(bars))
        with open_model(self._arguments) as model, ProgressBars() as bars:
            options = whisper_flags.fitted_to_languages(self._options, model.languages)
            transcriptions = model.transcriptions(
                list(by_audio), journal=journal_for, on_progress=bars, **options
            )
            for audio, transcription in transcriptions:
                item = by_audio[audio]
                journal = journals.pop(item, None)
                bars.title = Path(item.path).name
                with self._working_on(item), bars:
                    if journal and journal.position():
                        position = clock(journal.position() / SAMPLE_RATE)[:-4]
                        log.info("Resuming %s at %s.", item.path, position)
                    self._show(transcription)
                    self._save(item, transcription.result())
                    if journal:
                        journal.discard()

    def _transcribe_on_cluster(self, items: list[Input]) -> None:
        settings = model_settings(self._arguments)
        with Cluster(self._arguments.cluster, settings, self._options) as cluster:
            replies = cluster.replies([item.path for item in items])
            for item, reply in zip(items, replies, strict=True):
                with self._working_on(item):
                    result = cluster.outcome(reply)
                    self._show(result.segments)
                    self._save(item, result)

    @contextmanager
    def _working_on(self, item: Input) -> Iterator[None]:
        if len(self._search.inputs) > 1:
            say(f"==> {item.path}")
        try:
            yield
        except _INPUT_ERRORS as error:
            self._report.failed(item, error)

    def _show(self, segments: Iterable[Segment]) -> None:
        for segment in segments:
            if self._verbose is not False:
                self._outputs.show_segment(segment, with_times=bool(self._verbose))

    def _save(self, item: Input, result: Result) -> None:
        result = self._outputs.corrections.of_result(result)
        result.audio = None if item.path == STDIN else item.path  # a cluster saw only its bytes
        self._outputs.write(result, item)
        existing.remember_source(self._outputs, item)
        self._report.done(item, result)
        warn_about_skipped_sound(item.path, result)
        if self._arguments.timings:
            say(_describe_timings(result))


def _checked_options(arguments: argparse.Namespace, needs_words: bool) -> dict[str, Any]:
    options = given_transcription_options(arguments, TranscribeOptions)
    if needs_words:
        options.setdefault("word_timestamps", True)
    transcribe_options(options)
    options.pop("fp16", None)  # it has had its one notice
    return options


def _require_input(path: str) -> None:
    if path == STDIN:
        terminal.require_piped_stdin("Name a file, or use `whisper-ane listen`.")
    elif not os.path.exists(path):
        raise missing_file(path)


def _audio_of(item: Input) -> str | BinaryIO:
    return sys.stdin.buffer if item.path == STDIN else item.path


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
