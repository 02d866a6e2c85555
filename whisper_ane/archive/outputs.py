"""Which files a result becomes, what they are called, and writing them."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, fields
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from whisper_ane.archive.inputs import Input
from whisper_ane.archive.report import figures_of
from whisper_ane.archive.resume import journal_path, key_of
from whisper_ane.bundle.manifest import DECODER_FILE, MANIFEST
from whisper_ane.common.errors import Keyword, OptionError
from whisper_ane.common.files import StrPath, as_path, name_key, remove, writing
from whisper_ane.common.guard import KeptCopies, record_of, source_digest, write_guarded
from whisper_ane.common.options import FilePath, Kind, Option, Switch, with_defaults
from whisper_ane.output import ALL_FORMATS, Corrections, Layout, render
from whisper_ane.output.layout import LayoutOptions
from whisper_ane.transcribe.results import Result

# What is written when the options ask for files but name no format.
USUAL_FORMATS = ("txt", "srt", "vtt", "tsv", "csv", "lrc", "json")
_SUBTITLE_FORMATS = {"srt", "vtt"}
UNKNOWN_RECORDING = "json:"  # begins the source of what was rendered from a JSON that names none
_SHORT_KEY = 6  # hex digits: enough to tell settings apart, but many numbers share each value

log = logging.getLogger(__name__)


class Formats(Kind):
    @property
    def wanted(self) -> str:
        return f"one or more of {', '.join(ALL_FORMATS)} or all"

    def convert(self, value: Any) -> list[str]:
        text = value if isinstance(value, str) else " ".join(value)
        names = text.lower().replace(",", " ").split()
        if not names or not set(names) <= {*ALL_FORMATS, "all"}:
            raise ValueError
        return names


class _CheckedByCorrections(Kind):
    wanted = ""

    def convert(self, value: Any) -> Any:
        return value


class OutputOptions(LayoutOptions, total=False):
    formats: Annotated[
        str | Sequence[str] | None,
        Option(None, Formats(), f"one or more, with commas: {', '.join(ALL_FORMATS)} or all"),
    ]
    output_dir: Annotated[
        StrPath | None,
        Option(None, FilePath(), "where files go (.)"),
    ]
    output_name: Annotated[
        str | None,
        Option(None, FilePath(), "what to call the files, instead of the input's name"),
    ]
    overwrite: Annotated[
        bool,
        Option(False, Switch(), "do not keep files that you changed or that came from elsewhere"),
    ]
    no_audio: Annotated[
        bool,
        Option(False, Switch(), "leave the recording out of an html page"),
    ]
    replacements: Annotated[
        StrPath | Mapping[str, str] | None,
        Option(None, _CheckedByCorrections(), "spellings to fix, a line each: wrong => right"),
    ]
    speaker_names: Annotated[
        str | Sequence[str] | Mapping[str, str] | None,
        Option(
            None,
            _CheckedByCorrections(),
            "Ann,Bob in the order of first speaking, or SPEAKER_01=Bob",
        ),
    ]
    redact: Annotated[
        str | Sequence[str] | None,
        Option(None, _CheckedByCorrections(), "remove numbers, or what a pattern matches"),
    ]


class Outputs:
    """Where results go. `formats` is empty when no file was asked for."""

    def __init__(self, given: Mapping[str, Any], has_speakers: bool) -> None:
        self.options = options = with_defaults(OutputOptions, given)
        self.corrections = Corrections(
            options["replacements"], options["speaker_names"], options["redact"]
        )
        self.folder = as_path(options["output_dir"] or ".")
        self.name = _output_name(options["output_name"])
        shape = {field.name: given[field.name] for field in fields(Layout) if field.name in given}
        self._layout = Layout(**shape)
        self._kept_copies = KeptCopies()
        shapes_subtitles = self._layout != Layout()
        self.formats: Sequence[str] = ()
        if options["formats"]:
            self.formats = _chosen_formats(options["formats"], has_speakers)
        elif options["output_dir"] or shapes_subtitles:
            self.formats = USUAL_FORMATS
        elif self.name:
            self.formats = ["txt"]
        if not has_speakers and (self.corrections.names or "rttm" in self.formats):
            raise OptionError(
                "%s and the rttm format need speakers. Transcribe with %s.",
                Keyword("speaker_names"),
                Keyword("diarize", True),
            )
        if shapes_subtitles and _SUBTITLE_FORMATS.isdisjoint(self.formats):
            log.warning("The subtitle options have no effect without the srt or vtt format.")
        if options["no_audio"] and "html" not in self.formats:
            log.warning("%s has no effect without the html format.", Keyword("no_audio", True))

    @property
    def needs_words(self) -> bool:
        has_timed_words = not {*_SUBTITLE_FORMATS, "html"}.isdisjoint(self.formats)
        return has_timed_words or self.corrections.needs_words

    def stem(self, item: Input) -> Path:
        return self.folder / item.output

    def path(self, item: Input, format: str) -> Path:
        return Path(f"{self.stem(item)}.{format}")

    def paths(self, item: Input) -> dict[str, Path]:
        return {name: self.path(item, name) for name in self.formats}

    def corrected(self, saved: Result, json_file: Path) -> Result:
        """Replacements that a saved result has had are not made twice."""
        record = record_of(json_file)
        if record and record.notes.get("corrected") == self.correction:
            return Corrections(redact=self.options["redact"]).of_result(saved)
        return self.corrections.of_result(saved)

    @cached_property
    def correction(self) -> str:
        """Stands for the replacements and the speakers' names."""
        rules = self.options["replacements"]
        rules = source_digest(as_path(rules)) if isinstance(rules, str | os.PathLike) else rules
        return key_of([rules, self.options["speaker_names"]])[:_SHORT_KEY]

    @property
    def redaction(self) -> str | None:
        """Stands for what is redacted."""
        redact = self.options["redact"]
        patterns = [redact] if isinstance(redact, str) else list(redact or ())
        return key_of(patterns)[:_SHORT_KEY] if patterns else None

    def may_leak(self, path: Path) -> bool:
        """Whether an earlier file may hold what is now to be left out."""
        record = record_of(path)
        notes = record.notes if record else {}
        is_page = path.suffix == ".html"
        if is_page and self.options["no_audio"] and not notes.get("shape", {}).get("no_audio"):
            return True
        return self.redaction not in (None, notes.get("redacted"))

    def refuse_overwriting(
        self,
        inputs: Sequence[Input],
        also_read: Iterable[object] = (),
        also_written: Path | None = None,
    ) -> None:
        """Raises if a file to be written is one that is read, or lies inside a model."""
        targets = [path for item in inputs for path in self.paths(item).values()]
        if also_written:
            if _place(also_written) in map(_place, targets):
                raise OptionError(f"{also_written} is also a transcript's name. Choose another.")
            targets.append(also_written)
        sources = [*(item.path for item in inputs), *also_read, self.options["replacements"]]
        read = {file_id(path) for path in sources if isinstance(path, str | os.PathLike)} - {None}
        for target in targets:
            if file_id(target) in read:
                raise OptionError(
                    f"{target} is an input, and would be overwritten. "
                    "Choose another name or folder for the output."
                )
        for folder in {Path(os.path.realpath(target)).parent for target in targets}:
            _refuse_inside_bundle(folder)

    def make_folder(self, item: Input) -> None:
        if self.formats:
            folder = self.stem(item).parent
            with writing(folder):
                folder.mkdir(parents=True, exist_ok=True)

    def write(
        self,
        result: Result,
        item: Input,
        source: str | None,
        formats: Sequence[str],
        has_edits: bool = False,
        audio: StrPath | None = None,
    ) -> list[Path]:
        """Returns the names under which earlier files were kept."""
        kept, figures, layout = [], figures_of(result), asdict(self._layout)
        played = False if self.options["no_audio"] else audio
        shapes = {"srt": layout, "vtt": layout, "html": {"no_audio": played is False}}
        # The JSON comes last, so a file that is newer than it holds later changes.
        for name in sorted(formats, key=lambda name: name == "json"):
            content = render(result, name, audio=played, **layout)
            if isinstance(content, str):
                content = content.encode(errors="replace")  # a file's name need not be valid text
            notes = {
                "figures": figures,
                "shape": shapes.get(name, {}),
                "corrected": self.correction,
            }
            kept += self.write_file(self.path(item, name), content, source, has_edits, notes)
        if formats and self.redaction:
            self._look_for_unredacted(item)
        return kept

    def write_file(
        self,
        path: Path,
        content: bytes,
        source: str | None,
        has_edits: bool = False,
        notes: Mapping[str, Any] | None = None,
    ) -> list[Path]:
        """A folder that is written for sharing must not hold the full text, or audio, in a copy."""
        withholds = self.redaction or (self.options["no_audio"] and path.suffix == ".html")
        if withholds:
            self._kept_copies.put_away(path)
        earlier = write_guarded(
            path,
            content,
            source,
            overwrite=self.options["overwrite"],
            has_edits=has_edits,
            notes={**(notes or {}), "redacted": self.redaction},
            keep_apart=bool(withholds),
        )
        return [earlier] if earlier else []

    def _look_for_unredacted(self, item: Input) -> None:
        remove(journal_path(self.stem(item)))
        others = [self.path(item, name) for name in ALL_FORMATS if name not in self.formats]
        for path in others:
            self._kept_copies.put_away(path)
            if path.is_file() and file_id(path) != file_id(item.path) and self.may_leak(path):
                log.warning("%s was not asked for, so it is not redacted. Do not share it.", path)


