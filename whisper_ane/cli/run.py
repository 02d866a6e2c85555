import argparse
import hashlib
import json
import logging
import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from whisper_ane import __version__
from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.source import missing_file
from whisper_ane.cli.flags import given_options, open_model
from whisper_ane.cli.inputs import STDIN, Input, find_inputs
from whisper_ane.cli.run_flags import add_arguments, transcribe_options
from whisper_ane.cli.terminal import ProgressBars, complain, say
from whisper_ane.common.errors import AudioError, CoreMLError, OptionError, StorageError
from whisper_ane.common.files import digest_of, replacing, writing
from whisper_ane.model import Model
from whisper_ane.output import FORMATS, Layout, render
from whisper_ane.output.formats import clock, line_of
from whisper_ane.transcribe.journal import Journal
from whisper_ane.transcribe.options import transcribe_options as check_options
from whisper_ane.transcribe.results import Result

__all__ = ["add_arguments", "execute"]

log = logging.getLogger(__name__)


def execute(arguments: argparse.Namespace) -> int:
    runner = _FileRunner(arguments)
    inputs, empty = find_inputs(arguments.audio)
    for folder in empty:
        complain(f"{folder} holds no audio or video files. Name the files themselves.")
    failed = bool(empty)
    model: Model | None = None
    try:
        for item in inputs:
            if arguments.skip_existing and all(
                path.exists() for path in runner.outputs(item).values()
            ):
                log.info("Skipping %s, which is done.", item.path)
                continue
            if len(inputs) > 1:
                say(f"==> {item.path}")
            try:
                if item.path != STDIN and not os.path.exists(item.path):
                    raise missing_file(item.path)  # before a model is downloaded for it
                model = model or open_model(arguments)
                runner.transcribe(model, item)
            except (AudioError, StorageError, CoreMLError) as error:
                if model is None and not isinstance(error, AudioError):
                    raise
                complain(error)
                failed = True
    finally:
        if model:
            model.close()
    return int(failed)


class _FileRunner:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments = arguments
        self._formats = arguments.output_format or (FORMATS if arguments.output_dir else ())
        self._folder = Path(arguments.output_dir or ".").expanduser()
        self._layout = Layout(**given_options(arguments, Layout))
        self._options: dict[str, Any] = transcribe_options(arguments)
        if {"srt", "vtt"} & set(self._formats):
            self._options.setdefault("word_timestamps", True)
        elif self._layout != Layout():
            raise OptionError(
                "The subtitle flags shape srt and vtt files. Add --output-format srt."
            )
        if arguments.skip_existing and not self._formats:
            raise OptionError("--skip-existing looks for output files. Add --output-format.")
        check_options(self._options)  # wrong usage shows before anything slow
        self._options.pop("fp16", None)
        if arguments.device:
            log.warning("--device has no effect here: --encoder chooses where the model runs.")
        if arguments.model_dir:
            os.environ["WHISPER_ANE_HOME"] = arguments.model_dir

    def outputs(self, item: Input) -> dict[str, Path]:
        return {name: Path(f"{self._folder / item.output}.{name}") for name in self._formats}

    def transcribe(self, model: Model, item: Input) -> None:
        if item.path == STDIN and sys.stdin.isatty():
            raise AudioError("Nothing is piped to stdin. Name a file, or use `whisper-ane listen`.")
        audio = sys.stdin.buffer if item.path == STDIN else item.path
        verbose, journal = getattr(self._arguments, "verbose", None), self._journal(model, item)
        with ProgressBars(Path(item.path).name) as bars:
            segments = model.segments(audio, on_progress=bars, journal=journal, **self._options)
            for segment in segments:
                times = f"[{clock(segment.start)} --> {clock(segment.end)}] " if verbose else ""
                if verbose is not False:
                    say(times + line_of(segment), sys.stdout)
        result = segments.result()
        for name, path in self.outputs(item).items():
            with replacing(path) as draft:
                draft.write_text(render(result, name, **asdict(self._layout)), encoding="utf-8")
        if journal:
            journal.discard()
        if self._arguments.timings:
            say(_describe_timings(result))

    def _journal(self, model: Model, item: Input) -> Journal | None:
        if not self._formats:
            return None
        folder = (self._folder / item.output).parent
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        if item.path == STDIN or not os.path.isfile(item.path) or not os.access(item.path, os.R_OK):
            return None
        made_with = [__version__, model.identity, model.encoder, model.kernels, self._options]
        key = json.dumps([digest_of(Path(item.path)), *made_with], sort_keys=True)
        name = hashlib.sha256(os.fsencode(item.output.name)).hexdigest()[:16]
        journal = Journal(
            folder / f".whisper-ane-{name}.journal", hashlib.sha256(key.encode()).hexdigest()
        )
        if journal.position():
            log.info("Resuming %s at %s.", item.path, clock(journal.position() / SAMPLE_RATE)[:-4])
        return journal


def _describe_timings(result: Result) -> str:
    stages = result.timings.to_dict()
    windows, tokens, total = stages.pop("windows"), stages.pop("tokens"), stages["total"]
    where = " ".join([result.encoder, *result.compute_units])
    lines = [f"{name.replace('_', ' '):<17}{seconds:8.3f} s" for name, seconds in stages.items()]
    pace = f"{result.duration:.1f} s of audio at {result.duration / total:.1f} times real time"
    return "\n".join([*lines, f"{pace}: {windows} windows, {tokens} tokens, encoder {where}"])
