import argparse

from whisper_ane.cli.flags import add_overwrite_flag
from whisper_ane.cli.terminal import ProgressBars
from whisper_ane.generator.exporting import EXPORT_FORMATS, export


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a generated model's name or path")
    parser.add_argument("--output", "-o", required=True, help="the zip, or whisper.cpp's folder")
    parser.add_argument("--format", default="zip", choices=EXPORT_FORMATS)
    add_overwrite_flag(parser)


def execute(arguments: argparse.Namespace) -> None:
    with ProgressBars() as bars:
        paths = export(**vars(arguments), on_progress=bars)
    print(*paths, sep="\n")
