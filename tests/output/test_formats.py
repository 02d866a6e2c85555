"""Every format is read back by someone else's parser."""

import csv
import html
import io
import json
import re
from itertools import pairwise

import pylrc
import pytest
import srt
import webvtt
from hypothesis import given
from hypothesis import strategies as st

from tests.support import ffmpeg
from whisper_ane import Result, Segment, Word, render
from whisper_ane.output.subtitles import width_of

AWKWARD = [
    '"Quoted", with commas',
    "a\ttab and a\nnewline",
    "a --> b",
    "<b>bold</b> &amp; {\\an8}",
    "=1+1",
    "-2",
    "[00:09.00] x",
]


def segment(text, start, end, words=None):
    made = Segment(0, 0, start, end, text, [], 0, 0, 1, 0)
    if words is not None:
        made["words"] = words
    return made


def spoken(text, pace=0.3):
    """A word per `pace` seconds, where | is a pause of two."""
    words, now = [], 0.0
    for word in text.split():
        words += [] if word == "|" else [Word(f" {word}", now, now + pace, 1)]
        now += 2 if word == "|" else pace
    return Result([segment("".join(word.word for word in words), 0, now, words)], "en", now)


def cues(result, **layout):
    return [
        (c.start.total_seconds(), c.end.total_seconds(), c.content)
        for c in srt.parse(render(result, "srt", **layout))
    ]


def table(text, **dialect):
    return [
        (int(row["start"]) / 1000, row["text"].removeprefix("'"))
        for row in csv.DictReader(io.StringIO(text), **dialect)
    ]


READERS = {
    "csv": table,
    "tsv": lambda text: table(text, delimiter="\t"),
    "json": lambda text: [(s["start"], s["text"]) for s in json.loads(text)["segments"]],
    "srt": lambda text: [(c.start.total_seconds(), c.content) for c in srt.parse(text)],
    "vtt": lambda text: [
        (c.start_in_seconds, html.unescape(c.text)) for c in webvtt.from_string(text)
    ],
    "lrc": lambda text: [(line.time, line.text) for line in pylrc.parse(text) if line.text],
    "txt": lambda text: [(3 * index, line) for index, line in enumerate(text.splitlines())],
}
RESULT = Result(
    [segment(f" {text}", 3.0 * i, 3.0 * i + 1) for i, text in enumerate(AWKWARD)], "en", 30
)


@pytest.mark.parametrize("name", READERS)
def test_text_stays_text(name):
    found = [
        (start, text.replace("\u2060", "").split())
        for start, text in READERS[name](render(RESULT, name))
    ]
    assert found == [(3 * index, text.split()) for index, text in enumerate(AWKWARD)]


@pytest.mark.parametrize("name", ["csv", "tsv"])
def test_no_cell_is_a_formula(name):
    rows = csv.reader(io.StringIO(render(RESULT, name)), delimiter={"csv": ",", "tsv": "\t"}[name])
    assert not [row for row in rows if len(row) != 3 or row[2][0] in "=+-@"]


@pytest.mark.parametrize("name", ["srt", "vtt"])
def test_ffmpeg_sees_no_markup(name, tmp_path):
    (tmp_path / f"a.{name}").write_text(render(RESULT, name))
    styled = (
        ffmpeg("-i", tmp_path / f"a.{name}", tmp_path / "a.ass").read_text().replace("\u2060", "")
    )
    assert styled.count("Dialogue:") == len(AWKWARD) and "<b>bold</b>" in styled


@given(
    st.lists(st.text("abcé日。,.|", min_size=1, max_size=50), min_size=1, max_size=60),
    st.floats(0.05, 1.5),
    st.integers(8, 50),
    st.integers(1, 3),
)
def test_any_speech_fits_the_limits_and_loses_nothing(texts, pace, width, lines):
    result = spoken(" ".join(texts), pace)
    found = cues(result, max_line_width=width, max_line_count=lines)
    assert "".join("".join(text.split()) for *_, text in found) == result.text.replace(" ", "")
    assert all(0 < end - start <= 7.001 for start, end, _ in found)
    assert all(a[1] <= b[0] for a, b in pairwise(found))
    assert all(
        text.count("\n") < lines and max(map(width_of, text.split("\n"))) <= width
        for *_, text in found
    )


def test_cues_break_at_sentences_clauses_and_pauses():
    text = """Mr. Brown is here. When the evening train finally came into the station,
    nobody on the platform looked up at all and | then it left."""
    found = cues(spoken(text))
    assert [text.replace("\n", " ") for *_, text in found] == [
        "Mr. Brown is here.",
        "When the evening train finally came into the station,",
        "nobody on the platform looked up at all and",
        "then it left.",
    ]
    assert found[-1][0] - found[-2][1] == pytest.approx(2, abs=0.01)


def test_cjk_gets_half_the_characters_and_no_line_begins_with_a_mark():
    text = "今日はとても良い天気ですね、皆さんは何をして過ごしますか。" * 3
    lines = [
        line
        for *_, cue in cues(Result([segment(text, 0, 15)], "ja", 15))
        for line in cue.split("\n")
    ]
    assert "".join(lines) == text
    assert all(len(line) <= 21 and line[0] not in "、。" for line in lines)


def test_words_per_line_and_highlighting():
    result = spoken("one two three four")
    assert [text for *_, text in cues(result, max_words_per_line=2)] == ["one two", "three four"]
    lit = [
        (start, *re.findall("<u>(.*)</u>", text))
        for start, _, text in cues(result, highlight_words=True)
    ]
    assert lit == [(0, "one"), (0.3, "two"), (0.6, "three"), (0.9, "four")]
