import argparse
import json
import shutil
import sys
from typing import Any

from whisper_ane.cli.terminal import wrap
from whisper_ane.diagnosis import diagnose


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", help="by default, every generated model")
    parser.add_argument("--json", action="store_true", help="for a bug report")


def execute(arguments: argparse.Namespace) -> int:
    report = diagnose(arguments.model)
    if arguments.json:
        print(json.dumps(report, indent=1))
    else:
        _print_report(**report)
    return 1 if report["problems"] else 0


def _print_report(
    models: dict[str, dict[str, Any]], problems: list[str], notes: list[str], **set_up: str
) -> None:
    for key, value in set_up.items():
        print(f"{key:<15}{value}")
    for name, facts in models.items():
        print(f"\n{name}")
        for key, value in facts.items():
            print(f"  {key:<19}{value}")
    print()
    for note in notes:
        _print_wrapped(f"note: {note}")
    for problem in problems:
        _print_wrapped(f"problem: {problem}")
    if not problems:
        print("No problems found.")


def _print_wrapped(text: str) -> None:
    print(wrap(text, shutil.get_terminal_size().columns - 1) if sys.stdout.isatty() else text)
