"""Transcribing files and folders: all that `whisper-ane run` does, apart from printing."""

import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO

from whisper_ane.archive import resume
from whisper_ane.archive.existing import Existing, avoid_others_outputs
from whisper_ane.archive.inputs import STDIN, Input, Paths, find_inputs
from whisper_ane.archive.outputs import OutputOptions, Outputs
from whisper_ane.archive.report import (
    OnFile,
    OnSegment,
    Report,
    Status,
    time_of,
    warn_about_skipped_sound,
)
from whisper_ane.archive.table import require_writable, write_table
from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.source import missing_file
from whisper_ane.common.control import Control, Progress, require_function
from whisper_ane.common.errors import (
    AudioError,
    Cancelled,
    CoreMLError,
    Keyword,
    OptionError,
    StorageError,
)
from whisper_ane.common.files import StrPath, as_path, remove
from whisper_ane.common.guard import holds_edits
from whisper_ane.common.options import FilePath, Option, Switch, Text, options_of, resolve
from whisper_ane.speakers.models import find_embedding_model
from whisper_ane.speakers.voices import with_stored_voices
from whisper_ane.transcribe.journal import Journal
from whisper_ane.transcribe.options import TranscribeOptions, transcribe_options
from whisper_ane.transcribe.results import Result, Segment

if TYPE_CHECKING:
    from whisper_ane.model import Model

# These end one input, and the others go on.
_INPUT_ERRORS = (AudioError, StorageError, CoreMLError)

log = logging.getLogger(__name__)


class ArchiveOptions(OutputOptions, total=False):
    skip_existing: Annotated[
        bool,
        Option(False, Switch(), "write only the files that are not there yet"),
    ]
    table: Annotated[
        StrPath | None,
        Option(None, FilePath(), "write a CSV file with a row for each input"),
    ]
    cluster: Annotated[
        str | None,
        Option(None, Text(), "share the files among the workers of this Dask scheduler"),
    ]


class FolderOptions(TranscribeOptions, ArchiveOptions, total=False):  # type: ignore[misc]
    """Here `replacements` may also be a file's path."""


