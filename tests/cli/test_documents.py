"""`render` and `align`, and the corrections that they share with `run`."""

import json

import pytest

from tests.output.helpers import segment
from tests.support import TRAIN
from whisper_ane import Result, render
from whisper_ane.audio.sample import SAMPLE_TEXT


@pytest.fixture
def talk(make):
    said = [" I met oh conko.", " In new york?"]
    segments = [segment(t, 3 * n, 3 * n + 2, speaker=f"SPEAKER_0{n}") for n, t in enumerate(said)]
    return make("talk.json", render(Result(segments, "en", 6), "json"))


def test_render_writes_every_format_without_a_model(command, talk, home, tmp_path):
    before = talk.read_bytes()
    assert not command("render talk.json -f all --speaker-names Ann,Bob --audio", TRAIN).stderr
    assert (tmp_path / "talk.txt").read_text() == "[Ann] I met oh conko.\n[Bob] In new york?\n"
    assert (tmp_path / "talk.docx").exists() and (tmp_path / "talk.html").stat().st_size > 20_000
    assert talk.read_bytes() == before and not (home / "models").exists()


def test_rules_that_match_nothing_in_a_whole_run_are_named_once(command, reader, make):
    make("in/a.wav", "I met oh conko."), make("in/b.wav", "In new york.")
    make("fixes", "oh conko => Okonkwo\nNew York\nrey kya vik => Reykjavik")
    done = command("run in --replacements fixes")
    assert done.stdout == "I met Okonkwo.\nIn New York.\n"
    (warning,) = [line for line in done.stderr.splitlines() if line.startswith("warning")]
    assert "rey kya vik" in warning and "conko" not in warning


def test_render_on_a_folder(command, talk, make, home, texts_in):
    make("text/2019/a.json", talk.read_text()), make("text/b.JSON", talk.read_text())
    make("text/broken.json", talk.read_text()[:-20]), make("text/package.json", "{}")
    shown = command("render text -o out -f txt,rttm", status=1).stderr
    assert texts_in("out").keys() == {"2019/a.txt", "2019/a.rttm", "b.txt", "b.rttm"}
    assert shown.count("error:") == 1 and "2 done" in shown and "Failed: text/broken.json" in shown
    assert "holds no JSON transcripts" in command("render out", status=1).stderr


def test_a_name_for_nobody_gets_a_warning(command, talk):
    done = command("render talk.json --speaker-names SPEAKER_01=Bob,SPEAKER_07=Eve")
    assert "[Bob]" in done.stdout and "No speaker was named Eve" in done.stderr


def test_render_never_overwrites_its_input(command, talk):
    assert "talk.json" in command("render talk.json -f json", status=2).stderr


def test_align_times_a_script_and_reports_what_was_not_said(command, tiny_ggml, make, tmp_path):
    make(
        "script.txt", f"[Ann] {SAMPLE_TEXT}\r\n\r\n[Bob] Purple elephants juggle frozen pineapples."
    )
    done = command("align", TRAIN, "script.txt -f srt,json,rttm -o out --encoder cpu -m", tiny_ggml)
    assert "Not spoken, at 00:00:0" in done.stderr and "Purple elephants" in done.stderr
    assert " Ann " in (tmp_path / "out/sample.rttm").read_text()
    subtitles = (tmp_path / "out/sample.srt").read_text()
    assert "morning train" in subtitles and "Purple" not in subtitles
    last = json.loads((tmp_path / "out/sample.json").read_text())["segments"][-1]
    assert [word["spoken"] for word in last["words"]] == [False] * 5
