"""Folders: names, --skip-existing, the summary and --table."""

import csv
import os
import shutil
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import THANKS, TRAIN, TRAIN_WORDS, WEATHER, WEATHER_WORDS, ffmpeg, words
from whisper_ane import AudioError, OptionError
from whisper_ane.archive.inputs import find_inputs
from whisper_ane.common.files import name_key


def rows_of(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("names", "outputs"),
    [
        ("ep.01.wav ep.02.wav", "ep.01 ep.02"),
        ("a/x.wav b/x.wav y.wav", "a/x b/x y"),
        ("x.wav x.mp3 ./x.wav", "x.wav x.mp3"),
    ],
)
def test_output_names(names, outputs):
    assert [str(item.output) for item in find_inputs(names.split()).inputs] == outputs.split()


_NAMES = st.tuples(
    st.sampled_from(["", "a/", "b/", "A/", "a/b/"]),
    st.sampled_from(["x", "X", "x.wav", "x.wav (2)", "\u00e9", "e\u0301", "x" * 250]),
    st.sampled_from([".wav", ".WAV", ".mp3", ""]),
).map("".join)


@given(st.lists(_NAMES, min_size=1, max_size=30, unique=True))
def test_each_input_has_an_output_of_its_own(names):
    outputs = [item.output for item in find_inputs(names).inputs]
    assert len(set(map(name_key, outputs))) == len(names)
    assert all(len(os.fsencode(f"{output.name}.docx")) <= 255 for output in outputs)


@pytest.mark.slow
def test_a_folder_with_one_bad_file_then_skip_existing(transcribe, make, texts_in, tmp_path):
    make("in/bad.mp3", "not audio"), make("in/deep/notes.pdf"), make("in/.DS_Store")
    shutil.copy(TRAIN, tmp_path / "in/x.wav"), shutil.copy(WEATHER, tmp_path / "in/deep/x.flac")
    done = transcribe("in -o out -f txt --table files.csv", status=1)
    assert done.stderr.count("error:") == 1 and "bad.mp3 is not an audio" in done.stderr
    assert done.stderr.splitlines()[-3:] == [
        "Files: 2 done (00:00:10 of audio), 0 skipped, 1 failed.",
        "Failed: in/bad.mp3",
        "Passed over as not audio or video: 1 (1 .pdf). Name a file to have it tried.",
    ]
    texts = {name: words(text) for name, text in texts_in("out").items()}
    assert texts == {"x.txt": TRAIN_WORDS, "deep/x.txt": WEATHER_WORDS}
    bad, weather, train = rows_of("files.csv")
    assert (bad["file"], bad["status"]) == ("in/bad.mp3", "failed") and "audio" in bad["error"]
    assert (train["status"], train["language"], train["outputs"]) == ("done", "en", "out/x.txt")
    assert (words(weather["text"]), weather["duration"]) == (WEATHER_WORDS, "4.44")

    shutil.copy(THANKS, tmp_path / "in/bad.mp3")
    again = transcribe("in -o out -f txt --skip-existing")
    assert words(again.stdout) == ["thank", "you"] and "2 skipped, 0 failed" in again.stderr


