import inspect
import json
import os
import pty
import re
import shutil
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
from whisper_ane.cli.inputs import find_inputs
from whisper_ane.output import FORMATS


def test_text_goes_to_stdout_and_no_file_is_written(transcribe, tmp_path):
    done = transcribe(TRAIN)
    assert (words(done.stdout), done.stderr, os.listdir(tmp_path)) == (TRAIN_WORDS, "", [])


def test_an_openai_whisper_command_line(transcribe, tmp_path):
    flags = """--output_dir out --output_format all --language English --word_timestamps True
    --fp16 False --device cpu --verbose False --beam_size 2 --best_of 5 --patience 1
    --task transcribe --temperature 0 --suppress_tokens -1 --condition_on_previous_text False
    --logprob_threshold -1.0
    --highlight_words True --max_line_width 30 --max_line_count 1 --threads 0 --clip_timestamps 0"""
    done = transcribe(TRAIN, *flags.split())
    assert done.stdout == "" and done.stderr.count("has no effect") == done.stderr.count("\n") == 2
    assert sorted(os.listdir(tmp_path / "out")) == sorted(f"sample.{name}" for name in FORMATS)
    stored = json.loads((tmp_path / "out/sample.json").read_text())
    assert stored["language"] == "en" and stored["segments"][0]["words"][0]["word"] == " The"
    assert "<u>train</u>" in (tmp_path / "out/sample.vtt").read_text()


def test_every_flag_of_openai_whisper_is_known():
    from whisper.transcribe import cli as theirs

    ours = cli("run", "--help").stdout
    flags = re.findall(r'add_argument\("(--\w+)', inspect.getsource(theirs))
    assert len(flags) > 25 and not [flag for flag in flags if flag.replace("_", "-") not in ours]


def test_an_m4a_with_its_index_at_the_end_through_a_pipe(transcribe, tmp_path):
    data = ffmpeg("-i", WEATHER, tmp_path / "a.m4a").read_bytes()
    assert data.index(b"moov") > data.index(b"mdat")
    assert words(transcribe("-", input=data).stdout.decode()) == WEATHER_WORDS


@pytest.mark.parametrize(
    "names",
    [
        "ep.01.wav ep.02.wav",
        "a/x.wav b/x.wav",
        "x.wav x.mp3",
        "x.wav X.wav x.mp3 x.wav.flac a/x.wav",
    ],
)
def test_each_input_has_an_output_of_its_own(names):
    inputs, _ = find_inputs(names.split())
    assert len({str(item.output).lower() for item in inputs}) == len(names.split())


def test_a_folder_with_one_bad_file_then_skip_existing(transcribe, tmp_path):
    (tmp_path / "in/deep").mkdir(parents=True)
    shutil.copy(TRAIN, tmp_path / "in/x.wav"), shutil.copy(WEATHER, tmp_path / "in/deep/x.flac")
    (tmp_path / "in/bad.mp3").write_text("not audio")
    done = transcribe("in", "-o", "out", "-f", "txt", status=1)
    assert done.stderr.count("error:") == 1 and "bad.mp3 is not an audio" in done.stderr
    texts = {
        str(p.relative_to(tmp_path)): words(p.read_text()) for p in tmp_path.glob("out/**/*.*")
    }
    assert texts == {"out/x.txt": TRAIN_WORDS, "out/deep/x.txt": WEATHER_WORDS}
    shutil.copy(THANKS, tmp_path / "in/bad.mp3")
    assert words(transcribe("in", "-o", "out", "-f", "txt", "--skip-existing").stdout) == [
        "thank",
        "you",
    ]


@pytest.mark.parametrize(
    "flags",
    [
        "--language Klingon",
        "--beam-size 0",
        "-f doc",
        "--compute-units ane",
    ],
)
def test_wrong_usage_is_status_2(transcribe, flags):
    assert "error:" in transcribe(TRAIN, *flags.split(), status=2).stderr


def test_a_missing_file_is_noticed_before_a_model_is_fetched(home):
    assert "does not exist" in cli("run", "missing.wav", status=1).stderr
    assert not home.exists()


def test_timings(transcribe):
    report = transcribe(TRAIN, "--timings").stderr
    assert all(f"\n{stage} " in report for stage in ("mel", "encode", "pack", "prompt", "decode"))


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
