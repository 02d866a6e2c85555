import json
import os
from pathlib import Path

import pytest
import srt
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein

from tests.output.helpers import segment
from whisper_ane import Result, render
from whisper_ane.archive import Hit, search
from whisper_ane.transcribe.retiming import whole_words


def transcript(*texts, format="json", speakers=None):
    segments = [segment(text, 10 * n, 10 * n + 8) for n, text in enumerate(texts)]
    for each in segments:
        each["words"] = whole_words(each)
    for each, speaker in zip(segments, speakers or (), strict=False):
        each["speaker"] = speaker
    return render(Result(segments, "en", 10 * len(texts)), format)


@pytest.mark.parametrize(
    ("said", "phrase"),
    [
        ("We met at the Café Müller.", "cafe muller"),
        ("We met at the cafe\u0301.", "CAFÉ"),
        ("Die Straße ist lang.", "STRASSE"),
        ("Søren lives in Łódź.", "soren lives in lodz"),
        ("İstanbul ve ılık.", "istanbul ve ILIK"),
        ("Ο Οδυσσέας ήρθε.", "ΟΔΥΣΣΕΑΣ"),
        ("Ещё раз.", "еще"),
        ("我们明天去北京开会。", "北京"),
        ("コーヒーを飲みます。", "ｺｰﾋｰ"),
        ("내일 서울에서 만나요.", "서울"),
        ("ฉันชอบกินข้าว", "กินข้าว"),
        ("ذَهَبَ أَحْمَد", "احمد"),
        ("मैं हिंदी बोलता हूँ।", "हिंदी"),
        ("I don’t know, really.", "don't know really"),
        ("It is Dov's turn.", "dov"),
        ('He said "yes" or no.', '"yes" OR -no'),
        ("Cats and not dogs (near us).", "AND NOT dogs (NEAR"),
        ("I write C++ for 5% less.", "c++ for 5%"),
    ],
)
def test_found(make, said, phrase):
    path = make("a.json", transcript(" Before.", f" {said}"))
    (hit,) = search(phrase, path.parent)
    assert hit.sentence == said and 10 <= hit.time < 18


@pytest.mark.parametrize(
    ("said", "phrase"),
    [
        ("A category.", "cat"),
        ("A category.", "cat*"),
        ("A cat.", "c.t"),
        ("A cat.", "cat OR dog"),
        ("Plan C.", "C++"),
        ("かき", "がき"),
        ("काम", "कम"),
        ("간", "가"),
    ],
)
def test_not_found(make, said, phrase):
    assert search(phrase, make("a.json", transcript(said))) == []


@pytest.mark.parametrize("format", ["json", "srt", "vtt", "txt"])
def test_across_the_edge_of_a_segment(make, format):
    texts = [" Is it?", " Dr. Lee said: morning", " trains are <late> & slow. Yes."]
    path = make(f"a.{format}", transcript(*texts, format=format, speakers=["Bo", "Ann", "Ann"]))
    (hit,) = search("morning trains", path.parent)
    assert (hit.speaker, hit.sentence) == ("Ann", "Dr. Lee said: morning trains are <late> & slow.")
    if format in ("srt", "vtt"):
        cues = srt.parse(transcript(*texts, format="srt", speakers=["Bo", "Ann", "Ann"]))
        assert [hit.time] == [c.start.total_seconds() for c in cues if "morning" in c.content]
    else:
        assert hit.time == (14.889 if format == "json" else None)


@pytest.mark.parametrize(
    ("said", "phrase", "is_near"),
    [
        ("Ask Okonquo now.", "Okonkwo", True),
        ("Ask Jon Smyth.", "john smith", True),
        ("The data base is down.", "database", True),
        ("Это Москва.", "Moskva", True),
        ("我們開會。", "开会", True),
        ("Ask the doctor.", "Okonkwo", False),
        ("Dial 15218.", "15217", False),
    ],
)
def test_near_spellings_on_request(make, said, phrase, is_near):
    path = make("a.json", transcript(said))
    assert not search(phrase, path) and bool(search(phrase, path, fuzzy=True)) == is_near


_TEXTS = st.lists(st.text("abc", min_size=1, max_size=5), min_size=1, max_size=3).map(" ".join)


@given(st.lists(_TEXTS, min_size=1, max_size=4), _TEXTS, st.booleans())
def test_against_comparing_every_run_of_words(make, texts, phrase, fuzzy):
    path, words = make("a.txt", "\n".join(texts)), " ".join(texts).split()
    runs = {" ".join(words[a:b]) for b in range(len(words) + 1) for a in range(b)}
    edits = min(4, (len(phrase.replace(" ", "")) + 1) // 4) if fuzzy else 0
    is_there = any(Levenshtein.distance(phrase, run) <= edits for run in runs)
    assert bool(search(phrase, path, fuzzy=fuzzy)) == is_there


def test_a_very_long_line(make):
    hits = search("the train", make("a.txt", "[Ann] " + "We took the train to Oslo. " * 3000))
    assert len(hits) == 3000
    assert {(hit.speaker, hit.sentence) for hit in hits} == {("Ann", "We took the train to Oslo.")}


def test_each_transcript_counts_once_and_edits_show(make, tmp_path, home):
    for format in ("txt", "srt", "json"):
        make(f"in/a.{format}", transcript(" I met Klein.", format=format))
    make("in/a.kept-20250101-120000.txt", "I met Klein."), make("in/package.json", '"Klein"')
    json_file, subtitles = tmp_path / "in/a.json", tmp_path / "in/a.srt"
    assert [Path(hit.file) for hit in search("klein", tmp_path)] == [json_file]
    json_file.write_text(json_file.read_text().replace("met Klein", "met Cline"))
    assert search("cline", tmp_path) == [Hit(str(json_file), 0, None, "I met Cline.")]
    assert not search("klein", tmp_path)
    subtitles.write_text(subtitles.read_text().replace("Klein", "Kline"))
    os.utime(subtitles, (0, json_file.stat().st_mtime + 60))
    assert [Path(hit.file) for hit in search("kline", tmp_path)] == [subtitles]
    assert not home.exists()


def test_the_command(command, make):
    make("in/a.json", transcript(" Hi.", " Trains\x1b are late.", speakers=["Bo", "Ann"]))
    make("in/broken.json", '{"segments": [')
    done = command("search trains in")
    assert done.stdout == "in/a.json  00:00:10  [Ann]  Trains  are late.\n"
    assert "broken.json is not valid JSON" in done.stderr
    hit = json.loads(command("search --json hi in/a.json").stdout)
    assert hit == {"file": "in/a.json", "time": 0, "speaker": "Bo", "sentence": "Hi."}
    assert "--fuzzy" in command("search planes in/a.json").stderr
