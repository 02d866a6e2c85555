"""For the tests of the command line and of archives."""

import shlex
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from whisper_ane import Result, Segment, Word
from whisper_ane.cli import main
from whisper_ane.transcribe.options import transcribe_options


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `whisper-ane` in this process, in the test's folder. Text is split as by a shell."""
    monkeypatch.chdir(tmp_path)

    def call(*parts, status=0):
        words = []
        for part in parts:
            words += shlex.split(part) if isinstance(part, str) else [str(part)]
        capsys.readouterr()
        try:
            actual = main(words)
        except SystemExit as stop:
            actual = stop.code
        out, err = capsys.readouterr()
        assert actual == status, err
        return SimpleNamespace(stdout=out, stderr=err)

    return call


@pytest.fixture
def transcribe(command, tiny_ggml):
    """`whisper-ane run` with a real model."""
    return lambda *parts, **settings: command(
        "run --encoder cpu --threads 1 --model", tiny_ggml, *parts, **settings
    )


class ReadingModel:
    """Stands in for a model: what a file says is the text that it holds."""

    identity, encoder, kernels = "reading", "cpu", "numpy"

    def __init__(self):
        self.languages, self.skipped, self.duration = ["en", "de"], [], 60.0
        self.options = None  # of the last run, checked and complete

    def transcriptions(self, inputs, *, journal, on_progress, cancel, **options):
        self.options = transcribe_options(options)
        for source in inputs:
            with open(source, encoding="utf-8") as file:
                yield source, self._transcription(file.read())

    def _transcription(self, text):
        segments = []
        for number, line in enumerate(text.splitlines()):
            start = 10.0 * number
            segment = Segment(number, 0, start, start + 5, f" {line}", [], 0.0, -0.1, 1.0, 0.0)
            if self.options["word_timestamps"]:
                step = 5 / len(line.split())
                segment["words"] = [
                    Word(f" {word}", start + index * step, start + (index + 1) * step, 0.9)
                    for index, word in enumerate(line.split())
                ]
            if self.options.get("diarize"):
                segment["speaker"] = f"SPEAKER_{number % 2:02}"
            segments.append(segment)
        return _Finished(Result(segments, "en", self.duration, skipped=self.skipped))


class _Finished:
    def __init__(self, result):
        self._result = result

    def __iter__(self):
        return iter(self._result.segments)

    def result(self):
        return self._result


@pytest.fixture
def reader(monkeypatch, home):
    """Makes `run` use a ReadingModel, and an empty home."""
    model = ReadingModel()
    monkeypatch.setattr("whisper_ane.cli.flags.load_named_model", lambda **_: nullcontext(model))
    monkeypatch.setattr("whisper_ane.output.page.mp3", lambda *_, **__: b"")  # they hold text
    monkeypatch.setattr("whisper_ane.archive.folder.find_embedding_model", lambda *_: None)
    return model


@pytest.fixture
def make(tmp_path):
    """Writes a file, with its folders."""

    def write(name, text="Some words."):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    return write


@pytest.fixture
def texts_in(tmp_path):
    """Every file under a folder, hidden ones too, with its text."""

    def read(name):
        folder = tmp_path / name
        files = filter(lambda path: path.is_file(), folder.rglob("*"))
        return {str(path.relative_to(folder)): path.read_text("utf-8") for path in files}

    return read
