"""`whisper.utils`: the writers, on whisper-ane's formats."""

import io
import json
import sys
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from whisper_ane.common.errors import require_choice
from whisper_ane.common.files import StrPath, write_output
from whisper_ane.output import render
from whisper_ane.output.formats import clock
from whisper_ane.transcribe.results import Result, Segment

Options = Mapping[str, Any] | None

# Programs often pass all of their command line's arguments, so a writer picks out its own.
_SUBTITLE_OPTIONS = ("max_line_width", "max_line_count", "max_words_per_line", "highlight_words")


def format_timestamp(
    seconds: float, always_include_hours: bool = False, decimal_marker: str = "."
) -> str:
    text = clock(seconds, decimal_marker)
    return text if always_include_hours else text.removeprefix("00:")


def make_safe(string: str) -> str:
    """With a question mark for each character that stdout cannot print."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return string.encode(encoding, errors="replace").decode(encoding)


def compression_ratio(text: str) -> float:
    return len(text.encode()) / len(zlib.compress(text.encode()))


def get_start(segments: Sequence[Mapping[str, Any]]) -> float | None:
    timed = [word for segment in segments for word in segment["words"]] or segments
    return timed[0]["start"] if timed else None


def get_end(segments: Sequence[Mapping[str, Any]]) -> float | None:
    timed = [word for segment in segments for word in segment["words"]] or segments
    return timed[-1]["end"] if timed else None


class ResultWriter:
    extension: str

    def __init__(self, output_dir: StrPath) -> None:
        self.output_dir = output_dir

    def __call__(
        self, result: Mapping[str, Any], audio_path: StrPath, options: Options = None, **kwargs: Any
    ) -> None:
        self._save(result, Path(self.output_dir, Path(audio_path).name), options, **kwargs)

    def _save(self, result: Mapping[str, Any], path: Path, options: Options, **kwargs: Any) -> None:
        text = io.StringIO()
        self.write_result(result, file=text, options=options, **kwargs)
        write_output(path.with_suffix(f".{self.extension}"), text.getvalue().encode())

    def write_result(
        self, result: Mapping[str, Any], file: TextIO, options: Options = None, **kwargs: Any
    ) -> None:
        given = {**(options or {}), **kwargs}
        layout = {name: given[name] for name in _SUBTITLE_OPTIONS if given.get(name)}
        segments = [Segment.from_dict(segment) for segment in result["segments"]]
        file.write(render(Result(segments, result.get("language")), self.extension, **layout))


class WriteTXT(ResultWriter):
    extension = "txt"


class WriteVTT(ResultWriter):
    extension = "vtt"


class WriteSRT(ResultWriter):
    extension = "srt"


class WriteTSV(ResultWriter):
    extension = "tsv"


class WriteJSON(ResultWriter):
    extension = "json"

    def write_result(
        self, result: Mapping[str, Any], file: TextIO, options: Options = None, **kwargs: Any
    ) -> None:
        json.dump(result, file)


def get_writer(output_format: str, output_dir: StrPath) -> Callable[..., None]:
    """Call the writer with a result and the audio's path, whose name its file takes."""
    writers = (WriteTXT, WriteVTT, WriteSRT, WriteTSV, WriteJSON)
    return choose_writer(writers, output_format, output_dir)


def choose_writer(
    writers: Sequence[type[ResultWriter]], output_format: str, output_dir: StrPath
) -> Callable[..., None]:
    by_format = {writer.extension: writer(output_dir) for writer in writers}
    require_choice("output_format", output_format, (*by_format, "all"))

    def write_all(*arguments: Any, **keywords: Any) -> None:
        for writer in by_format.values():
            writer(*arguments, **keywords)

    return by_format.get(output_format, write_all)
