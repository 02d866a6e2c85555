import argparse
import json

from whisper_ane.cli.diagnosis import diagnose


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", help="by default, every generated model")
    parser.add_argument("--json", action="store_true", help="for a bug report")


def execute(arguments: argparse.Namespace) -> int:
    report = diagnose(arguments.model)
    status = int(bool(report["problems"]))
    if arguments.json:
        print(json.dumps(report, indent=1))
        return status
    models, problems, notes = (report.pop(key) for key in ("models", "problems", "notes"))
    for key, value in report.items():
        print(f"{key:<13}{value}")
    for name, facts in models.items():
        print(f"\n{name}", *(f"  {key:<19}{value}" for key, value in facts.items()), sep="\n")
    findings = [f"note: {note}" for note in notes] + [f"problem: {text}" for text in problems]
    print("", *findings, *([] if problems else ["No problems found."]), sep="\n")
    return status
