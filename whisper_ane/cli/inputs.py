"""The files that `run` was given, each with an output name of its own."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

STDIN = "-"
# Only for searching folders: a file that is named is always tried.
_MEDIA_SUFFIXES = frozenset(
    {
        ".aac",
        ".ac3",
        ".aif",
        ".aifc",
        ".aiff",
        ".amr",
        ".ape",
        ".au",
        ".caf",
        ".flac",
        ".m4a",
        ".m4b",
    }
    | {
        ".mka",
        ".mp2",
        ".mp3",
        ".mpga",
        ".oga",
        ".ogg",
        ".opus",
        ".spx",
        ".w64",
        ".wav",
        ".wma",
        ".wv",
    }
    | {".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts"}
    | {".mxf", ".ogv", ".qta", ".ts", ".webm", ".wmv"}
)
_LONGEST_NAME = 245  # bytes, which leaves room for a suffix


@dataclass
class Input:
    path: str
    output: Path  # relative, and without a suffix


def find_inputs(names: Sequence[str]) -> tuple[list[Input], list[str]]:
    """The inputs, and the folders that held none. A folder's structure is mirrored."""
    inputs: dict[str, Input] = {}
    empty = []
    for name in names:
        if name != STDIN and os.path.isdir(name):
            found = [
                Input(str(Path(name, file)), file.with_suffix("")) for file in _media(Path(name))
            ]
            empty += [] if found else [name]
        else:
            found = [Input(name, Path("stdin" if name == STDIN else Path(name).stem))]
        for item in found:
            inputs.setdefault(os.path.abspath(item.path), item)
    items = list(inputs.values())
    for rename in (_keep_folders, _keep_suffixes, _number):
        _separate(items, rename)
    for item in items:
        if len(raw := os.fsencode(item.output.name)) > _LONGEST_NAME:
            start = raw[: _LONGEST_NAME - 9].decode(errors="ignore")
            item.output = item.output.with_name(f"{start}-{hashlib.sha256(raw).hexdigest()[:8]}")
    return items, empty


def _media(folder: Path) -> list[Path]:
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    visible = (path for path in found if not any(part.startswith(".") for part in path.parts))
    return sorted(path for path in visible if path.suffix.lower() in _MEDIA_SUFFIXES)


def _separate(items: list[Input], rename: Callable[[list[Input]], None]) -> None:
    groups = defaultdict(list)
    for item in items:
        groups[str(item.output).casefold()].append(item)  # macOS ignores case
    for group in groups.values():
        if len(group) > 1:
            rename(group)


def _keep_folders(group: list[Input]) -> None:
    folders = [Path(os.path.abspath(item.path)).parent for item in group]
    common = os.path.commonpath(folders)
    for item, folder in zip(group, folders, strict=True):
        if len(set(folders)) > 1:
            item.output = folder.relative_to(common) / item.output.name


def _keep_suffixes(group: list[Input]) -> None:
    for item in group:
        item.output = item.output.parent / Path(item.path).name


def _number(group: list[Input]) -> None:
    for number, item in enumerate(group[1:], 2):
        item.output = item.output.with_name(f"{item.output.name} ({number})")
