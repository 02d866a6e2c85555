import json
import os
import resource
import shutil
import signal
from contextlib import nullcontext

import msgspec
import pytest

from scripts.speech_set import write_wav
from tests.support import (
    COMMAND,
    ROOT,
    THANKS,
    TRAIN,
    WEATHER,
    WEATHER_WORDS,
    cli,
    join,
    start,
    until,
    words,
)
from whisper_ane.archive.resume import changed_options
from whisper_ane.common.options import Switch, options_of
from whisper_ane.transcribe.journal import Journal
from whisper_ane.transcribe.options import TranscribeOptions

pytestmark = pytest.mark.slow

WINDOWS = 8
FLAGS = "talk.wav -f json,srt --timings"
# Journals as release 0.1.0 left them after Ctrl-C, with its flags and its model's identity. The
# first three have its older key. The last was made with --batch-size 1.
RELEASED = json.loads((ROOT / "tests/data/interrupted-runs-0.1.0.json").read_text())


@pytest.fixture
def talk(tmp_path):
    write_wav(tmp_path / "talk.wav", join(*[TRAIN, 6, WEATHER, 6] * (WINDOWS // 2)))


@pytest.fixture
def short_talk(tmp_path):
    write_wav(tmp_path / "talk.wav", join(THANKS, 4, WEATHER))


def journalled(folder):
    return sum(path.read_bytes().count(b"\n") - 1 for path in folder.glob(".*.journal"))


@pytest.fixture
def interrupt(transcribe, tmp_path, monkeypatch):
    """Presses Ctrl-C once one more window is in the journal."""
    append = Journal.append

    def append_and_stop(*arguments):
        append(*arguments)
        raise KeyboardInterrupt

    def run(flags=""):
        with monkeypatch.context() as patch:
            patch.setattr(Journal, "append", append_and_stop)
            transcribe(FLAGS, flags, status=130)

    return run


def take_outputs(folder):
    found = {path.name: path.read_text() for path in folder.iterdir() if path.suffix != ".wav"}
    for name in found:
        (folder / name).unlink()
    return found


def windows_of(run):
    return int(run.stderr.split(" windows")[0].split()[-1])


@pytest.mark.parametrize(
    "flags",
    [
        "--batch-size 1",
        "--batch-size 2 --temperature 0.4 --carry-initial-prompt --initial-prompt News.",
        "--no-vad",
    ],
)
def test_after_ctrl_c_and_a_kill_the_output_is_that_of_an_unbroken_run(
    transcribe, interrupt, tiny_ggml, tmp_path, talk, flags
):
    unbroken = transcribe(FLAGS, flags)
    expected = take_outputs(tmp_path)
    interrupt(flags)
    if "--no-vad" not in flags:
        line = f"run --model {tiny_ggml} --encoder cpu --threads 1 {FLAGS} {flags}"
        with start(*COMMAND, *line.split(), cwd=tmp_path) as process:
            until(lambda: journalled(tmp_path) >= 2)
            process.send_signal(signal.SIGKILL)
        interrupt(flags)
    done = journalled(tmp_path)
    assert done and not (tmp_path / "talk.json").exists()
    resumed = transcribe(FLAGS, flags)
    assert (take_outputs(tmp_path), resumed.stdout) == (expected, unbroken.stdout)
    assert windows_of(resumed) == windows_of(unbroken) - done


def test_after_a_full_disk(transcribe, tiny_ggml, tmp_path, talk):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    transcribe(FLAGS)
    expected = take_outputs(tmp_path)
    line = f"run --model {tiny_ggml} --encoder cpu --threads 1 {FLAGS}"
    done = cli(*line.split(), status=1, preexec_fn=limit_files, cwd=tmp_path)
    assert "Free some disk space" in done.stderr
    assert "Resuming" in transcribe(FLAGS).stderr
    assert take_outputs(tmp_path) == expected


def test_a_killed_folder_goes_on_with_the_batch_under_way(transcribe, tiny_ggml, tmp_path):
    (tmp_path / "in").mkdir()
    shutil.copy(THANKS, tmp_path / "in/a.flac"), shutil.copy(WEATHER, tmp_path / "in/c.flac")
    write_wav(tmp_path / "in/b.wav", join(TRAIN, 26, WEATHER, 26, TRAIN, 26, THANKS))
    flags = "in -o out -f txt --no-vad --timings"
    line = f"run --model {tiny_ggml} --encoder cpu --threads 1 {flags}"
    with start(*COMMAND, *line.split(), cwd=tmp_path) as process:
        until(lambda: (tmp_path / "out/a.txt").exists())
        until(lambda: "==> in/b.wav" in process.stderr.readline())
        process.kill()
    done = transcribe(flags, "--batch-size 2").stderr
    assert "Skipping in/a.flac" in done and "Resuming in/b.wav" in done
    assert ": 0 windows" in done.partition("Resuming in/c.flac")[2]
    assert sorted(os.listdir(tmp_path / "out")) == ["a.txt", "b.txt", "c.txt"]
    assert words((tmp_path / "out/c.txt").read_text()) == WEATHER_WORDS


def test_every_option_that_changes_results_changes_the_key():
    others = {"temperature": 0.3, "language": "de", "task": "translate", "channels": "separate"}
    others |= {name: {"a": "b"} for name in ("replacements", "dictation_commands", "voices")}
    others["max_initial_timestamp"] = 2
    for name, option in options_of(TranscribeOptions).items():
        value = others.get(name, not option.default if isinstance(option.kind, Switch) else "1")
        is_in_key = bool(changed_options({name: value}))
        assert is_in_key == (name not in ("batch_size", "verbose", "voices")), name


@pytest.mark.parametrize("change", ["input", "model", "option"])
def test_a_change_starts_afresh(transcribe, interrupt, tiny_cpu_path, tmp_path, short_talk, change):
    interrupt()
    if change == "input":
        shutil.copy(THANKS, tmp_path / "talk.wav")
    flags = {"input": [], "model": ["--model", tiny_cpu_path], "option": ["--clip-timestamps 0,5"]}
    assert "Resuming" not in transcribe(FLAGS, *flags[change]).stderr


def test_a_new_release_a_batch_size_or_a_default_spelled_out_is_no_change(
    transcribe, interrupt, monkeypatch, short_talk
):
    interrupt("--language English --batch-size 1")
    monkeypatch.setattr("whisper_ane.__version__", "9.0")
    assert "Resuming" in transcribe(FLAGS, "-l en --vad --seed 0 --batch-size 3").stderr


@pytest.mark.parametrize("damage", [b"\xff\xfe", b"[]", b'{"channel": null, "state": 1}'])
def test_a_damaged_line_gives_a_message(transcribe, interrupt, tmp_path, short_talk, damage):
    interrupt()
    (journal,) = tmp_path.glob(".*.journal")
    journal.write_bytes(journal.read_bytes() + damage + b"\n")
    done = transcribe(FLAGS)
    assert "is damaged" in done.stderr and words(done.stdout) == ["thank", "you", *WEATHER_WORDS]


@pytest.mark.parametrize("run", RELEASED, ids=lambda run: run["flags"][:20])
def test_a_journal_of_the_first_release_resumes(command, tiny, make, tmp_path, monkeypatch, run):
    # A model's identity and kernels vary with the machine, so take those of the recorded run.
    for name, value in run["model"].items():
        monkeypatch.setattr(tiny, name, value)
    monkeypatch.setattr("whisper_ane.cli.flags.load_named_model", lambda **_: nullcontext(tiny))
    journal = make(run["name"], run["journal"])
    done = command("run", ROOT / "tests/data/two-windows.opus", run["flags"], "--timings")
    assert "Resuming" in done.stderr and windows_of(done) == 1 and not journal.exists()
    stored = json.loads(run["journal"].splitlines()[1])["segments"]
    assert stored[0]["text"].strip() in done.stdout.splitlines()[0]
    assert words(done.stdout)[-4:] == WEATHER_WORDS[-4:]


def test_format_version_1_opens_whole():
    path = ROOT / "tests/data/journal-1.jsonl"
    header, *lines = map(json.loads, path.read_text().splitlines())
    steps = Journal(path, header["key"]).steps(None)
    for step, line in zip(steps, lines, strict=True):
        del line["state"]["has_timestamps"]  # the model finds that out again
        assert step.segments == line["segments"]
        assert msgspec.to_builtins(step.state).items() >= line["state"].items()
    assert steps[0].segments[0].words[0].word == " The"
