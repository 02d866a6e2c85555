"""The files that a command was given, each with an output name of its own."""

import hashlib
import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from whisper_ane.audio.suffixes import MEDIA_SUFFIXES

STDIN = "-"
_LONGEST_NAME = 245  # bytes, which leaves room for a suffix


@dataclass(eq=False)
class Input:
    path: str
    output: Path  # under the output folder, and without a suffix


@dataclass
class Search:
    """What `find_inputs` found."""

    inputs: list[Input] = field(default_factory=list)
    searched_folders: bool = False
    passed_over: list[Path] = field(default_factory=list)  # files that are not audio or video
    problems: list[str] = field(default_factory=list)  # folders that are empty or unreadable


def find_inputs(names: Sequence[str], output_name: str | None = None) -> Search:
    """Searches the folders among `names`. The outputs mirror a folder's structure."""
    search = Search()
    by_path: dict[str, Input] = {}
    for name in names:
        if name != STDIN and os.path.isdir(name):
            found = _search_folder(Path(name), search)
        else:
            found = [Input(name, Path("stdin" if name == STDIN else Path(name).stem))]
        for item in found:
            by_path.setdefault(os.path.abspath(item.path), item)
    search.inputs = list(by_path.values())
    if output_name:
        for item in search.inputs:
            item.output = Path(output_name)
    else:
        _rename_clashes(search.inputs, _keep_folders)
        _rename_clashes(search.inputs, _keep_suffixes)
    _number_clashes(search.inputs)
    for item in search.inputs:
        item.output = _shortened(item.output)
    return search


def _search_folder(folder: Path, search: Search) -> list[Input]:
    def note_unreadable(error: OSError) -> None:
        search.problems.append(
            f"Cannot look into {error.filename}: {error.strerror}. Check its permissions."
        )

    search.searched_folders = True
    files = []
    for parent, folders, names in os.walk(folder, onerror=note_unreadable):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
        search.passed_over += filter(Path.is_symlink, (Path(parent, name) for name in folders))
    inputs = []
    for file in sorted(files):
        if file.suffix.lower() in MEDIA_SUFFIXES and file.is_file():
            inputs.append(Input(str(file), file.relative_to(folder).with_suffix("")))
        else:
            search.passed_over.append(file)
    if not inputs:
        search.problems.append(
            f"{folder} holds no audio or video files. Name the files themselves."
        )
    return inputs


def name_key(output: Path) -> str:
    """Equal for names that macOS takes as one."""
    return unicodedata.normalize("NFD", str(output)).casefold()


def numbered_names(output: Path) -> Iterator[Path]:
    for number in count(2):
        yield _shortened(output.with_name(f"{output.name} ({number})"))


def _rename_clashes(items: list[Input], rename: Callable[[list[Input]], None]) -> None:
    groups = defaultdict(list)
    for item in items:
        groups[name_key(item.output)].append(item)
    for group in groups.values():
        if len(group) > 1:
            rename(group)


def _keep_folders(group: list[Input]) -> None:
    folders = [Path(os.path.abspath(item.path)).parent for item in group]
    if len(set(folders)) > 1:
        common = os.path.commonpath(folders)
        for item, folder in zip(group, folders, strict=True):
            item.output = folder.relative_to(common) / item.output.name


def _keep_suffixes(group: list[Input]) -> None:
    for item in group:
        item.output = item.output.parent / Path(item.path).name


def _number_clashes(items: list[Input]) -> None:
    taken = {name_key(item.output) for item in items}

    def number(group: list[Input]) -> None:
        free = (name for name in numbered_names(group[0].output) if name_key(name) not in taken)
        for item, name in zip(group[1:], free, strict=False):
            item.output = name

    _rename_clashes(items, number)


def _shortened(output: Path) -> Path:
    name = os.fsencode(output.name)
    if len(name) <= _LONGEST_NAME:
        return output
    start = name[: _LONGEST_NAME - 9].decode(errors="ignore")
    return output.with_name(f"{start}-{hashlib.sha256(name).hexdigest()[:8]}")