def source_of(result: Result, json_file: StrPath) -> str:
    """What the guard knows a saved result's outputs by. An edit does not change it."""
    name = os.path.basename(result.audio or "")
    unknown = key_of([os.path.realpath(json_file), name, result.duration])
    return result.audio_sha256 or UNKNOWN_RECORDING + unknown


def file_id(path: StrPath) -> tuple[int, int] | None:
    """The same for every name and link of one file."""
    with suppress(OSError, ValueError):
        status = os.stat(os.path.expanduser(path))
        return status.st_dev, status.st_ino
    return None


def _chosen_formats(names: Sequence[str], has_speakers: bool) -> list[str]:
    if "all" in names:
        names = [*names, *(name for name in ALL_FORMATS if has_speakers or name != "rttm")]
    return [name for name in dict.fromkeys(names) if name != "all"]


def _output_name(given: str | None) -> str | None:
    """The name talk.srt means talk.srt, not talk.srt.srt."""
    if given is None:
        return None
    stem, suffix = os.path.splitext(given)
    name = stem if suffix[1:].lower() in ALL_FORMATS else given
    if os.path.basename(name) in ("", ".", "..") or "\0" in name:
        raise OptionError("%s cannot be %r. Give a file's name.", Keyword("output_name"), given)
    return name


def _place(path: Path) -> str:
    return name_key(os.path.realpath(path))


def _refuse_inside_bundle(folder: Path) -> None:
    for place in (folder, *folder.parents):
        if all(os.path.isfile(place / name) for name in (MANIFEST, DECODER_FILE)):
            raise OptionError(f"{place} is a model. Choose a place outside it for the output.")
