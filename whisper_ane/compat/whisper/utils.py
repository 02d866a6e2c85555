"""`whisper.utils`: the writers, on whisper-ane's formats."""

import io
import json
import sys
from collections.abc import Callable, Mapping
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


class ResultWriter:
    extension: str

    def __init__(self, output_dir: StrPath) -> None:
        self.output_dir = output_dir

    def __call__(
        self, result: Mapping[str, Any], audio_path: StrPath, options: Options = None, **kwargs: Any
    ) -> None:
        text = io.StringIO()
        self.write_result(result, file=text, options=options, **kwargs)
        path = Path(self.output_dir, f"{Path(audio_path).stem}.{self.extension}")
        write_output(path, text.getvalue().encode())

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


_WRITERS = {each.extension: each for each in (WriteTXT, WriteVTT, WriteSRT, WriteTSV, WriteJSON)}


def get_writer(output_format: str, output_dir: StrPath) -> Callable[..., None]:
    """Call the writer with a result and the audio's path, whose name its file takes."""
    require_choice("output_format", output_format, (*_WRITERS, "all"))
    if output_format != "all":
        return _WRITERS[output_format](output_dir)

    def write_all(*arguments: Any, **keywords: Any) -> None:
        for writer in _WRITERS.values():
            writer(output_dir)(*arguments, **keywords)

    return write_all
