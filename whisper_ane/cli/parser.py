"""argparse, taught openai-whisper's spellings: `--output_dir` and `--verbose False`."""

import argparse
import re
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, NoReturn

from whisper_ane.cli.abbreviations import resolve_abbreviation
from whisper_ane.cli.help import HelpFormatter, format_help
from whisper_ane.common.errors import OptionError

_BOOLEANS = ("true", "false")
_NEGATIVE_NUMBERS = re.compile(r"-\.?\d")  # as in `--suppress-tokens -1,50`


class UsageError(OptionError):
    """A command line that cannot be parsed."""


class Parser(argparse.ArgumentParser):
    """Parses one command. Flags and files may come in any order."""

    def __init__(self, prog: str, description: str, **settings: Any) -> None:
        super().__init__(prog, description=description, formatter_class=HelpFormatter, **settings)
        self.examples: Sequence[str] = ()
        self.common_flags: Sequence[str] = ()  # if there are any, --help explains only these
        self._last_switch: str | None = None

    @property
    def flags(self) -> dict[str, argparse.Action]:
        return self._option_string_actions

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        self._last_switch = None
        arguments, rest = self.parse_known_args(words)
        end_of_flags = rest.index("--") if "--" in rest else len(rest)
        for word in rest[:end_of_flags]:
            if word.startswith("-") and word != "-":
                self._refuse_flag(word)
        # argparse gives a list only the files up to the first flag after them.
        if late_files := rest[:end_of_flags] + rest[end_of_flags + 1 :]:
            lists = [each for each in self._get_positional_actions() if each.nargs in ("+", "*")]
            if not lists:
                self.error(f"{late_files[0]!r} is one argument too many")
            setattr(arguments, lists[0].dest, [*getattr(arguments, lists[0].dest), *late_files])
        return arguments

    def error(self, message: str) -> NoReturn:
        message = message.removeprefix("argument ").rstrip(".")
        raise UsageError(f"{message}. See `{self.prog} --help`.")

    def format_help(self) -> str:
        return format_help(self, self.examples, self.common_flags)

    def _parse_optional(self, word: str) -> Any:
        """argparse asks this of each word in turn: which flag is it, if any?"""
        switch, self._last_switch = self._last_switch, None
        if switch and word.lower() in _BOOLEANS:
            # `--vad False` is read as `--vad --no-vad`, so a switch never takes a file's name.
            return super()._parse_optional(self._switch_set_to(switch, word))
        if _NEGATIVE_NUMBERS.match(word):
            return None
        name, equals, value = word.partition("=")
        if not name.startswith("--") or " " in name:
            return super()._parse_optional(word)
        flag = self.full_name(name)
        if self._is_switch(flag):
            if equals:
                return super()._parse_optional(self._switch_set_to(flag, value))
            self._last_switch = flag
        return super()._parse_optional(flag + equals + value)

    def full_name(self, name: str) -> str:
        """The flag that `name` stands for, which may be abbreviated or have underscores."""
        name = name.replace("_", "-")
        matches = [flag for flag in self.flags if flag.startswith(name)]
        if name in matches or not matches:
            return name
        if flag := resolve_abbreviation(self.prog.split()[-1], matches):
            return flag
        self.error(f"{name} could mean any of {', '.join(matches)}")

    def _is_switch(self, flag: str) -> bool:
        action = self.flags.get(flag)
        return isinstance(action, argparse.BooleanOptionalAction) and not flag.startswith("--no-")

    def _switch_set_to(self, flag: str, value: str) -> str:
        if value.lower() not in _BOOLEANS:
            self.error(f"{flag} takes True or False, not {value!r}")
        return flag if value.lower() == "true" else f"--no-{flag[2:]}"

    def _refuse_flag(self, word: str) -> NoReturn:
        name = word.partition("=")[0]
        similar = get_close_matches(name.replace("_", "-"), self.flags, n=1, cutoff=0.75)
        if similar:
            raise UsageError(f"There is no flag {name}. Did you mean {similar[0]}?")
        self.error(f"There is no flag {name}")
