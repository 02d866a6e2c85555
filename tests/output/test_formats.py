"""Every format is read back by someone else's parser."""

import csv
import html
import io
import json
import zipfile
from xml.etree import ElementTree

import docx
import pylrc
import pysubs2
import pytest
import srt
import webvtt
from markdown_it import MarkdownIt

from tests.output.helpers import everything_in, segment, talk
from tests.support import ffmpeg
from whisper_ane import Result, Turn, render
from whisper_ane.output import talk_time

AWKWARD = [
    '"Quoted", with commas',
    "a\ttab and a\nnewline",
    "a --> b",
    "<b>bold</b> &amp; {\\an8}",
    "=1+1",
    "-2",
    "[00:09.00] x",
    "{y} *a* _b_ `c` [d](e) ~~f~~",
]
NAMES = ["<i>Ann</i>", "**Bob** & {co}"]


def plain(text):
    """Without what a format that has no escapes needs in their place."""
    return text.translate(str.maketrans("｛｝", "{}", "\u2060")).split()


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

TALK = Result(
    [segment(s.text, s.start, s.end, speaker=NAMES[i % 2]) for i, s in enumerate(RESULT.segments)],
    "en",
)


@pytest.mark.parametrize("name", READERS)
def test_text_stays_text(name):
    found = [(start, plain(text)) for start, text in READERS[name](render(RESULT, name))]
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


def test_a_subtitle_editor_hides_nothing_as_a_tag():
    events = pysubs2.SSAFile.from_string(render(RESULT, "srt"))
    assert [plain(event.plaintext) for event in events] == [text.split() for text in AWKWARD]


def test_markdown_holds_no_markup_but_its_own():
    _, shares, *paragraphs = [
        t
        for t in MarkdownIt("gfm-like", {"linkify": False}).parse(render(TALK, "md"))
        if t.type == "inline"
    ]
    assert len(paragraphs) == len(AWKWARD)
    assert [(token.type, token.content) for token in shares.children] == [
        ("text", "Talk time: <i>Ann</i> 0:00:04 (50%), **Bob** & {co} 0:00:04 (50%)")
    ]
    for paragraph, said in zip(paragraphs, TALK.segments, strict=True):
        marks = [token.type for token in paragraph.children if token.type != "text"]
        shown = "".join(token.content for token in paragraph.children)
        assert marks == ["strong_open", "strong_close"]
        assert shown == f"{said.speaker} (0:00:{said.start:02.0f}) {' '.join(said.text.split())}"


def test_a_word_document_has_names_times_and_text():
    with zipfile.ZipFile(io.BytesIO(render(TALK, "docx"))) as archive:
        body = ElementTree.fromstring(archive.read("word/document.xml"))
    _, *paragraphs = [[t.text for t in p.iterfind(".//{*}t")] for p in body.iterfind(".//{*}p")]
    assert paragraphs[:3] == [["Talk time"], *([f"{name}  ", "0:00:04 (50%)"] for name in NAMES)]
    assert paragraphs[3:] == [
        [f"{s.speaker}  ", f"0:00:{s.start:02.0f}", " ".join(s.text.split())] for s in TALK.segments
    ]


def test_pyannote_reads_the_rttm(tmp_path):
    from pyannote.database.util import load_rttm

    turns = [Turn(0.5, 2.0, "Ann Lee"), Turn(1.5, 3.25, "SPEAKER_01")]
    said = [segment(" Hi.", turn.start + 0.1, turn.end, speaker=turn.speaker) for turn in turns]
    result = Result(said, "en", turns=turns, audio="my talk.wav")
    (tmp_path / "a.rttm").write_text(render(result, "rttm"))
    tracks = load_rttm(tmp_path / "a.rttm")["my_talk"].itertracks(yield_label=True)
    assert [(*span, who) for span, _, who in tracks] == [
        (0.5, 2, "Ann_Lee"),
        (1.5, 3.25, "SPEAKER_01"),
    ]


