"""`whisper-ane voices`: the people whom `--diarize` knows by name."""

import argparse

from whisper_ane.cli.terminal import ProgressBars, say
from whisper_ane.common.errors import OptionError
from whisper_ane.output import load_result
from whisper_ane.speakers.voices import Voices

EXAMPLES = [
    "whisper-ane voices add Ana ana.m4a",
    "whisper-ane voices add --from interview.json",
    "whisper-ane voices remove Ana",
]
_USAGE = "Use `voices list`, `add NAME AUDIO`, `add --from RESULT.json` or `remove NAME`."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", default="list", choices=("list", "add", "remove"))
    parser.add_argument(
        "operands", nargs="*", metavar="NAME AUDIO", help="a name; to add it, recordings too"
    )
    parser.add_argument(
        "--from", dest="result", metavar="RESULT.json", help="add its speakers who have a name"
    )
    parser.add_argument("--audio", metavar="FILE", help="that result's recording, if it has moved")
    parser.add_argument("--speaker-model", metavar="FILE", help="the one that `run` will be given")


def execute(arguments: argparse.Namespace) -> None:
    with ProgressBars() as bars:
        voices = Voices(speaker_model=arguments.speaker_model, on_progress=bars)
        match [arguments.action, *arguments.operands], arguments.result, arguments.audio:
            case ["list"], None, None:
                names = sorted(voices, key=str.casefold)
                if not names:
                    say("No voices yet. Add one with `whisper-ane voices add NAME AUDIO`.")
            case ["add", name, *recordings], None, None if recordings:
                names = list({voices.add(name, recording) for recording in recordings})
            case ["add"], str(result), audio:
                names = voices.add_from(load_result(result), audio)
            case ["remove", name], None, None:
                voices.remove(name)
                print(f"{name}: removed")
                return
            case _:
                raise OptionError(f"{_USAGE} Put a name with spaces in quotes.")
    for name in names:
        print(f"{name:<24} {voices[name].seconds:>5.0f} s of speech  {voices[name].model}")
