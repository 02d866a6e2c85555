"""Nothing that the user wrote, and no other recording's transcript, is lost."""

import csv
import hashlib
import json
import os
import random
import re
import shutil
import sqlite3
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

from tests.support import ROOT, WEATHER
from whisper_ane.archive import render_again
from whisper_ane.common import guard


def rows_of(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def change(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def kept_names(stderr):
    return re.findall(r"is kept as (\S+)\. --overwrite", stderr)


@pytest.fixture
def aligner(reader, monkeypatch):
    def align(audio, script, **_):
        return reader._transcription(script).result()

    reader.options = {"word_timestamps": True}
    monkeypatch.setattr(reader, "align", align, raising=False)


def test_a_second_folder_with_the_same_name(command, reader, make, texts_in):
    make("a/x.wav", "First."), make("b/x.wav", "Other.")
    command("run a -o out -f txt")
    (kept,) = kept_names(command("run b -o out -f txt").stderr)
    assert texts_in("out") == {"x.txt": "Other.\n", Path(kept).name: "First.\n"}
    assert "warning" not in command("run b -o out -f txt").stderr
    assert "warning" not in command("run a -o out -f txt --overwrite").stderr
    assert len(texts_in("out")) == 2 and texts_in("out")["x.txt"] == "First.\n"


@pytest.mark.parametrize(
    ("line", "edited"),
    [
        ("run x.wav -f json,srt", "x.json"),
        ("run x.wav -f json,srt", "x.srt"),
        ("render x.json -f srt", "x.srt"),
        ("align x.wav script -f json,srt", "x.json"),
        ("align x.wav script -f json,srt", "x.srt"),
    ],
)
def test_a_rerun_after_a_correction(command, aligner, make, line, edited):
    make("x.wav", "I met Klein."), make("script", "I met Klein.")
    command("run x.wav -f json")
    assert not command(line).stderr + command(line).stderr
    change(edited, "Klein", "Cline")
    (kept,) = kept_names(command(line).stderr)
    assert "Cline" in Path(kept).read_text() and "Klein" in Path(edited).read_text()
    change(edited, "Klein", "Cline")
    assert not command(line, "--overwrite").stderr and "Klein" in Path(edited).read_text()


def test_one_more_format_comes_from_the_corrected_json(command, reader, make, texts_in):
    make("in/x.wav", "I met Klein.")
    command("run in -o out -f txt,json")
    change("out/x.json", "Klein", "Cline"), change("out/x.txt", "Klein", "Kline")
    before, reader.options = texts_in("out"), None
    command("run in -o out -f txt,json,srt --skip-existing")
    after = texts_in("out")
    assert "Cline" in after.pop("x.srt") and after == before and reader.options is None
    change("out/x.json", '"segments"', "segments")
    assert "x.json is not valid JSON" in command("run in -o out -f vtt --skip-existing").stderr


def test_the_missing_formats_get_each_replacement_once(command, reader, make, texts_in):
    make("in/x.wav", "I met Dov."), make("fixes", "Dov => Dov Lee")
    command("run in -o early -f json --replacements fixes"), command("run in -o late -f json")
    for folder in ("early", "late"):
        command("run in -f txt --skip-existing --replacements fixes -o", folder)
        assert texts_in(folder)["x.txt"] == "I met Dov Lee.\n"


@pytest.mark.parametrize("formats", ["", "-f txt", "-f json", "-f docx", "-f srt"])
def test_the_table_stays_whole(command, reader, make, formats):
    make("talks/a.wav", "One.\nTwo."), make("talks/b.wav", "=Three.")
    line = f"run talks/ -o text --skip-existing --table t.csv --diarize {formats}"
    command(line)
    first = rows_of("t.csv")
    assert "SPEAKER_01" in first[0]["talk_time"] and first[0]["duration"] == "60.00"
    for _ in range(2):
        assert "warning" not in command(line).stderr
        assert rows_of("t.csv") == [{**row, "status": "skipped"} for row in first]


def test_the_table_gains_the_rows_of_another_folder(command, reader, make):
    make("a/x.wav", "First."), make("b/x.wav", "Other.")
    for folder in "aba":
        command("run", folder, "-o out -f txt --skip-existing --table t.csv")
    assert sorted(row["text"] for row in rows_of("t.csv")) == ["First.", "Other."]


def test_a_table_that_a_spreadsheet_saved_keeps_its_rows(command, reader, make):
    make("a/x.wav", "First."), make("b/y.wav", "Other.")
    command("run a -o out -f txt --skip-existing --table t.csv")
    make("t.csv", "\ufeffMy talks\r\n\r\nF" + Path("t.csv").read_text().replace(",", ";")[1:])
    (kept,) = kept_names(command("run b -o out -f txt --skip-existing --table t.csv").stderr)
    assert [row["text"] for row in rows_of("t.csv")] == ["Other.", "First."]
    assert ";First.;" in Path(kept).read_text()


def test_skip_existing_with_a_home_that_cannot_be_written(command, reader, make, home):
    home.write_text("a file, so that not even root can write into it")
    make("a/x.wav", "First."), make("b/x.wav", "Other.")
    command("run a -o out -f txt --skip-existing")
    assert command("run b -o out -f txt --skip-existing").stdout == "Other.\n"
    assert "1 skipped" in command("run a -o out -f txt --skip-existing").stderr
    assert sorted(path.read_text() for path in Path("out").rglob("*.txt")) == [
        "First.\n",
        "Other.\n",
    ]


def test_the_formats_beside_a_json_follow_it_in_their_own_shape(command, reader, make):
    make("x.wav", "I met Klein on 555 0100."), make("other/x.wav", "Another.")
    command("run x.wav -f json,srt,txt,vtt,html --no-audio --max-words-per-line 1")
    command("run other -f txt --overwrite"), command("render x.json -f vtt --redact numbers")
    change("x.json", "Klein", "Cline")
    assert [notice.split()[0] for notice in render_again("x.json")] == ["x.txt", "x.vtt"]
    assert "\nCline\n" in Path("x.srt").read_text() and not list(Path().glob("*.kept-*"))
    assert "Cline" in Path("x.html").read_text()
    assert Path("x.txt").read_text() == "Another.\n" and "555" not in Path("x.vtt").read_text()


@pytest.fixture
def released(make, home, tmp_path):
    """What release 0.1.0 stored. Its database knows a file by a hash of its full path."""
    stored = json.loads((ROOT / "tests/data/outputs-0.1.0.json").read_text())
    script = "\n".join(stored["database"])
    for name, text in stored["files"].items():
        make(name, text)
        paths = (f"{stored['folder']}/{name}", str(tmp_path.resolve() / name))
        script = script.replace(*(hashlib.sha256(path.encode()).hexdigest() for path in paths))
    home.mkdir()
    with closing(sqlite3.connect(home / "outputs-1.sqlite")) as database:
        database.executescript(script)
    shutil.copy(WEATHER, make("a/x.flac"))
    return stored["command"]


def test_the_first_release_s_database_and_table_still_serve(command, reader, make, released):
    (before,) = rows_of("t.csv")
    make("b/x.wav", "Other.")
    assert command("run b -o out -f txt,json --skip-existing").stdout == "Other.\n"
    shown = command(released, "-f srt --skip-existing").stderr
    assert "1 skipped" in shown and "warm coat" in Path("out/x.srt").read_text()
    (after,) = rows_of("t.csv")
    assert all(after[name] == before[name] for name in before.keys() - {"status", "outputs"})
    assert Path("out/b/x.txt").read_text() == "Other.\n"


def test_an_edit_to_an_output_of_the_first_release_is_kept(command, released):
    change("out/x.txt", "coat", "hat")
    (kept,) = kept_names(command("render out/x.json -o out -f txt").stderr)
    assert "warm hat" in Path(kept).read_text()


def test_the_first_release_s_outputs_follow_their_json(command, released):
    change("out/x.json", "coat", "hat")
    (notice,) = render_again("out/x.json")
    assert "x.kept-" in notice and "warm hat" in Path("out/x.txt").read_text()
    change("out/x.json", "hat", "cap")
    assert not render_again("out/x.json") and "warm cap" in Path("out/x.txt").read_text()


# Redaction

SECRET = "4815162342"


def everything_in(folder):
    return b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()).decode(
        errors="replace"
    )


@pytest.mark.parametrize("flags", ["", "--skip-existing"])
def test_redacted_text_is_gone_from_all_that_a_run_leaves(command, reader, make, home, flags):
    make("in/x.wav", f"Call {SECRET} today.")
    line = "run in -o out -f txt,json,srt --table out/t.csv"
    command(line), change("out/x.srt", "Call", "Ring"), command(line)
    change("out/x.txt", "Call", "Phone")
    make("out/.whisper-ane-2d711642b726b044.journal", SECRET)
    assert command("search", SECRET, "out").stdout
    done = command(line, "--redact numbers --verbose", flags)
    assert SECRET not in done.stdout + done.stderr + everything_in("out")
    assert (
        "today" in rows_of("out/t.csv")[0]["text"] and not command("search", SECRET, "out").stdout
    )
    # The user's corrections are not lost: they lie where the warnings say, and nowhere else.
    assert all(f"{word} {SECRET}" in everything_in(home / "kept") for word in ("Ring", "Phone"))
    assert all(str(path) in done.stderr for path in home.glob("kept/*/*"))
    shutil.rmtree(home / "kept")
    assert SECRET not in everything_in(home)


def test_a_format_that_was_not_redacted_is_named(command, reader, make):
    make("x.wav", f"Call {SECRET}.")
    command("run x.wav -f json,txt,srt")
    done = command("render x.json -f txt --redact numbers")
    assert SECRET not in Path("x.txt").read_text()
    assert done.stderr.count("warning") == 1 and "x.srt was not asked for" in done.stderr
    assert SECRET not in command("render x.json --redact numbers").stdout
    command("render x.json -f all -o public --redact numbers")
    assert Path("public/x.json").exists() and SECRET not in everything_in("public")


# Random sequences


class Killed(BaseException):
    pass


class Kill:
    """Stops all changes to the disk after a count of them, as `kill -9` would: no clean-up runs."""

    def __init__(self, patch, after):
        self.left = after
        for name in ("rename", "replace", "unlink", "fsync"):
            patch.setattr(os, name, self._counted(getattr(os, name)))
        patch.setattr(guard, "_store", self._counted(guard._store))

    def _counted(self, function):
        def call(*arguments, **keywords):
            self.left -= 1
            if self.left < 0:
                raise Killed
            return function(*arguments, **keywords)

        return call


class Desk:
    """A user at work. Each recording and each edit has a word of its own to look for."""

    FORMATS = ("txt", "srt", "json", "vtt")

    def __init__(self, seed, command, make, monkeypatch):
        self.random, self.command, self.make = random.Random(seed), command, make
        self.monkeypatch, self.numbers, self.rows = monkeypatch, count(), {}
        self.recordings = ["a/x.wav", "b/x.wav", "b/x.mp3", "c/X.wav", "c/b/x.wav", "c/y.wav"]
        for name in self.recordings:
            self.record(name)

    def record(self, name=None):
        self.make(name or self.random.choice(self.recordings), f"Hello said{next(self.numbers)}.")

    def outputs(self, pattern="[!.]*"):
        return sorted(path for path in Path("out").rglob(pattern) if path.is_file())

    def formats(self, among=FORMATS):
        return "-o out -f " + ",".join(self.random.sample(among, self.random.randint(1, 3)))

    def marks(self):
        """Each word, with the kind of file that holds it. A table is no stand-in for the others."""
        texts = [(path.suffix, path.read_text()) for path in self.outputs()]
        return {(kind, m) for kind, text in texts for m in re.findall(r"(?:said|mine)\d+", text)}

    def run(self):
        folders = " ".join(self.random.sample("abc", self.random.randint(1, 2)))
        flags = [f for f in ("--skip-existing", "--table out/t.csv") if self.random.random() < 0.6]
        if self.call("run", folders, self.formats(), *flags) and "--table out/t.csv" in flags:
            rows = rows_of("out/t.csv")
            assert all(row["text"] and row["duration"] and row["language"] for row in rows)
            for name in (name for name in self.recordings if name[0] in folders):
                said = Path(name).read_text().split()[-1]
                assert any(row["file"] == name and said in row["text"] for row in rows)

    def render(self):
        if files := self.outputs("[!.]*.json"):
            self.call("render", self.random.choice(files), self.formats(("txt", "srt", "vtt")))

    def align(self):
        audio = self.random.choice(self.recordings)
        self.make("script", Path(audio).read_text())
        self.call("align", audio, "script", self.formats())

    def edit(self):
        if files := [path for path in self.outputs() if "Hello" in path.read_text()]:
            change(self.random.choice(files), "Hello", f"Hello mine{next(self.numbers)}")

    def call(self, *line):
        before = self.marks()
        with self.monkeypatch.context() as patch:
            if self.random.random() < 0.3:
                Kill(patch, self.random.randrange(16))
            try:
                has_ended = bool(self.command(*line))
            except Killed:
                has_ended = False
        after = self.marks()
        assert {mark for mark in before if mark[1].startswith("said")} <= after, line
        assert {mark for _, mark in before} <= {mark for _, mark in after}, line
        for path in self.outputs("[!.]*.json"):
            assert json.loads(path.read_text())["segments"]
        return has_ended


@pytest.mark.parametrize("seed", range(int(os.environ.get("WHISPER_ANE_TEST_SEEDS", 6))))
def test_no_sequence_of_commands_edits_and_kills_loses_text(
    command, aligner, make, monkeypatch, seed
):
    desk = Desk(seed, command, make, monkeypatch)
    steps = [desk.run] * 4 + [desk.edit] * 3 + [desk.render, desk.render, desk.align, desk.record]
    for _ in range(30):
        desk.random.choice(steps)()
    assert len(desk.marks()) > 5
