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
    (tmp_path / "talk.wav").write_bytes(TRAIN.read_bytes())
    assert not command("render talk.json -f all --speaker-names Ann,Bob").stderr.count("warning")
    assert (tmp_path / "talk.txt").read_text() == "[Ann] I met oh conko.\n[Bob] In new york?\n"
    assert (tmp_path / "talk.docx").exists() and (tmp_path / "talk.html").stat().st_size > 20_000
    assert talk.read_bytes() == before and not home.exists()


@pytest.mark.parametrize(
    "content",
    [
        "oh conko => Okonkwo\nNew York\n",
        "\ufeffNames to fix\r\n\r\nWrong;Right\r\nOH CONKO;Okonkwo;\r\n;;\r\nnew york;New York\r\n",
        'from,to\n"oh conko", Okonkwo\nnew york,New York',
        "Right,Note,Wrong\nOkonkwo,a name,oh conko\nNew York,,new york\n",
        "# my list\noh conko\tOkonkwo\rnew york -> New York",
    ],
)
def test_replacements_as_people_save_them(command, talk, tmp_path, content):
    (tmp_path / "fixes").write_bytes(content.encode())
    shown = command("render talk.json --replacements fixes").stdout
    assert "I met Okonkwo." in shown and "In New York?" in shown


@pytest.mark.parametrize(
    ("content", "cause"),
    [("a,b,c", "Line 1 of fixes is not one pair"), ("a=b\nA=c", "in two ways"), ("", "holds no")],
)
def test_unclear_replacements_name_their_fault(command, talk, make, content, cause):
    make("fixes", content)
    refusal = command("render talk.json --replacements fixes", status=2).stderr
    assert cause in " ".join(refusal.split())


def test_a_name_for_nobody_gets_a_warning(command, talk):
    done = command("render talk.json --speaker-names SPEAKER_01=Bob,SPEAKER_07=Eve")
    assert "[Bob]" in done.stdout and "No speaker was named Eve" in done.stderr


def test_render_never_overwrites_its_input(command, talk):
    assert "talk.json" in command("render talk.json -f json", status=2).stderr


def test_align_times_a_script_and_reports_what_was_not_said(command, tiny_ggml, make, tmp_path):
    make("script.txt", f"{SAMPLE_TEXT}\r\n\r\nPurple elephants juggle frozen pineapples.")
    done = command("align", TRAIN, "script.txt -f srt,json -o out --encoder cpu -m", tiny_ggml)
    assert "Not spoken, at 00:00:0" in done.stderr and "Purple elephants" in done.stderr
    subtitles = (tmp_path / "out/sample.srt").read_text()
    assert "morning train" in subtitles and "Purple" not in subtitles
    last = json.loads((tmp_path / "out/sample.json").read_text())["segments"][-1]
    assert [word["spoken"] for word in last["words"]] == [False] * 5
