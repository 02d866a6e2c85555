"""The text of --help: examples first, then the flags that most people need."""

import argparse
import shutil
import textwrap
from collections.abc import Sequence

_WIDEST = 100


def _width() -> int:
    return max(40, min(_WIDEST, shutil.get_terminal_size().columns - 1))


def _wrap(text: str, width: int, indent: str = "") -> list[str]:
    """A flag is never split at its hyphens."""
    return textwrap.wrap(
        text, width, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False
    )


class HelpFormatter(argparse.HelpFormatter):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, max_help_position=30, width=_width())

    def _split_lines(self, text: str, width: int) -> list[str]:
        return _wrap(" ".join(text.split()), width)

    def _format_action_invocation(self, action: argparse.Action) -> str:
        if not action.option_strings:
            return super()._format_action_invocation(action)
        if isinstance(action, argparse.BooleanOptionalAction):
            return f"--[no-]{action.option_strings[0][2:]}"
        names = ", ".join(sorted(action.option_strings, key=len))
        if action.nargs == 0:
            return names
        return f"{names} {self._format_args(action, action.dest.split('_')[-1].upper())}"


def format_help(
    parser: argparse.ArgumentParser, examples: Sequence[str], common_flags: Sequence[str] = ()
) -> str:
    """With `common_flags`, the other flags are only named."""
    formatter = HelpFormatter(parser.prog)
    operands = parser._get_positional_actions()
    formatter.add_usage(None, operands, [], prefix="usage: ")
    usage = formatter.format_help().rstrip() + " [flags]"
    parts = [usage, "\n".join(_wrap(parser.description or "", _width()))]
    if examples:
        parts.append("examples:\n" + "\n".join(f"  {line}" for line in examples))

    groups = {group.title or "": group._group_actions for group in parser._action_groups}
    if not common_flags:
        return "\n\n".join([*parts, _explain(parser.prog, groups)]) + "\n"
    common = [parser._option_string_actions[flag] for flag in common_flags]
    parts.append(_explain(parser.prog, {"arguments": operands, "common flags": common}))
    parts.append(f"more flags, which `{parser.prog} --help-all` explains:")
    for title, actions in groups.items():
        others = [each for each in actions if each.option_strings and each not in common]
        names = [each.option_strings[0] for each in others if not each.dest.startswith("help")]
        if names:
            parts[-1] += "\n" + "\n".join(_wrap(f"  {title}: {' '.join(names)}", _width(), "    "))
    return "\n\n".join(parts) + "\n"


def _explain(prog: str, groups: dict[str, list[argparse.Action]]) -> str:
    formatter = HelpFormatter(prog)
    for title, actions in groups.items():
        formatter.start_section({"positional arguments": "arguments"}.get(title, title))
        formatter.add_arguments(actions)
        formatter.end_section()
    return formatter.format_help().strip()


class FullHelp(argparse.Action):
    """--help-all"""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(format_help(parser, getattr(parser, "examples", ())), end="")
        parser.exit()
