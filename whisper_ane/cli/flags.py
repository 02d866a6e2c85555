"""Flags in openai-whisper's spelling as well as the usual one, and those that commands share."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from whisper_ane.cli.terminal import ProgressBars

if TYPE_CHECKING:
    from whisper_ane.model import Model


def optional(kind: Callable[[str], Any]) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        return None if text.lower() == "none" else kind(text)

    parse.__name__ = kind.__name__
    return parse


def add_switch(parser: "argparse._ActionsContainer", flag: str, help: str) -> None:
    """Takes `--flag`, `--no-flag` and `--flag True|False`. Left out, it is not passed on."""
    parser.add_argument(
        flag, action=argparse.BooleanOptionalAction, default=argparse.SUPPRESS, help=help
    )


def add_runtime_flags(parser: argparse.ArgumentParser, with_model: bool = True) -> None:
    from whisper_ane.encoder import ENCODER_CHOICES, UNIT_CHOICES
    from whisper_ane.kernels import KERNEL_CHOICES

    add = parser.add_argument_group("model").add_argument
    if with_model:
        add("--model", "-m", default="base", help="a name, a bundle, a zip or a ggml file (base)")
    add(
        "--encoder", default="auto", choices=ENCODER_CHOICES, help="auto: coreml on a Mac, else cpu"
    )
    add("--compute-units", default="auto", choices=UNIT_CHOICES, help="where Core ML runs")
    add("--kernels", default="auto", choices=KERNEL_CHOICES, help="auto: this processor's C form")
    add("--threads", type=optional(int), help="CPU threads (the performance cores, up to 8)")


def open_model(arguments: argparse.Namespace, warm: bool = False) -> "Model":
    from whisper_ane.model import load_model

    with ProgressBars() as bars:
        model = load_model(
            arguments.model,
            arguments.encoder,
            arguments.threads or None,
            kernels=arguments.kernels,
            compute_units=arguments.compute_units,
            on_progress=bars,
        )
        if warm:
            model.warm_up(on_progress=bars)
    return model


def add_speech_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what is said", argument_default=argparse.SUPPRESS)
    add = group.add_argument
    add("--language", "-l", type=optional(str), help="a code or a name; en,de limits detection")
    add("--task", choices=("transcribe", "translate"), help="translate gives English")
    add("--initial-prompt", help="text that seems to come before the audio")
    add(
        "--hotwords",
        action="extend",
        type=lambda text: text.split(","),
        help="phrases to favour, with commas",
    )
    add_switch(group, "--multilingual", "detect the language of each window")
    add_switch(group, "--carry-initial-prompt", "show the initial prompt to every window")
    add_switch(group, "--condition-on-previous-text", "prompt each window with the text before it")


def given_options(arguments: argparse.Namespace, options: type) -> dict[str, Any]:
    """The flags that were given and are among the given options."""
    names = options.__annotations__
    return {name: value for name, value in vars(arguments).items() if name in names}
