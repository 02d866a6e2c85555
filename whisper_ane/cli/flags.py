"""Flags made from the options' definitions, and the flags that choose a model."""

import argparse
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from whisper_ane.cli.terminal import ProgressBars
from whisper_ane.common.control import OnProgress
from whisper_ane.common.options import Choice, FilePath, NamedOption, Number, Switch, options_of

if TYPE_CHECKING:
    from whisper_ane.model import Model

_SHORT_FLAGS = {"language": "-l", "output_dir": "-o"}
_METAVARS = {
    "output_dir": "DIR", "output_name": "NAME", "replacements": "FILE", "cluster": "ADDRESS",
    "pattern": "REGEX", "redact": "numbers|REGEX", "hotwords": "PHRASES", "choices": "PHRASES",
    "dictation_commands": "FILE",
    "text_before": "TEXT", "text_after": "TEXT",
}  # fmt: skip
_REPEATABLE = {"hotwords", "choices", "redact"}


def add_switch(group: "argparse._ActionsContainer", flag: str, help: str) -> None:
    """Takes `--flag`, `--no-flag` and `--flag True|False`. Left out, it is not passed on."""
    group.add_argument(
        flag, action=argparse.BooleanOptionalAction, default=argparse.SUPPRESS, help=help
    )


def add_overwrite_flag(group: "argparse._ActionsContainer") -> None:
    text = "replace files that you changed, or that came from elsewhere, instead of keeping them"
    group.add_argument("--overwrite", action="store_true", help=text)


def add_option_flags(
    group: "argparse._ActionsContainer", definition: type, names: Iterable[str] | None = None
) -> None:
    """A flag for each named option of a TypedDict. Values stay text, which the options read."""
    options = options_of(definition)
    for name in options if names is None else names:
        option = options[name]
        flag = "--" + name.replace("_", "-")
        if isinstance(option.kind, Switch) and name.startswith("no_"):
            group.add_argument(
                flag, action="store_true", default=argparse.SUPPRESS, help=_explain(option)
            )
        elif isinstance(option.kind, Switch):
            add_switch(group, flag, _explain(option))
        else:
            flags = [flag, _SHORT_FLAGS[name]] if name in _SHORT_FLAGS else [flag]
            group.add_argument(
                *flags, default=argparse.SUPPRESS, help=_explain(option), **_value_settings(option)
            )


def _explain(option: NamedOption) -> str:
    text = option.help
    if option.default is True:
        text += " (on)"
    elif isinstance(option.kind, Number | Choice) and option.default is not None:
        text += f" ({option.default})"
    return text.replace("%", "%%")


def _value_settings(option: NamedOption) -> dict[str, Any]:
    if option.name in _METAVARS:
        action = "append" if option.name in _REPEATABLE else "store"
        return {"action": action, "metavar": _METAVARS[option.name]}
    if option.name == "language":
        return {"type": _text_or_none}
    if isinstance(option.kind, Choice):
        return {"choices": option.kind.choices, "type": str.lower}
    if isinstance(option.kind, Number):
        return {"metavar": "N"}
    if isinstance(option.kind, FilePath):
        return {"metavar": "FILE"}
    return {}


def _text_or_none(text: str) -> str | None:
    return None if text.lower() == "none" else text


def given_options(arguments: argparse.Namespace, definition: type) -> dict[str, Any]:
    """The flags that were given and are keys of a TypedDict."""
    names = definition.__annotations__
    return {name: value for name, value in vars(arguments).items() if name in names}


def add_runtime_flags(parser: argparse.ArgumentParser, with_model: bool = True) -> None:
    from whisper_ane.encoder import ENCODER_CHOICES, UNIT_CHOICES
    from whisper_ane.kernels import KERNEL_CHOICES

    add = parser.add_argument_group("model").add_argument
    if with_model:
        add("--model", "-m", default="base", help="a name such as turbo, a hub id or a path (base)")
    add(
        "--encoder", default="auto", choices=ENCODER_CHOICES, help="auto: coreml on a Mac, else cpu"
    )
    add("--compute-units", default="auto", choices=UNIT_CHOICES, help="where Core ML runs")
    add("--kernels", default="auto", choices=KERNEL_CHOICES, help="auto: this processor's C form")
    add("--threads", type=_threads, metavar="N", help="CPU threads (performance cores, up to 8)")


def _threads(text: str) -> int | None:
    """As in openai-whisper, a number below 1 leaves the choice to the program."""
    try:
        count = 0 if text.lower() == "none" else int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"give a whole number, not {text!r}") from None
    return count if count > 0 else None


def model_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """What `load_named_model` takes."""
    names = ("model", "encoder", "threads", "kernels", "compute_units")
    return {name: getattr(arguments, name) for name in names}


def load_named_model(model: str, on_progress: OnProgress | None = None, **settings: Any) -> "Model":
    """`load_model`, which also takes what openai-whisper and mlx-whisper call a model."""
    from whisper_ane.compat.names import resolve_model
    from whisper_ane.encoder import check_choice
    from whisper_ane.model import load_model

    check_choice(settings["encoder"], settings["compute_units"])  # before any download
    return load_model(resolve_model(model, on_progress), on_progress=on_progress, **settings)


def open_model(arguments: argparse.Namespace, warm: bool = False) -> "Model":
    with ProgressBars() as bars:
        model = load_named_model(on_progress=bars, **model_settings(arguments))
        if warm:
            model.warm_up(on_progress=bars)
    return model
