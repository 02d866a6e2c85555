import json
import resource
import shutil
import signal

import pytest

from scripts.speech_set import write_wav
from tests.support import COMMAND, ROOT, THANKS, TRAIN, WEATHER, join, start, until
from whisper_ane.transcribe.journal import Journal

WINDOWS = 8
FLAGS = ["talk.wav", "-f", "json,srt", "--timings"]


@pytest.fixture(autouse=True)
def talk(tmp_path):
    write_wav(tmp_path / "talk.wav", join(*[TRAIN, 4, WEATHER, 4] * (WINDOWS // 2)))


@pytest.fixture
def interrupt(tiny_ggml, tmp_path):
    """Stops a run once it has journalled some windows, and returns how many it then had."""

    def journalled():
        return sum(path.read_bytes().count(b"\n") - 1 for path in tmp_path.glob(".*.journal"))

    def stop(how, windows, *flags):
        with start(
            *COMMAND, "run", "--model", tiny_ggml, "--encoder", "cpu", *FLAGS, *flags, cwd=tmp_path
        ) as process:
            until(lambda: journalled() >= windows)
            process.send_signal(how)
            process.communicate()
        assert not (tmp_path / "talk.json").exists()
        return journalled()

    return stop


def take_outputs(folder):
    found = {path.name: path.read_text() for path in folder.iterdir() if path.suffix != ".wav"}
    for name in found:
        (folder / name).unlink()
    return found


@pytest.mark.parametrize(
    "flags",
    [
        ["--batch-size", "1"],
        [
            "--batch-size",
            "2",
            "--temperature",
            "0.4",
            "--carry-initial-prompt",
            "--initial-prompt",
            "News.",
        ],
        ["--no-vad"],
    ],
    ids=" ".join,
)
def test_after_kills_and_ctrl_c_the_output_is_that_of_an_unbroken_run(
    transcribe, interrupt, tmp_path, flags
):
    unbroken = transcribe(*FLAGS, *flags)
    expected = take_outputs(tmp_path)
    done = interrupt(signal.SIGKILL, 1, *flags)
    if "--no-vad" not in flags:
        done = interrupt(signal.SIGKILL, interrupt(signal.SIGINT, done + 1, *flags) + 1, *flags)
    resumed = transcribe(*FLAGS, *flags)
    assert (take_outputs(tmp_path), resumed.stdout) == (expected, unbroken.stdout)
    before, after = (
        int(run.stderr.split(" windows")[0].split()[-1]) for run in (unbroken, resumed)
    )
    assert after == before - done


def test_after_a_full_disk(transcribe, tmp_path):
    transcribe(*FLAGS)
    expected = take_outputs(tmp_path)
    done = transcribe(
        *FLAGS, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
    )
    assert "Free some disk space" in done.stderr
    assert "Resuming" in transcribe(*FLAGS).stderr
    assert take_outputs(tmp_path) == expected


@pytest.mark.parametrize("change", ["input", "model", "option"])
def test_a_change_starts_afresh(transcribe, interrupt, tiny_path, tmp_path, change):
    interrupt(signal.SIGKILL, 1)
    if change == "input":
        shutil.copy(THANKS, tmp_path / "talk.wav")
    flags = {"model": ["--model", tiny_path], "option": ["--clip-timestamps", "0,5"]}.get(
        change, []
    )
    assert "Resuming" not in transcribe(*FLAGS, *flags).stderr


def test_format_version_1_opens_whole():
    path = ROOT / "tests/data/journal-1.jsonl"
    header, *lines = map(json.loads, path.read_text().splitlines())
    steps = Journal(path, header["key"]).steps(None)
    assert [(step.segments, vars(step.state)) for step in steps] == [
        (line["segments"], line["state"]) for line in lines
    ]
    assert steps[0].segments[0].words[0].word == " The"
