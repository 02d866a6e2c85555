import os
import pty
import subprocess
from contextlib import suppress

import pytest

from tests.support import (
    COMMAND,
    THANKS,
    TRAIN,
    TRAIN_WORDS,
    WEATHER,
    WEATHER_WORDS,
    cli,
    ffmpeg,
    start,
    words,
)
from whisper_ane.common.errors import Keyword
from whisper_ane.transcribe.policy import CURES
from whisper_ane.transcribe.results import Skipped


def test_text_goes_to_stdout_and_no_file_is_written(transcribe, tmp_path):
    done = transcribe(TRAIN)
    assert (words(done.stdout), done.stderr, os.listdir(tmp_path)) == (TRAIN_WORDS, "", [])


@pytest.mark.slow
def test_an_m4a_with_its_index_at_the_end_through_a_pipe(tiny_ggml, tmp_path):
    data = ffmpeg("-i", WEATHER, tmp_path / "a.m4a").read_bytes()
    assert data.index(b"moov") > data.index(b"mdat")
    assert words(cli("run", "-", "-m", tiny_ggml, input=data).stdout.decode()) == WEATHER_WORDS


def test_compute_units_need_core_ml(transcribe):
    assert "--compute-units is for" in transcribe(TRAIN, "--compute-units ane", status=2).stderr


def test_a_missing_file_is_noticed_before_a_model_is_fetched(command, home):
    assert "does not exist" in command("run missing.wav", status=1).stderr
    assert not home.exists()


def test_timings_and_debug(transcribe):
    report = transcribe(TRAIN, "--timings --debug").stderr
    assert all(f"\n{stage} " in report for stage in ("mel", "encode", "pack", "prompt", "decode"))
    verdicts = [line for line in report.splitlines() if line.startswith("debug: ")]
    assert any("sample.wav" in line and "accept" in line for line in verdicts)


@pytest.mark.parametrize(
    ("duration", "stretches", "warning"),
    [
        (3600, [(10, 12), (70, 71)], None),
        (3600, [(10, 12), (70, 76)], "8 s of a.wav gave no text"),
        (4, [(0, 3)], "00:00:00 to 00:00:03"),
        (1, [(0, 0.5)], None),
    ],
)
@pytest.mark.parametrize("reason", CURES)
def test_sound_without_text(command, reader, make, reason, duration, stretches, warning):
    make("a.wav")
    reader.duration, reader.skipped = duration, [Skipped(*each, reason) for each in stretches]
    shown = command("run a.wav").stderr
    if warning is None:
        assert shown == ""
    else:
        assert warning in shown and reason in shown and CURES[reason][0].split()[0] in shown
        assert ("--no-vad" in shown) == (Keyword("vad", False) in CURES[reason])


def test_the_flags_for_dictation(command, reader, make):
    make("a.wav"), make("commands.txt", "next point => \\n-\nstop => .")
    command("run a.wav --dictation --dictation-commands commands.txt --text-before 'I met '")
    assert reader.options["dictation"] and reader.options["text_before"] == "I met "
    assert reader.options["dictation_commands"] == {"next point": "\\n-", "stop": "."}
    command("run a.wav --choices 'undo, new line' --choices stop --no-merge-frames")
    assert reader.options["choices"] == ["undo", "new line", "stop"]
    assert reader.options["merge_frames"] is False
    command("run a.wav --pattern '-?[0-9]{1,5}'")
    assert reader.options["pattern"] == "-?[0-9]{1,5}"


def test_hotwords_from_flags_and_a_file(command, reader, make, tmp_path):
    make("a.wav")
    (tmp_path / "terms.txt").write_bytes("\ufeffOkonkwo\r\n\r\n  Smith, Jr. \r\nZoë".encode())
    command("run a.wav --hotwords 'OKR, NoSQL' --hotwords Oslo --hotwords-file terms.txt")
    assert reader.options["hotwords"] == ["OKR", "NoSQL", "Oslo", "Okonkwo", "Smith, Jr.", "Zoë"]


@pytest.mark.parametrize(
    "flags",
    [
        "talk.txt -f txt",
        "a.wav talk.txt -f txt --output-name talk",
        "a.wav -f txt -o linked",
        "a.wav --table a.wav",
        "a.wav -f csv --table a.csv",
        "a.wav -f txt --output-name talk --hotwords-file talk.txt",
        "a.wav -f json --output-name manifest -o model",
        "a.wav -f txt -o model/encoder.mlpackage/new",
        "a.wav --table model/decoder.ggml",
    ],
)
def test_an_output_that_is_an_input_or_inside_a_bundle(command, reader, make, texts_in, flags):
    for name in ("a.wav", "talk.txt", "model/manifest.json", "model/decoder.ggml", "linked/b"):
        make(name)
    os.symlink("../a.wav", "linked/a.txt")
    before = texts_in(".")
    assert "Choose" in command("run", flags, status=2).stderr
    assert texts_in(".") == before


@pytest.mark.slow
def test_files_are_written_after_the_reader_of_stdout_has_left(tiny_ggml, tmp_path):
    """As in `run -f srt | head -1`."""
    command = [*COMMAND, "run", TRAIN, THANKS, "-m", tiny_ggml, "-f", "srt"]
    with start(*command, cwd=tmp_path) as process:
        process.stdout.close()
        shown = process.stderr.read()
    assert process.returncode == 0 and "rror" not in shown
    assert sorted(os.listdir(tmp_path)) == ["sample.srt", "thanks.srt"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("closed", "line", "status", "message"),
    [
        ([0], ["run", "-"], 1, "stdin is closed"),
        ([0], ["listen", "-"], 1, "stdin is closed"),
        ([1], ["run", THANKS], 1, "stdout is closed"),
        ([0, 1, 2], ["run", THANKS, "-f", "txt"], 0, ""),
    ],
)
def test_closed_streams(tiny_ggml, tmp_path, closed, line, status, message):
    def close():
        for number in closed:
            os.close(number)

    done = cli(*line, "-m", tiny_ggml, status=status, preexec_fn=close, cwd=tmp_path)
    assert message in done.stderr and "Exception" not in done.stderr
    if status == 0:
        assert words((tmp_path / "thanks.txt").read_text()) == ["thank", "you"]


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar(tiny_ggml):
    ours, theirs = pty.openpty()
    process = start(
        *COMMAND, "run", TRAIN, "--model", tiny_ggml, stdout=subprocess.DEVNULL, stderr=theirs
    )
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while data := os.read(ours, 4096):
            shown += data
    os.close(ours)
    assert process.wait() == 0 and b"sample.wav 100%" in shown
