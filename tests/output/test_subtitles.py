"""Where cues and lines break, and how long a cue stays."""

import re
import unicodedata
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.output.helpers import cue_texts, cues, segment, spoken, talk
from whisper_ane import Result, render
from whisper_ane.output import subtitles
from whisper_ane.text.words import width_of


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


@pytest.mark.parametrize("pair", ["Prof. Lee", "approx. ten", "bzw. nicht", "J. Smith"])
def test_an_abbreviation_ends_no_cue(pair):
    text = f"We waited there for {pair} again."
    assert cue_texts(spoken(text)) == [text]


def test_thai_keeps_its_marks_with_their_letters_and_they_take_no_room():
    text = "ผู้ที่เข้าร่วมประชุมวันนี้ต้องนั่งที่เก้าอี้สีน้ำเงิน" * 3
    found = cue_texts(Result([segment(text, 0, 12)], "th", 12), max_line_width=20)
    lines = [line for cue in found for line in cue.split("\n")]
    assert "".join(lines) == text and max(map(len, lines)) > 20
    assert all(width_of(line) <= 20 and unicodedata.category(line[0]) != "Mn" for line in lines)


@pytest.mark.parametrize("width", range(12, 30, 3))
def test_marks_with_a_space_before_them_stay_with_their_word(width):
    result = spoken("Il a dit : « bonjour à tous » ; et vous ? Très bien ! ¿ Qué tal ?")
    lines = [line for cue in cue_texts(result, max_line_width=width) for line in cue.split("\n")]
    assert not [line for line in lines if line[0] in ":;?!»" or line[-1] in "«¿"]


@given(st.lists(st.sampled_from(["quickly", "so.", "|", "yes,"]), max_size=40), st.integers(10, 30))
def test_a_cue_is_too_fast_only_when_no_time_is_free_and_no_gap_flickers(texts, limit):
    result = spoken(" ".join(["Well", *texts]), 0.2)
    found = cues(result, max_cps=limit)
    edges = [0, *(time for cue in found for time in cue[:2]), result.duration]
    for number, (start, end, text) in enumerate(found):
        before, after = edges[2 * number], edges[2 * number + 3]
        if len(text) > limit * (end - start) or end - start < 0.8:
            assert start - before + after - end < 0.01
    assert all(b[0] - a[1] < 0.002 or b[0] - a[1] > 0.49 for a, b in pairwise(found))


def test_a_new_speaker_starts_a_new_cue():
    segments = [segment(" So we", 0, 1, speaker="Ann"), segment(" go on", 1, 2, speaker="Bob")]
    assert cue_texts(Result(segments, "en", 2)) == ["[Ann] So we", "[Bob] go on"]


@pytest.mark.parametrize(
    ("language", "text"),
    [
        (
            "en",
            "We walked 25_km with Dr._Lee and Ana_Okonkwo on May_21 to pay $_40 at 9_p.m. sharp",
        ),
        ("de", "Wir fahren am 3._Mai mit Frau_Berg z._B. um 9_Uhr etwa 10_000_Euro holen"),
        ("fr", "Il a payé 20_euros à Mme_Roux pour voir Louis\u00a0quatorze hier soir"),
        ("ja", "山_田_さ_ん_は来_月東_京_に行_くそうです。"),
        ("zh", "他是美_国第二大有线电_视公_司的经_理。"),
        ("th", "วัน_นี้อา_กาศดีมากเราจะไปทำ_งานที่บ้านของเพื่_อน"),
    ],
)
def test_what_belongs_together_stays_together(language, text):
    space = " " if " " in text else ""
    bonds = re.findall(r"[^ ]*[_\u00a0][^ ]*" if space else r"(?:._)+.", text)
    for width in range(16, 43):
        result = talk(text.replace("_", space), language=language)
        shown = "\n".join(cue_texts(result, max_line_width=width))
        assert [bond for bond in bonds if bond.replace("_", space) not in shown] == []


@pytest.mark.parametrize(
    ("language", "text", "first_line"),
    [
        ("de", "Gestern fuhren wir mit dem neuen Wagen nach Hause", "Gestern fuhren wir"),
        (
            "es",
            "Finalmente se optó por hacer el estadio en el centro",
            "Finalmente se optó por hacer",
        ),
    ],
)
def test_no_line_ends_in_an_article_or_a_preposition(language, text, first_line):
    assert cue_texts(talk(text, language=language))[0].split("\n")[0] == first_line


def test_a_label_does_not_turn_a_right_to_left_line_around():
    result = talk(("SPEAKER_00", "שלום לכם."), ("דן", "שלום."), language="he")
    assert cue_texts(result) == ["\u200f[SPEAKER_00] שלום לכם.", "[דן] שלום."]


def test_a_script_s_lines_are_cues_and_its_unspoken_words_get_none():
    result = talk("la la", "Yes it is. Oh no", "and never said")
    for line in result.segments:
        line["scripted"] = True
    for word in result.segments[-1].words[1:]:
        word["spoken"] = False
    assert cue_texts(result) == ["la la", "Yes it is. Oh no", "and"]


def test_20_hours_without_a_mark_or_a_pause_take_work_in_proportion(monkeypatch):
    measured, measure = [], subtitles.width_of
    monkeypatch.setattr(subtitles, "width_of", lambda text: measured.append(text) or measure(text))
    said = [segment(" then we walked along" * 15, at, at + 30) for at in range(0, 72_000, 30)]
    result = Result(said, "en")
    shown = render(result, "vtt")
    assert shown.count("walked") == 36_000 and "--> 20:00:00.000" in shown
    assert sum(map(len, measured)) <= len(result.text)