@pytest.mark.parametrize("name", sorted(READERS.keys() - {"json", "csv", "tsv"}))
def test_a_speaker_s_name_is_shown_and_stays_text(name):
    texts = [plain(text) for _, text in READERS[name](render(TALK, name, max_line_width=99))]
    assert texts == [f"[{s.speaker}] {s.text}".split() for s in TALK.segments]


@pytest.mark.parametrize(("name", "delimiter"), [("csv", ","), ("tsv", "\t")])
def test_a_table_has_a_column_for_the_speaker(name, delimiter):
    said = [segment(" Hi, you.", 0, 1, speaker='Lee, "Ann"'), segment(" No.", 1, 2, speaker="=A1")]
    rows = csv.reader(io.StringIO(render(Result(said, "en"), name)), delimiter=delimiter)
    assert list(rows) == [
        ["start", "end", "text", "speaker"],
        ["0", "1000", "Hi, you.", 'Lee, "Ann"'],
        ["1000", "2000", "No.", "'=A1"],
    ]


def test_paragraphs_end_at_sentences_and_are_of_a_readable_length():
    sentence = " This sentence has a usual length, and it is followed by another."
    segments = [segment(sentence, 4 * n + 5 * (n > 1), 4 * n + 5 * (n > 1) + 4) for n in range(40)]
    _, first, *rest = render(Result(segments, "en"), "md").strip().split("\n\n")
    assert first == f"(0:00:00){sentence * 2}"  # a long pause follows it
    assert len(rest) >= 3 and all(len(text) < 800 and text.endswith(".") for text in rest)


def test_talk_time_comes_from_the_turns_or_else_from_the_segments():
    result = talk(("Ann", "One two."), ("Bob", "a b c d e f"))
    assert list(talk_time(result).items()) == [("Bob", 3), ("Ann", 1)]
    result.turns = [Turn(0, 1.5, "Ann"), Turn(1, 2, "Bob"), Turn(1.5, 4, "Bob")]
    assert talk_time(result) == {"Bob": 3, "Ann": 1.5}
    assert talk_time(RESULT) == {} and "Talk time" not in everything_in(RESULT)


def test_documents_give_each_paragraph_its_direction_and_language():
    result = talk(("A", "Apple Watch هو منتج جديد."), ("B", "Hello שלום you."), ("A", "東京です。"))
    for said, language in zip(result.segments, ["ar", "en", "ja"], strict=True):
        said["language"] = language
    *_, arabic, english, japanese = docx.Document(io.BytesIO(render(result, "docx"))).paragraphs
    assert [bool(p._p.xpath(".//w:bidi")) for p in (arabic, english, japanese)] == [1, 0, 0]
    assert [run.text for run in arabic.runs if run.font.rtl][-1] == " هو منتج جديد."
    assert [run.text for run in english.runs if run.font.rtl] == ["שלום"]
    assert set(arabic._p.xpath(".//w:lang/@w:bidi")) == {"ar-EG"}
    assert japanese._p.xpath(".//w:lang/@w:eastAsia") == ["ja-JP"]
    paragraphs = render(result, "md").split("\n\n")[2:]
    assert [text.startswith("**\u200f") for text in paragraphs] == [True, False, False]


def test_dictated_line_breaks_stay_where_a_format_can_hold_them():
    said = [segment(" Dear Ann,\n\n", 0, 1), segment("Buy:\n- milk\n1. eggs.", 1, 2)]
    result = Result([*said, segment(" Thanks.", 2, 3)], "en")
    for each in result.segments:
        each["dictated"] = True
    assert render(result, "txt") == "Dear Ann,\n\nBuy:\n- milk\n1. eggs. Thanks.\n"
    assert MarkdownIt().render(render(result, "md")).partition("</h1>\n")[2] == (
        "<p>(0:00:00) Dear Ann,</p>\n<p>(0:00:01) Buy:<br />\n- milk<br />\n1. eggs. Thanks.</p>\n"
    )
    assert "milk</span><br><span" in render(result, "html", audio=False)
    assert [len(render(result, name).splitlines()) for name in ("tsv", "lrc")] == [4, 4]
