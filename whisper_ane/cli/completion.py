"""Shell completion. shtab turns the parsers into a script, so a Tab never waits for Python."""

import argparse

from whisper_ane.cli.commands import COMMANDS, PROGRAM, parser_of

EXAMPLES = [
    "whisper-ane completion zsh > ~/.whisper-ane.zsh     # ~/.zshrc sources it, after compinit",
    "whisper-ane completion bash > ~/.whisper-ane.bash   # ~/.bashrc sources it",
    "whisper-ane completion fish > ~/.config/fish/completions/whisper-ane.fish",
]
_FOLDERS = {"output_dir", "model_dir"}
_FILES = {"audio", "script", "result", "results", "source", "output", "table", "speaker_model"}
_FILES |= {"hotwords_file", "replacements", "dictation_commands", "paths"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("zsh", "bash", "fish"), help="the shell that you use")


def execute(arguments: argparse.Namespace) -> None:
    import shtab

    program = argparse.ArgumentParser(PROGRAM)
    program.add_argument("--version", action="version", help="show the version")
    commands = program.add_subparsers()
    for name, summary in COMMANDS.items():
        parser = commands.add_parser(
            name, help=summary, description=summary, parents=[parser_of(name)], add_help=False
        )
        for action in parser._actions:
            _suggest_values(action)
    print(shtab.complete(program, arguments.shell))


def _suggest_values(action: argparse.Action) -> None:
    import shtab

    from whisper_ane.bundle import store
    from whisper_ane.bundle.languages import LANGUAGES
    from whisper_ane.bundle.stock import STOCK_MODELS
    from whisper_ane.output import ALL_FORMATS

    if action.choices:
        return
    if action.dest in ("model", "names"):
        generated = [folder.name for folder in store.installed()]
        action.choices = sorted({*STOCK_MODELS, "turbo", *generated})
    elif action.dest == "language":
        action.choices = sorted(LANGUAGES)
    elif action.dest == "formats":
        action.choices = [*ALL_FORMATS, "all"]
    elif action.dest in _FOLDERS | _FILES:
        action.complete = shtab.DIRECTORY if action.dest in _FOLDERS else shtab.FILE  # type: ignore[attr-defined]
