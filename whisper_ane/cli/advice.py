"""The library's messages name keywords. At a terminal, the user needs the command's flags."""

import argparse
import re
from collections.abc import Mapping

# A name or name=value that stands alone, and so is no part of a path or of quoted text.
_KEYWORD = re.compile(
    r"""(?<!\S)(?P<tick>`?)(?P<name>[a-z][a-z0-9_]*)(?:=(?P<value>"[^"]*"|'[^']*'|\w+))?(?P=tick)
    (?=[.,:;]?(?:\s|$))""",
    re.VERBOSE,
)
_ABOUT_AN_OPTION = re.compile(r"\w+ (cannot be|must be|only applies|is for|needs|has no effect)")


def in_flags(message: str, flags: Mapping[str, argparse.Action]) -> str:
    """`beam_size` becomes `--beam-size`, and `vad=False` becomes `--no-vad`."""

    def replace(match: re.Match[str]) -> str:
        name, value = match["name"], match["value"]
        flag = "--" + name.replace("_", "-")
        if flag not in flags:
            return match[0]
        if value is not None:
            return _setting(flag, value.strip("\"'"), flags)
        # `language` or `model` alone is an ordinary word, unless the message is about it.
        is_subject = match.start() == 0 and _ABOUT_AN_OPTION.match(message)
        return flag if "_" in name or is_subject else match[0]

    return _KEYWORD.sub(replace, message)


def _setting(flag: str, value: str, flags: Mapping[str, argparse.Action]) -> str:
    if flags[flag].nargs != 0:
        return f"{flag} {value}"
    return f"--no-{flag[2:]}" if value == "False" else flag
