"""`pattern` and `choices`."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import THANKS, WEATHER, WEATHER_TEXT, join, noise, recordings
from whisper_ane import OptionError
from whisper_ane.text.patterns import PatternReader, PatternText

PATTERNS = [r"\d{3}", r"\(\d\) \d-\d+", r"[A-Z]+\d?", r"\d+\.\d", r"[a-z]+( [a-z]+)*\.", r".+"]


def said(text):
    return next(item.path for item in recordings("numbers") if item.text == text)


def reasons(result):
    return [skipped.reason for skipped in result.skipped]


@pytest.mark.parametrize(
    ("pattern", "heard", "expected"),
    [
        (r"^\d{5}$", " 1, 5, 2, 1, 7.", "15217"),
        (r"\d{3}-\d{4}", " 6-8-3-5041", "683-5041"),
        (r"\d{3}-\d{4}|\d{10}", " 6835041", "683-5041"),
        (r"\(\d{3}\) \d{3}-\d{4}", " 412 687 8871.", "(412) 687-8871"),
        (r"[A-Z]{2}\d{2}", " A B 12", "AB12"),
        (r"\d\d?:\d\d", " 9.30.", "9:30"),
        (r"yes|no", " No!", "no"),
        (r"(?!0)\d+", " 1 0", "10"),
        (r".+", " Well, no.", "Well, no."),
        (re.compile("[a-z]+", re.I), " Ana.", "Ana"),
        (r"\d{5}", " 1521", None),
        (r"\d{5}", " 152173", None),
        (r"\d+", " 3.5", None),
        (r"\d\.\d", " 35", None),
        (r"[a-z]+", " not one word", None),
        (r"\d*", " ...", None),
    ],
)
def test_marks_and_capitals_give_way_to_a_pattern(pattern, heard, expected):
    assert PatternReader(PatternText().convert(pattern)).read(heard) == expected


@given(st.sampled_from(PATTERNS), st.text("12aB .,-", max_size=9))
def test_a_reading_matches_and_has_the_letters_that_were_heard(pattern, heard):
    text = PatternReader(pattern).read(heard)
    if text is not None:
        assert re.fullmatch(pattern, text)
        assert re.findall(r"\w", text.lower()) == re.findall(r"\w", heard.lower())
    else:
        assert not (re.fullmatch(pattern, heard.strip()) and re.search(r"\w", heard))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pattern": "(1"}, "no regular expression: missing"),
        ({"pattern": ""}, "Give a regular expression"),
        ({"pattern": b"1"}, "Give a regular expression"),
        ({"pattern": "1" * 2001}, "too large"),
        ({"pattern": r"\d{999999999}"}, "too large"),
        ({"pattern": r"((\d{99}){99}){99}"}, "too large"),
        ({"pattern": "(" * 900 + ")" * 900}, "no regular expression"),
        ({"choices": []}, "one phrase or more"),
        ({"choices": ["undo", "?"]}, "each with a letter"),
        ({"choices": "undo", "pattern": "1"}, "cannot go with choices"),
        ({"choices": "undo", "prefix": "un"}, "cannot go with prefix"),
    ],
)
def test_refusals_come_before_any_work(tiny, options, message):
    with pytest.raises(OptionError, match=message):
        tiny.transcribe("absent.wav", **options)
    with pytest.raises(OptionError, match=message):
        tiny.stream(**options)


def test_a_pattern_that_backtracks_without_end_is_given_up(monkeypatch):
    monkeypatch.setattr("whisper_ane.text.patterns._SECONDS", 0.01)
    with pytest.raises(OptionError, match="takes too long"):
        PatternReader(r"(a|aa|a?a)+\1b").read("a" * 80 + "cc")


@pytest.mark.parametrize(
    ("words", "options", "expected"),
    [
        ("one five one three three", {"pattern": r"\d{5}", "dictation": True}, "15133"),
        ("two six eight four four one eight", {"pattern": r"\d{3}-\d{4}"}, "268-4418"),
        ("two six eight four four one eight", {"pattern": r"\d{6}"}, ""),
        ("one five two three six", {"pattern": r"\d{7}"}, ""),
        ("one five two three six", {"choices": ["15237", "15226"]}, ""),
        ("one twenty", {"choices": ["One twenty!", "two"], "dictation": True}, "One twenty!"),
    ],
)
def test_spoken_numbers(base, words, options, expected):
    result = base.transcribe(said(words), language="en", word_timestamps=True, **options)
    assert result.text.strip() == expected
    assert reasons(result) == ([] if expected else ["does not fit"])
    assert (0.2 < result.confidence < 1) if expected else result.confidence == 0
    assert "".join(w.word for s in result.segments for w in s.words) == result.text


def test_a_misheard_choice_is_found_and_is_less_sure(base):
    items = {item.text: item.path for item in recordings("accented")}
    clear, misheard = "I HAD PLENTY OF SLEEP", "WHAT'S A COUPLE OF YEARS"
    results = [base.transcribe(items[text], choices=list(items)) for text in (clear, misheard)]
    assert [result.text.strip() for result in results] == [clear, misheard]
    assert results[0].confidence > results[1].confidence


def test_never_the_nearest_choice(base):
    near = [WEATHER_TEXT.replace("cold", "warm"), "Please bring a warm coat", "thank you"]
    result = base.transcribe(WEATHER, choices=near)
    assert (result.text, reasons(result)) == ("", ["does not fit"])
    assert base.transcribe(noise(2, 0.05), choices=near).text == ""


def test_a_recording_is_one_answer_and_so_is_each_live_utterance(tiny):
    twice, options = join(THANKS, 11, THANKS), {"choices": "undo, thank you", "language": "en"}
    result = tiny.transcribe(twice, **options)
    assert (result.text, reasons(result)) == ("", ["does not fit"] * 2)
    with tiny.stream(**options) as live:
        live.feed(join(THANKS, 1, WEATHER, 1, THANKS))
        live.finish()
        updates = list(live)
    assert [u.committed.strip() for u in updates if u.committed] == ["thank you"] * 2
    assert [skipped.reason for u in updates for skipped in u.skipped] == ["does not fit"]
