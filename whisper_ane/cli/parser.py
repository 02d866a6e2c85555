"""argparse, with openai-whisper's spellings (`--output_dir`, `--verbose False`) and short help."""

import argparse
import re
import shutil
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import NoReturn

from whisper_ane.common.errors import OptionError

_BOOLEANS = ("true", "false")
_NEGATIVE_NUMBERS = re.compile(r"-\.?\d")
_WIDEST, _HELP_COLUMN = 100, 30


class UsageError(OptionError):
    """A command line that cannot be parsed."""


class Parser(argparse.ArgumentParser):
    """Parses one command. Flags and files may come in any order."""

    def __init__(self, prog: str, description: str) -> None:
        super().__init__(prog, description=description, allow_abbrev=False)
        self.examples: Sequence[str] = ()
        self.common_flags: Sequence[str] = ()  # if there are any, --help explains only these
        self.add_argument(
            "--help-all", action=_HelpAll, nargs=0, default=argparse.SUPPRESS, help="explain all"
        )

    @property
    def sections(self) -> dict[str, list[argparse.Action]]:
        """argparse has no public way to list what was added to it."""
        return {group.title or "": group._group_actions for group in self._action_groups}

    @property
    def flags(self) -> dict[str, argparse.Action]:
        actions = (action for section in self.sections.values() for action in section)
        return {flag: action for action in actions for flag in action.option_strings}

    @property
    def operands(self) -> list[argparse.Action]:
        return [a for section in self.sections.values() for a in section if not a.option_strings]

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        flags, operands = self._sorted_out(list(words))
        arguments, rest = self.parse_known_args([*flags, "--", *operands] if operands else flags)
        if rest := [word for word in rest if word != "--"]:
            self.error(f"{rest[0]!r} is one argument too many")
        return arguments

    def _sorted_out(self, words: list[str]) -> tuple[list[str], list[str]]:
        """The flags, each as one word in argparse's own spelling, and the operands."""
        flags, operands, known = [], [], self.flags
        words.reverse()
        while words and (word := words.pop()) != "--":
            if not _is_flag(word):
                operands.append(word)
                continue
            name, value = _name_and_value(word)
            flag = self.full_name(name)
            action = known[flag]
            if isinstance(action, argparse.BooleanOptionalAction) and not flag.startswith("--no-"):
                # Only True or False is its value, so a switch never takes a file's name.
                if value is None and words and words[-1].lower() in _BOOLEANS:
                    value = words.pop()
                if value is not None and value.lower() not in _BOOLEANS:
                    self.error(f"{flag} takes True or False, not {value!r}")
                flag, value = action.option_strings[str(value).lower() == "false"], None
            elif action.nargs != 0:
                # A value may begin with one dash, as in `--suppress-tokens -1,50`.
                if value is None and words and words[-1] not in known:
                    is_long_flag = words[-1].startswith("--") and _is_flag(words[-1])
                    value = None if is_long_flag else words.pop()
                if value is None or value == "--":
                    self.error(f"{flag} needs a value")
                flag = max(action.option_strings, key=len)
            flags.append(flag if value is None else f"{flag}={value}")
        return flags, [*operands, *reversed(words)]

    def full_name(self, name: str) -> str:
        """The flag that `name` stands for, which may be abbreviated or have underscores."""
        plain, flags = name.replace("_", "-"), self.flags
        matches = sorted((flag for flag in flags if flag.startswith(plain)), key=len)
        if plain in flags:
            return plain
        # `--no-s` is --no-speech-threshold before any switch's other form, and `--mod` is --model.
        matches = [flag for flag in matches if flag == flags[flag].option_strings[0]] or matches
        if matches and all(flag.startswith(matches[0]) for flag in matches):
            return matches[0]
        if matches:
            self.error(f"{name} could mean any of {', '.join(matches)}")
        if similar := get_close_matches(plain, flags, n=1, cutoff=0.75):
            raise UsageError(f"There is no flag {name}. Did you mean {similar[0]}?")
        self.error(f"There is no flag {name}")

    def error(self, message: str) -> NoReturn:
        message = message.removeprefix("argument ").rstrip(".")
        raise UsageError(f"{message}. See `{self.prog} --help`.")

    def format_help(self) -> str:
        """Examples first, then the flags that most people need, and only the names of the rest."""
        usage = " ".join([f"usage: {self.prog}", *map(_operand, self.operands), "[flags]"])
        parts = [usage, _wrap(self.description or "")]
        if self.examples:
            parts.append("\n  ".join(["examples:", *self.examples]))
        common = [self.flags[flag] for flag in self.common_flags]
        sections = {
            title: [a for a in actions if a.option_strings and not a.dest.startswith("help")]
            for title, actions in self.sections.items()
        }
        explained = {
            "arguments": self.operands,
            **({"common flags": common} if common else sections),
        }
        parts += ["\n".join([f"{t}:", *_explained(each)]) for t, each in explained.items() if each]
        if common:
            parts.append(f"more flags, which `{self.prog} --help-all` explains:")
            for title, actions in sections.items():
                if names := [each.option_strings[0] for each in actions if each not in common]:
                    parts[-1] += "\n" + _wrap(" ".join(names), f"  {title}: ", 4)
        return "\n\n".join(parts) + "\n"


class _HelpAll(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        assert isinstance(parser, Parser)
        parser.common_flags = ()
        parser.print_help()
        parser.exit()


def _is_flag(word: str) -> bool:
    is_text = " " in word.partition("=")[0] or word == "-" or _NEGATIVE_NUMBERS.match(word)
    return word.startswith("-") and not is_text


def _name_and_value(word: str) -> tuple[str, str | None]:
    if not word.startswith("--"):
        return word[:2], word[2:].removeprefix("=") or None
    name, equals, value = word.partition("=")
    return name, value if equals else None


def _value_name(action: argparse.Action) -> str:
    if action.choices and not action.metavar:
        return f"{{{','.join(map(str, action.choices))}}}"
    name = action.dest.split("_")[-1].upper() if action.option_strings else action.dest
    return str(action.metavar or name)


def _operand(action: argparse.Action) -> str:
    form = {"?": "[{}]", "*": "[{}...]", "+": "{}..."}.get(str(action.nargs), "{}")
    return form.format(_value_name(action))


def _explained(actions: Iterable[argparse.Action]) -> Iterator[str]:
    for action in actions:
        names = ", ".join(sorted(action.option_strings, key=len))
        if isinstance(action, argparse.BooleanOptionalAction):
            names = f"--[no-]{action.option_strings[0][2:]}"
        elif action.nargs != 0:
            names = f"{names} {_value_name(action)}".lstrip()
        text, start = (action.help or "") % vars(action), f"  {names}  "
        if not text or len(start) > _HELP_COLUMN:
            yield start.rstrip()
            start = ""
        if text:
            yield _wrap(text, start.ljust(_HELP_COLUMN), _HELP_COLUMN)


def _wrap(text: str, start: str = "", indent: int = 0) -> str:
    """A flag is never split at its hyphens."""
    width = max(50, min(_WIDEST, shutil.get_terminal_size().columns - 1))
    return textwrap.fill(
        text,
        width,
        initial_indent=start,
        subsequent_indent=" " * indent,
        break_on_hyphens=False,
        break_long_words=False,
    )
