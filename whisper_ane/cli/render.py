"""`whisper-ane render`: a saved transcript to any format, without a model."""

import argparse
import os
from pathlib import Path

from whisper_ane.audio.source import missing_file
from whisper_ane.audio.suffixes import MEDIA_SUFFIXES
from whisper_ane.cli.inputs import find_inputs
from whisper_ane.cli.outputs import Outputs, add_output_flags
from whisper_ane.common.errors import OptionError
from whisper_ane.output import load_result

EXAMPLES = [
    "whisper-ane render talk.json -f docx --speaker-names Ann,Bob",
    "whisper-ane render talk.json -f srt,html --replacements fixes.txt",
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", nargs="+", metavar="RESULT.json", help="ours, or whisper's")
    output = add_output_flags(parser)
    output.add_argument("--audio", metavar="FILE", help="the recording for an html page to play")


def execute(arguments: argparse.Namespace) -> None:
    results = {path: load_result(path) for path in arguments.results}
    has_speakers = any(segment.who for result in results.values() for segment in result.segments)
    outputs = Outputs(arguments, has_speakers)
    items = find_inputs(arguments.results, outputs.name).inputs
    if arguments.audio is not None:
        if "html" not in outputs.formats or len(items) > 1:
            raise OptionError("--audio is for one html page. Give one result, and `-f html`.")
        if not os.path.exists(arguments.audio):
            raise missing_file(arguments.audio)
    if "json" not in (arguments.output_format or ()):  # "all" need not copy the input onto itself
        outputs.formats = [name for name in outputs.formats if name != "json"]
    outputs.refuse_overwriting(items, [arguments.replacements, arguments.audio])
    for item in items:
        original = results[item.path]
        result = outputs.corrections.of_result(original)
        if not outputs.formats:
            outputs.show(original)
            continue
        is_known = result.audio is not None and os.path.isfile(result.audio)
        audio = arguments.audio or (None if is_known else _recording_beside(Path(item.path)))
        result.audio = result.audio or audio
        outputs.make_folder(item)
        outputs.write(result, item, audio)


def _recording_beside(path: Path) -> str | None:
    for other in sorted(path.parent.iterdir()):
        if other.stem == path.stem and other.suffix.lower() in MEDIA_SUFFIXES:
            return str(other)
    return None
