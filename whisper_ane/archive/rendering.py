"""Saved results in other formats: all that `whisper-ane render` does, apart from printing."""

import os
from pathlib import Path
from typing import Unpack

from whisper_ane.archive.inputs import Input, Paths, find_files, name_outputs
from whisper_ane.archive.outputs import OutputOptions, Outputs, file_id, source_of
from whisper_ane.archive.report import Entry, OnFile, Report, figures_of
from whisper_ane.archive.transcripts import is_transcript
from whisper_ane.audio.source import missing_file
from whisper_ane.common.control import require_function
from whisper_ane.common.errors import AudioError, Keyword, OptionError, StorageError
from whisper_ane.common.files import StrPath, as_path, read_bytes
from whisper_ane.common.guard import Record, holds_edits, record_of
from whisper_ane.common.options import documents, resolve
from whisper_ane.output import ALL_FORMATS, load_result
from whisper_ane.output.page import with_recording_of
from whisper_ane.transcribe.results import Result


@documents(OutputOptions)
def render_files(
    results: Paths,
    *,
    audio: StrPath | None = None,
    on_file: OnFile | None = None,
    **options: Unpack[OutputOptions],
) -> Report:
    """Writes JSON transcripts, or folders of them, in other formats.

    Among several, a bad file does not stop the rest. `audio` is what one html page plays.
    """
    require_function("on_file", on_file)
    named_formats = resolve(OutputOptions, options)["formats"] or ()
    found = find_files(results, [".json"], "JSON transcripts", is_transcript)
    is_single = len(found.inputs) == 1 and not found.has_folders
    only = load_result(found.inputs[0].path) if is_single else None
    outputs = Outputs(options, has_speakers=only is None or _has_speakers(only))
    name_outputs(found.inputs, outputs.name)
    if audio is not None:
        if "html" not in outputs.formats or only is None:
            message = "%s is for one html page. Give one result, and %s."
            raise OptionError(message, Keyword("audio"), Keyword("formats", "html"))
        if not os.path.exists(as_path(audio)):
            raise missing_file(os.fspath(audio))
    is_in_place = any(file_id(outputs.path(i, "json")) == file_id(i.path) for i in found.inputs)
    if is_in_place and "json" not in named_formats:  # "all" need not copy the input onto itself
        outputs.formats = [name for name in outputs.formats if name != "json"]
    outputs.refuse_overwriting(found.inputs, [audio])

    def render_one(item: Input, entry: Entry) -> None:
        saved = only or load_result(item.path)
        wants_rttm = "rttm" in named_formats or _has_speakers(saved)
        formats = [name for name in outputs.formats if name != "rttm" or wants_rttm]
        entry.result = outputs.corrections.of_result(saved)
        source, has_edits = source_of(saved, item.path), holds_edits(Path(item.path))
        entry.kept = outputs.write(entry.result, item, source, formats, has_edits, audio)
        entry.describe(entry.result)
        entry.status, entry.outputs = "done", [outputs.path(item, name) for name in formats]

    found.passed_over.clear()  # they are the other formats, and no surprise
    report = Report(found)
    for item, entry in zip(found.inputs, report, strict=True):
        try:
            render_one(item, entry)
        except (AudioError, OptionError, StorageError) as error:
            if is_single:
                raise
            entry.status, entry.error = "failed", error
        entry.announce(on_file)
    outputs.corrections.warn_of_unused()
    return report


def render_again(json_file: StrPath, result: Result | None = None) -> list[str]:
    """After an edit, rewrites the formats that lie beside a JSON, each in the shape that it had.

    `result` spares reading the JSON. Returns a sentence on each file that was kept or left alone.
    """
    path = as_path(json_file)
    result, own = result or load_result(path), record_of(path)
    item, source = Input(str(path), Path(path.stem)), source_of(result, path)
    notices = []
    for name in ALL_FORMATS:
        target = path.with_suffix(f".{name}")
        if name == "json" or not target.is_file():
            continue
        record = record_of(target) or Record(None)
        if record.digest and record.source not in (source, own and own.source):
            notices.append(f"{target.name} is of another recording, so it was left alone.")
        elif record.notes.get("redacted") not in (None, own and own.notes.get("redacted")):
            notices.append(
                f"{target.name} is redacted and {path.name} is not, so it was left alone."
            )
        else:
            shape = {**record.notes.get("shape", {}), "formats": name, "output_dir": path.parent}
            outputs = Outputs(shape, has_speakers=True)
            if name == "html":  # encoding its sound again would take long
                page = with_recording_of(read_bytes(target).decode(errors="replace"), result)
                notes = {**record.notes, "figures": figures_of(result)}
                copies = outputs.write_file(
                    target, page.encode(errors="replace"), source, True, notes
                )
            else:
                copies = outputs.write(result, item, source, [name], has_edits=True)
            for kept in copies:
                notices.append(f"{target.name} may have held your work, so it is kept as {kept}.")
    return notices


def _has_speakers(result: Result) -> bool:
    return any(segment.who for segment in result.segments)
