"""The output flags that `run`, `align` and `render` share, and the writing that they ask for."""

import argparse
import logging
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from whisper_ane.bundle.manifest import DECODER_FILE, MANIFEST
from whisper_ane.cli.corrections import Corrections, add_correction_flags
from whisper_ane.cli.flags import add_option_flags, given_options
from whisper_ane.cli.inputs import Input, name_key
from whisper_ane.cli.terminal import print_result
from whisper_ane.common.errors import OptionError
from whisper_ane.common.files import StrPath, write_output, writing
from whisper_ane.output import ALL_FORMATS, Layout, render
from whisper_ane.output.formats import clock, line_of
from whisper_ane.output.layout import LayoutOptions
from whisper_ane.transcribe.results import Result, Segment

# What is written when the flags ask for files but name no format.
USUAL_FORMATS = ("txt", "srt", "vtt", "tsv", "csv", "lrc", "json")
_SUBTITLE_FORMATS = {"srt", "vtt"}

log = logging.getLogger(__name__)


def add_output_flags(parser: argparse.ArgumentParser) -> "argparse._ArgumentGroup":
    """Returns the "output" group, for a command's own flags."""
    output = parser.add_argument_group("output")
    add = output.add_argument
    add(
        "--output-format",
        "-f",
        type=_parse_formats,
        action="extend",
        help=f"one or more, with commas: {', '.join(ALL_FORMATS)} or all",
    )
    add("--output-dir", "-o", help="where files go (.)")
    add("--output-name", help="what to call the files, instead of the input's name")
    group = parser.add_argument_group("subtitles", argument_default=argparse.SUPPRESS)
    add = group.add_argument
    add("--max-line-width", type=_limit, metavar="N", help="characters (42)")
    add("--max-line-count", type=_limit, metavar="N", help="lines in a subtitle (2)")
    add("--max-words-per-line", type=_limit, metavar="N")
    add_option_flags(group, LayoutOptions, ["highlight_words", "max_cps"])
    add_correction_flags(parser)
    return output


def _limit(text: str) -> int | None:
    return None if text.lower() in ("none", "0") else int(text)


def _parse_formats(text: str) -> list[str]:
    names = text.lower().replace(",", " ").split() or [text]
    if not set(names) <= {*ALL_FORMATS, "all"}:
        raise argparse.ArgumentTypeError(f"choose from {', '.join(ALL_FORMATS)}, all")
    return names


class Outputs:
    """Where results go. `formats` is empty when no file was asked for."""

    def __init__(
        self, arguments: argparse.Namespace, has_speakers: bool, files_wanted: bool = False
    ) -> None:
        self.corrections = Corrections(arguments)
        self.folder = Path(arguments.output_dir or ".").expanduser()
        self.name = _output_name(arguments.output_name)
        self._layout = Layout(**given_options(arguments, Layout))
        shapes_subtitles = self._layout != Layout()
        self.formats: Sequence[str] = ()
        if arguments.output_format:
            self.formats = _chosen_formats(arguments.output_format, has_speakers)
        elif arguments.output_dir or shapes_subtitles or files_wanted:
            self.formats = USUAL_FORMATS
        elif self.name:
            self.formats = ["txt"]
        if not has_speakers and (self.corrections.names or "rttm" in self.formats):
            raise OptionError(
                "--speaker-names and the rttm format need speakers. Transcribe with --diarize."
            )
        self.stdout_is_only_copy = not self.formats
        if shapes_subtitles and _SUBTITLE_FORMATS.isdisjoint(self.formats):
            log.warning("The subtitle flags have no effect without --output-format srt or vtt.")

    @property
    def needs_words(self) -> bool:
        return not {*_SUBTITLE_FORMATS, "html"}.isdisjoint(self.formats)

    def stem(self, item: Input) -> Path:
        return self.folder / item.output

    def paths(self, item: Input) -> dict[str, Path]:
        return {name: Path(f"{self.stem(item)}.{name}") for name in self.formats}

    def refuse_overwriting(
        self,
        inputs: Sequence[Input],
        also_read: Iterable[StrPath | None] = (),
        also_written: Path | None = None,
    ) -> None:
        """Raises if a file to be written is one that is read, or lies inside a model."""
        targets = [path for item in inputs for path in self.paths(item).values()]
        if also_written:
            if _place(also_written) in map(_place, targets):
                raise OptionError(f"{also_written} is also a transcript's name. Choose another.")
            targets.append(also_written)
        sources = [*(item.path for item in inputs), *filter(None, also_read)]
        read = {_file_id(path) for path in sources} - {None}
        for target in targets:
            if _file_id(target) in read:
                raise OptionError(
                    f"{target} is an input, and would be overwritten. "
                    "Choose another name or folder for the output."
                )
        for folder in {Path(os.path.realpath(target)).parent for target in targets}:
            _refuse_inside_bundle(folder)

    def make_folder(self, item: Input) -> None:
        folder = self.stem(item).parent
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)

    def write(self, result: Result, item: Input, audio: StrPath | None = None) -> None:
        for name, path in self.paths(item).items():
            content = render(result, name, audio=audio, **asdict(self._layout))
            # A file's name need not be valid text.
            write_output(path, content.encode(errors="replace") if name != "docx" else content)

    def show(self, result: Result) -> None:
        for segment in result.segments:
            self.show_segment(segment)

    def show_segment(self, segment: Segment, with_times: bool = False) -> None:
        times = f"[{clock(segment.start)} --> {clock(segment.end)}] " if with_times else ""
        print_result(
            times + line_of(self.corrections.of_segment(segment)), self.stdout_is_only_copy
        )


def _chosen_formats(names: list[str], has_speakers: bool) -> list[str]:
    if "all" in names:
        names = names + [name for name in ALL_FORMATS if has_speakers or name != "rttm"]
    return [name for name in dict.fromkeys(names) if name != "all"]


def _output_name(given: str | None) -> str | None:
    """`--output-name talk.srt` means talk.srt, not talk.srt.srt."""
    if given is None:
        return None
    stem, suffix = os.path.splitext(given)
    name = stem if suffix[1:].lower() in ALL_FORMATS else given
    if os.path.basename(name) in ("", ".", ".."):
        raise OptionError(f"output_name cannot be {given!r}. Give a file's name.")
    return name


def _place(path: Path) -> str:
    return name_key(Path(os.path.realpath(path)))


def _file_id(path: StrPath) -> tuple[int, int] | None:
    """The same for every name and link of one file."""
    with suppress(OSError, ValueError):
        status = os.stat(os.path.expanduser(path))
        return status.st_dev, status.st_ino
    return None


def _refuse_inside_bundle(folder: Path) -> None:
    for place in (folder, *folder.parents):
        if all(os.path.isfile(place / name) for name in (MANIFEST, DECODER_FILE)):
            raise OptionError(f"{place} is a model. Choose a place outside it for the output.")
