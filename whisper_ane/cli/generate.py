import argparse

from whisper_ane.cli.terminal import ProgressBars
from whisper_ane.generator.generating import DECODER_WEIGHTS, ENCODER_WEIGHTS, generate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", help="base, turbo, owner/name, a Hugging Face folder, a .pt or a ggml file")
    add("--name", help="what to call the model (by default, after its source)")
    add("--revision", help="a hub branch, tag or commit")
    add(
        "--decoder-weights",
        default="q8_0",
        choices=DECODER_WEIGHTS,
        help="of all that the CPU runs",
    )
    add("--encoder-weights", default="f16", choices=ENCODER_WEIGHTS, help="of the Core ML packages")
    add("--no-cpu-encoder", dest="cpu_encoder", action="store_false", help="smaller; needs Core ML")
    add("--cpu-only", action="store_true", help="no Core ML packages, so no torch is needed")
    add(
        "--no-short-windows",
        dest="short_windows",
        action="store_false",
        help="no Core ML packages for short clips: a quicker first load, and slower dictation",
    )
    add(
        "--no-merge-frames",
        dest="merge_frames",
        action="store_false",
        help="no Core ML packages for merged frames: a quicker first load, and slower files",
    )
    add("--skip-speech-check", action="store_true", help="for checkpoints that know no English")
    add("--force", action="store_true", help="build again even if nothing seems to have changed")


def execute(arguments: argparse.Namespace) -> None:
    with ProgressBars() as bars:
        path = generate(**vars(arguments), on_progress=bars)
    print(path)