@pytest.mark.slow
def test_transcribe_folder(tiny, make, texts_in, tmp_path, home, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    make("talks/bad.mp3", "not audio")
    shutil.copy(THANKS, "talks/a.flac"), shutil.copy(WEATHER, "talks/c.flac")
    options = {"output_dir": "text", "formats": ["txt"], "skip_existing": True, "table": "t.csv"}
    options["replacements"] = {"coat": "hat"}
    stop, heard = threading.Event(), []
    first = tiny.transcribe_folder("talks", on_file=lambda _: stop.set(), cancel=stop, **options)
    assert [entry.status for entry in first] == ["done", "unfinished", "unfinished"]

    report = tiny.transcribe_folder(
        Path("talks"), on_segment=lambda _, segment: heard.append(segment.text), **options
    )
    assert [entry.status for entry in report] == ["skipped", "failed", "done"] and not report.ok
    assert isinstance(report.failed[0].error, AudioError)
    assert report.done[0].outputs == [Path("text/c.txt")] and "warm hat" in "".join(heard)
    assert [row["text"] for row in rows_of("t.csv")] == [
        texts_in("text").get(name, "").strip() for name in ("a.txt", "bad.txt", "c.txt")
    ]
    assert words(tiny.transcribe_folder([THANKS]).done[0].result.text) == ["thank", "you"]
    assert capsys.readouterr() == ("", "")
    with pytest.raises(OptionError, match="Use output_dir"):
        tiny.transcribe_folder("talks", outputdir="text")


@pytest.mark.slow
def test_less_usual_extensions_in_a_folder(transcribe, tmp_path):
    (tmp_path / "in").mkdir()
    ffmpeg("-i", THANKS, "-f", "mulaw", "-ar", "8000", tmp_path / "in/call.ulaw")
    ffmpeg("-i", THANKS, "-f", "ipod", tmp_path / "in/ring.M4R")
    assert words(transcribe("in").stdout) == ["thank", "you"] * 2


def test_a_folder_without_audio(command, make, home):
    make("in/a.pdf"), make("in/b.PDF"), make("in/README")
    shown = command("run in", status=1).stderr
    assert "holds no audio" in shown and "3 (2 .pdf, 1 without a suffix)" in shown


def test_skip_existing_over_two_folders_that_hold_the_same_name(command, reader, make, texts_in):
    make("a/x.wav", "First."), make("b/x.wav", "Other.")
    command("run a -o out -f txt")
    assert command("run b -o out -f txt --skip-existing").stdout == "Other.\n"
    assert texts_in("out") == {"x.txt": "First.\n", "b/x.txt": "Other.\n"}
    os.rename("a", "moved")
    for folder in ("moved", "b"):
        assert "1 skipped" in command("run", folder, "-o out -f txt --skip-existing").stderr


def test_skip_existing_over_both_folders_at_once(command, reader, make, texts_in):
    make("a/x.wav", "First."), make("b/x.wav", "Other.")
    assert command("run a b -o out -f txt --skip-existing").stdout == "First.\nOther.\n"
    assert texts_in("out") == {"a/x.txt": "First.\n", "b/x.txt": "Other.\n"}
    assert "2 skipped" in command("run a b -o out -f txt --skip-existing").stderr


def test_a_recorder_that_uses_one_name_again_and_again(command, reader, make, texts_in):
    for text in ("One.", "Two.", "Six.", "Two."):
        make("card/REC001.wav", text)
        command("run card -o out -f txt --skip-existing")
    assert sorted(texts_in("out").values()) == ["One.\n", "Six.\n", "Two.\n"]


def test_outputs_of_unknown_origin_count_as_done(command, reader, make, texts_in):
    make("a/x.wav"), make("out/x.txt", "Mine.")
    shown = command("run a -o out -f txt --skip-existing").stderr
    assert "1 skipped" in shown and "by the files' names alone" in shown
    assert "1 done" in command("run a -o out -f txt,srt --skip-existing").stderr
    assert texts_in("out").keys() == {"x.txt", "x.srt"} and texts_in("out")["x.txt"] == "Mine."


def test_text_in_the_table_stays_text(command, reader, make):
    said = '=HYPERLINK("x"), and "more"'
    make("@home.wav", said), make('-1,"2"\n3.wav', "+1 " + "word " * 10_000)
    command("run . --table files.csv")
    long, formula = rows_of("files.csv")
    assert (formula["file"], formula["text"]) == ("'@home.wav", f"'{said}")
    assert long["file"] == '\'-1,"2"\n3.wav'
    assert long["text"].startswith("'+1 word") and long["text"].endswith("…")
    assert len(long["text"]) <= 32_767


def test_an_interrupted_run_still_reports(command, reader, make, monkeypatch):
    def interrupted(*arguments, **options):
        yield next(transcriptions(*arguments, **options))
        raise KeyboardInterrupt

    transcriptions = reader.transcriptions
    monkeypatch.setattr(reader, "transcriptions", interrupted)
    make("in/a.wav"), make("in/b.wav")
    assert "1 unfinished" in command("run in --table files.csv", status=130).stderr
    assert [row["status"] for row in rows_of("files.csv")] == ["done", "unfinished"]


def test_a_run_that_cannot_begin_keeps_the_earlier_table(command, make, home):
    make("in/a.wav")
    table = make("files.csv", "earlier")
    assert "no model" in command("run in --table files.csv -m nonesuch", status=1).stderr
    assert table.read_text() == "earlier"


@pytest.mark.parametrize("table", ["in", "in/a.wav/files.csv"])
def test_a_table_that_cannot_be_written_is_noticed_first(command, reader, make, table):
    make("in/a.wav")
    assert "Cannot write" in command("run in --table", table, status=1).stderr
    assert reader.options is None
