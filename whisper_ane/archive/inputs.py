"""The files that a job was given, each with an output name of its own."""

import os
import reprlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from pathlib import Path

from whisper_ane.audio.suffixes import MEDIA_SUFFIXES
from whisper_ane.common.errors import OptionError
from whisper_ane.common.files import StrPath, as_path, name_key, shortened
from whisper_ane.common.guard import is_kept_copy, source_digest

Paths = StrPath | Iterable[StrPath]

STDIN = "-"
_LONGEST_NAME = 245  # bytes, which leaves room for a suffix


@dataclass(eq=False)
class Input:
    path: str
    output: Path  # under the output folder, and without a suffix

    @cached_property
    def digest(self) -> str | None:
        """None for an input that cannot be read twice."""
        return None if self.path == STDIN else source_digest(self.path)


@dataclass
class Found:
    inputs: list[Input] = field(default_factory=list)
    has_folders: bool = False
    passed_over: list[Path] = field(default_factory=list)  # files of other kinds
    problems: list[str] = field(default_factory=list)  # folders that are empty or unreadable


def find_files(
    paths: Paths,
    suffixes: Collection[str],
    kind: str,
    is_of_kind: Callable[[Path], bool] = lambda _: True,
) -> Found:
    """The files among `paths`, and those in its folders that have one of the suffixes."""

    def is_wanted(file: Path) -> bool:
        return file.suffix.lower() in suffixes and file.is_file() and is_of_kind(file)

    found = Found()
    by_path: dict[str, Input] = {}
    for name in _names(paths):
        if name != STDIN and os.path.isdir(name):
            items = _files_in(Path(name), is_wanted, found)
            if not items:
                found.problems.append(f"{name} holds no {kind}. Name the files themselves.")
        else:
            items = [Input(name, Path("stdin" if name == STDIN else Path(name).stem))]
        for item in items:
            by_path.setdefault(os.path.abspath(item.path), item)
    found.inputs = list(by_path.values())
    return found


def find_inputs(paths: Paths, output_name: str | None = None) -> Found:
    """Recordings. The outputs mirror a folder's structure."""
    found = find_files(paths, MEDIA_SUFFIXES, "audio or video files")
    name_outputs(found.inputs, output_name)
    return found


def name_outputs(items: list[Input], output_name: str | None) -> None:
    if output_name:
        for item in items:
            item.output = Path(output_name)
    else:
        _rename_clashes(items, _keep_folders)
        _rename_clashes(items, _keep_suffixes)
    _number_clashes(items)
    for item in items:
        item.output = _shortened(item.output)


def numbered_names(output: Path) -> Iterator[Path]:
    for number in count(2):
        yield _shortened(output.with_name(f"{output.name} ({number})"))


def _names(paths: Paths) -> Iterator[str]:
    if isinstance(paths, bytes) or not isinstance(paths, Iterable | os.PathLike):
        raise OptionError(f"{reprlib.repr(paths)} is not a path. Give one, or a list of them.")
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        as_path(path)  # only as a check, because it would turn the file ./- into stdin
        yield os.path.expanduser(path)


def _files_in(folder: Path, is_wanted: Callable[[Path], bool], found: Found) -> list[Input]:
    def note_unreadable(error: OSError) -> None:
        found.problems.append(
            f"Cannot look into {error.filename}: {error.strerror}. Check its permissions."
        )

    found.has_folders = True
    files = []
    for parent, folders, names in os.walk(folder, onerror=note_unreadable):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
        found.passed_over += filter(Path.is_symlink, (Path(parent, name) for name in folders))
    items = []
    for file in sorted(files, key=lambda file: file.parts):
        if not is_wanted(file):
            found.passed_over.append(file)
        elif not is_kept_copy(file):
            items.append(Input(str(file), file.relative_to(folder).with_suffix("")))
    return items


def _shortened(output: Path) -> Path:
    return output.parent / shortened(output.name, _LONGEST_NAME)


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
