"""`whisper-ane search`: where a phrase was said."""

import argparse
import json

from whisper_ane.archive import search
from whisper_ane.cli.terminal import say
from whisper_ane.output.formats import clock

EXAMPLES = [
    "whisper-ane search 'the second quarter' text/",
    "whisper-ane search Okonkwo text/ --fuzzy --json",
]
_WITHOUT_CONTROLS = dict.fromkeys([*range(0x20), *range(0x7F, 0xA0)], " ")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("phrase", help="whole words; case, accents and punctuation do not matter")
    add("paths", nargs="+", metavar="FOLDER", help="of json, vtt, srt or txt files; or the files")
    add("--fuzzy", action="store_true", help="near spellings too, and other alphabets")
    add("--json", action="store_true", help="print each hit as a line of JSON")


def execute(arguments: argparse.Namespace) -> None:
    hits = search(arguments.phrase, arguments.paths, fuzzy=arguments.fuzzy)
    for hit in hits:
        if arguments.json:
            print(json.dumps(vars(hit), ensure_ascii=False))
            continue
        time = None if hit.time is None else clock(hit.time)[:-4]
        line = "  ".join(filter(None, [hit.file, time, hit.speaker and f"[{hit.speaker}]"]))
        # A transcript may hold a terminal's control codes.
        print(f"{line}  {hit.sentence}".translate(_WITHOUT_CONTROLS))
    if not hits:
        say("Nothing was found." + ("" if arguments.fuzzy else " --fuzzy tries near spellings."))
