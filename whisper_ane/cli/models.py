import argparse

from whisper_ane.bundle import store
from whisper_ane.bundle.bundle import REGENERATE
from whisper_ane.bundle.home import models_folder
from whisper_ane.cli.terminal import complain, say
from whisper_ane.common.errors import ModelError, OptionError
from whisper_ane.common.files import size_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action", nargs="?", default="list", choices=("list", "path", "verify", "remove")
    )
    parser.add_argument("names", nargs="*", metavar="MODEL", help="list and verify default to all")


def execute(arguments: argparse.Namespace) -> int:
    action, names = arguments.action, arguments.names
    if not names:
        if action == "remove":
            raise OptionError("Name the models to remove. `whisper-ane models list` shows them.")
        if action == "path":
            print(models_folder())
            return 0
        if not (names := [folder.name for folder in store.installed()]):
            say("No models yet. Make one with `whisper-ane generate base`.")
    status = 0
    for name in names:
        try:
            print(_ACTIONS[action](name))
        except ModelError as error:
            complain(error)
            status = 1
    return status


def _list(name: str) -> str:
    manifest = store.open_generated(name).manifest
    weights = "/".join(
        str(manifest.options.get(f"{half}_weights")) for half in ("encoder", "decoder")
    )
    megabytes = size_of(store.locate(name)) / 1e6
    return f"{name:<20} {megabytes:>6.0f} MB  {weights:<10} {manifest.source['location']}"


def _verify(name: str) -> str:
    if damaged := store.open_generated(name).damaged_files():
        raise ModelError(f"{name} has damaged or missing files: {', '.join(damaged)}. {REGENERATE}")
    return f"{name}: ok"


def _remove(name: str) -> str:
    store.remove_model(name)
    return f"{name}: removed"


_ACTIONS = {"list": _list, "path": store.locate, "verify": _verify, "remove": _remove}
