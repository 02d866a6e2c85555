"""`whisper-ane align`: times for a text that the user already has."""

import argparse
import logging
import os
from itertools import groupby
from pathlib import Path

from whisper_ane.align.script import read_script
from whisper_ane.archive.inputs import Input
from whisper_ane.archive.outputs import OutputOptions, Outputs
from whisper_ane.archive.report import warn_about_skipped_sound
from whisper_ane.audio.source import missing_file
from whisper_ane.cli.flags import add_option_flags, add_runtime_flags, given_options, open_model
from whisper_ane.cli.output_flags import add_output_flags, print_segment
from whisper_ane.cli.terminal import ProgressBars
from whisper_ane.common.files import read_text
from whisper_ane.output.formats import clock
from whisper_ane.transcribe.options import TranscribeOptions, transcribe_options
from whisper_ane.transcribe.results import Result

EXAMPLES = [
    "whisper-ane align talk.m4a script.txt -f srt",
    "whisper-ane align film.mp4 drifted.srt -f srt -o fixed",
]
_PASSAGES_SHOWN = 10

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("audio", help="an audio or video file")
    parser.add_argument("script", help="its text: txt, srt or vtt")
    add_option_flags(parser.add_argument_group("audio"), TranscribeOptions, ["language", "track"])
    add_runtime_flags(parser)
    add_output_flags(parser)


def execute(arguments: argparse.Namespace) -> None:
    # Wrong usage shows before a model is fetched.
    options, script = given_options(arguments, TranscribeOptions), read_text(arguments.script)
    transcribe_options(options)
    has_speakers = any(line.speaker for line in read_script(script))
    outputs = Outputs(given_options(arguments, OutputOptions), has_speakers)
    item = Input(arguments.audio, Path(outputs.name or Path(arguments.audio).stem))
    outputs.refuse_overwriting([item], [arguments.script, arguments.model])
    if not os.path.exists(item.path):
        raise missing_file(item.path)
    outputs.make_folder(item)
    with open_model(arguments) as model, ProgressBars() as bars:
        result = model.align(item.path, script, on_progress=bars, **options)
    result = outputs.corrections.of_result(result)
    outputs.write(result, item, item.digest, outputs.formats, has_edits=True)
    for segment in result.segments:
        print_segment(segment, with_times=True, is_only_copy=not outputs.formats)
    outputs.corrections.warn_of_unused()
    _warn_of_unspoken_words(result)
    warn_about_skipped_sound(item.path, result)


def _warn_of_unspoken_words(result: Result) -> None:
    words = (word for segment in result.segments for word in segment.words)
    passages = [list(run) for spoken, run in groupby(words, lambda word: word.spoken) if not spoken]
    for passage in passages[:_PASSAGES_SHOWN]:
        text = "".join(word.word for word in passage).strip()
        shown = text if len(text) <= 200 else f"{text[:100]} ... {text[-100:]}"
        log.warning("Not spoken, at %s: %s", clock(passage[0].start)[:-4], shown)
    if len(passages) > _PASSAGES_SHOWN:
        more = len(passages) - _PASSAGES_SHOWN
        log.warning("%d more passages were not spoken. The json format marks each word.", more)