class FolderJob:
    def __init__(
        self,
        inputs: Paths,
        given: Mapping[str, Any],
        control: Control,
        on_segment: OnSegment | None = None,
        on_file: OnFile | None = None,
        also_read: Iterable[StrPath | None] = (),
    ) -> None:
        """Wrong usage shows here, before anything slow."""
        require_function("on_segment", on_segment)
        require_function("on_file", on_file)
        self._control, self._on_segment, self._on_file = control, on_segment, on_file
        self._chosen = chosen = resolve(FolderOptions, given)
        has_speakers = chosen["diarize"] or chosen["channels"] == "separate"
        self.outputs = outputs = Outputs(given, has_speakers)
        if chosen["skip_existing"] and not outputs.formats:
            message = "%s looks for output files. Add %s."
            raise OptionError(message, Keyword("skip_existing"), Keyword("formats"))
        self._options = _transcription_options(given, outputs)
        found = find_inputs(inputs, outputs.name)
        if chosen["skip_existing"]:
            avoid_others_outputs(outputs, found.inputs)
        self._table = as_path(chosen["table"]) if chosen["table"] else None
        outputs.refuse_overwriting(found.inputs, also_read, self._table)
        if self._table:
            require_writable(self._table)
        self.report = Report(found)
        self._entries = dict(zip(found.inputs, self.report, strict=True))
        self._missing: dict[Input, Sequence[str]] = {}  # the inputs to transcribe, and to what
        self._finished = resume.FinishedList(outputs.folder)
        self._is_listed = len(found.inputs) > 1 and bool(outputs.formats)
        self._settings_key, self._current = "", ""

    def run(
        self,
        open_model: Callable[[], AbstractContextManager["Model"]],
        load_on_worker: "partial[Model]",
    ) -> Report:
        """The model is opened only if there is work for it. A cluster's workers load their own."""
        try:
            with suppress(Cancelled):
                for item in self._entries:
                    self._control.check()
                    with self._failing_alone(item):
                        self._plan(item)
                if self._missing and self._chosen["cluster"] is not None:
                    self._transcribe_on_cluster(self._chosen["cluster"], load_on_worker)
                elif self._missing:
                    if self._chosen["diarize"]:  # before a Whisper model is downloaded
                        find_embedding_model(self._chosen["speaker_model"], self._control)
                    with open_model() as model:
                        self._transcribe_here(model)
                if self._is_listed and not self.report.unfinished:
                    self._finished.discard()
                if self._missing:
                    self.outputs.corrections.warn_of_unused()
        finally:
            # If the run never began, an earlier table is worth more.
            if self._table and len(self.report.unfinished) < len(self.report):
                write_table(self._table, self._entries, self.outputs, self._chosen["skip_existing"])
        return self.report

    def _plan(self, item: Input) -> None:
        """Settles what needs no model: a missing input, and outputs that exist or follow a JSON."""
        missing = self.outputs.formats
        if self._chosen["skip_existing"]:
            existing = Existing(self.outputs, item)
            missing = existing.missing()
            if not missing:
                doubt = "" if existing.is_certain() else ", to judge by the files' names alone"
                log.info("Skipping %s, which is done%s.", item.path, doubt)
                return self._skip(item, existing)
            saved = existing.result()
            if saved and ("rttm" not in missing or any(s.who for s in saved.segments)):
                log.info("Writing %s from %s.", ", ".join(missing), existing.json)
                self._entries[item].kept = self.outputs.write(
                    self.outputs.corrected(saved, existing.json),
                    item,
                    item.digest,
                    missing,
                    has_edits=holds_edits(existing.json),
                )
                return self._skip(item, existing)
        if item.path != STDIN and not os.path.exists(item.path):
            raise missing_file(item.path)
        self.outputs.make_folder(item)
        self._missing[item] = missing

    def _skip(self, item: Input, existing: Existing) -> None:
        if self._table:
            existing.describe(self._entries[item])
        self._end(item, "skipped")

    def _still_to_do(self, model: object) -> list[Input]:
        """Skips what an interrupted run with the same settings has finished."""
        outputs, changed = self.outputs, resume.changed_options(self._options)
        self._settings_key = resume.key_of([model, changed, outputs.options, outputs.correction])
        for item in list(self._missing) if self._finished and self._is_listed else ():
            if item.digest and self._key(item) in self._finished:
                existing = Existing(self.outputs, item)
                if not existing.missing():
                    log.info("Skipping %s, which was done before the interruption.", item.path)
                    del self._missing[item]
                    self._skip(item, existing)
        return list(self._missing)

    def _key(self, item: Input) -> str:
        return resume.key_of([self._settings_key, item.digest, item.output])

    def _transcribe_here(self, model: "Model") -> None:
        options = fitted_to_model(self._options, model)
        by_audio: dict[str | BinaryIO, Input] = {
            sys.stdin.buffer if item.path == STDIN else item.path: item
            for item in self._still_to_do([model.identity, model.encoder, model.kernels])
        }
        resumed_at = {}

        def journal_for(audio: str | BinaryIO) -> Journal | None:
            item = by_audio[audio]
            # A journal holds the words before they are redacted.
            if not self.outputs.formats or self.outputs.redaction or not item.digest:
                return None
            journal = resume.open_journal(self.outputs.stem(item), item.digest, model, options)
            resumed_at[item] = journal.position() / SAMPLE_RATE
            return journal

        transcriptions = model.transcriptions(
            list(by_audio),
            journal=journal_for,
            on_progress=self._report_progress,
            cancel=self._control.cancel,
            **options,
        )
        with closing(transcriptions):
            for audio, transcription in transcriptions:
                item = by_audio[audio]
                with self._working_on(item):
                    if resumed_at.get(item):
                        log.info("Resuming %s at %s.", item.path, time_of(resumed_at[item]))
                    self._show(item, transcription)
                    self._save(item, transcription.result())

    def _transcribe_on_cluster(self, address: str, load: "partial[Model]") -> None:
        from whisper_ane.archive.cluster import Cluster

        items = self._still_to_do([load.args, load.keywords])
        with Cluster(address, load, self._options, self._control) as cluster:
            replies = cluster.replies([item.path for item in items])
            for item, reply in zip(items, replies, strict=True):
                with self._working_on(item):
                    result = cluster.outcome(reply)
                    self._show(item, result.segments)
                    self._save(item, result)

    def _report_progress(self, progress: Progress) -> None:
        if self._control.on_progress:
            self._control.on_progress(replace(progress, detail=progress.detail or self._current))

    @contextmanager
    def _failing_alone(self, item: Input) -> Iterator[None]:
        try:
            yield
        except _INPUT_ERRORS as error:
            self._entries[item].error = error
            self._end(item, "failed")

    def _working_on(self, item: Input) -> AbstractContextManager[None]:
        self._current = Path(item.path).name
        if len(self._entries) > 1:
            log.info("==> %s", item.path)
        return self._failing_alone(item)

    def _show(self, item: Input, segments: Iterable[Segment]) -> None:
        for segment in self.outputs.corrections.of_segments(segments):
            if self._on_segment:
                self._on_segment(self._entries[item], segment)

    def _save(self, item: Input, result: Result) -> None:
        entry, corrections = self._entries[item], self.outputs.corrections
        if result.cancelled:
            raise Cancelled("The work was cancelled.")
        # A cluster saw only the file's bytes.
        item.digest = result.audio_sha256 = result.audio_sha256 or item.digest
        result.audio = None if item.path == STDIN else item.path
        result = corrections.of_result(result)
        entry.kept = self.outputs.write(result, item, item.digest, self._missing[item])
        if self.outputs.formats:
            remove(resume.journal_path(self.outputs.stem(item)))
        if self._is_listed:
            self._finished.add(self._key(item))
        entry.describe(result)
        warn_about_skipped_sound(item.path, result)
        entry.result = result
        self._end(item, "done")

    def _end(self, item: Input, status: Status) -> None:
        entry = self._entries[item]
        entry.status = status
        if status != "failed":
            entry.outputs = list(self.outputs.paths(item).values())
        entry.announce(self._on_file)


def _transcription_options(given: Mapping[str, Any], outputs: Outputs) -> dict[str, Any]:
    names = options_of(TranscribeOptions).keys() - options_of(ArchiveOptions).keys()
    options = {name: value for name, value in given.items() if name in names}
    if outputs.needs_words:
        options.setdefault("word_timestamps", True)
    if transcribe_options(options)["verbose"] and outputs.redaction:
        message = "%s would log what %s removes. Use `on_segment` instead."
        raise OptionError(message, Keyword("verbose"), Keyword("redact"))
    options.pop("fp16", None)  # it has had its one notice
    return with_stored_voices(options)


def fitted_to_model(options: dict[str, Any], model: "Model") -> dict[str, Any]:
    """Like openai-whisper, an English-only model warns about another language and goes on."""
    if list(model.languages) != ["en"]:
        return options
    options, message = dict(options), "This model knows only English, so %s has no effect."
    asked = options_of(TranscribeOptions)["language"].parse(options.get("language"))
    if asked and "en" not in asked:
        log.warning(message, Keyword("language", asked[0]))
        options["language"] = "en"
    if options.get("task") == "translate":
        log.warning(message, Keyword("task", options.pop("task")))
    return options
