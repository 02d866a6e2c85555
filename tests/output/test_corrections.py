"""Changing a result's words and names."""

import tracemalloc

import pytest

from tests.output.helpers import segment, spoken, starts, talk
from whisper_ane import OptionError, Result, Turn, rename_speakers, render, replace_words
from whisper_ane.output import Corrections, read_replacements

TEXT = "We met doctor oh conko in new york, at the station."


@pytest.fixture
def rules_in(tmp_path):
    def read(content, name="fixes"):
        (tmp_path / name).write_bytes(content.encode())
        return read_replacements(tmp_path / name)

    return read


def test_replacements_fix_whole_words_and_keep_the_times():
    original = spoken(TEXT)
    fixed = replace_words(original, {"oh conko": "Okonkwo", "New York": "New York", "stat": "x"})
    assert fixed.text == " We met doctor Okonkwo in New York, at the station."
    assert starts(fixed)["Okonkwo"] == starts(original)["oh"]
    assert starts(fixed)["York,"] == starts(original)["york,"] and original.text == f" {TEXT}"


def test_a_phrase_is_replaced_across_two_segments():
    result = Result([segment(" I met oh", 0, 1), segment(" conko, yes.", 1, 2)], "en")
    texts = [s.text for s in replace_words(result, {"oh conko": "Okonkwo"}).segments]
    assert texts == [" I met Okonkwo,", " yes."]


@pytest.mark.parametrize("names", [["", "Bob"], {"speaker_01": "Bob"}])
def test_speakers_are_renamed_everywhere(names):
    turns = [Turn(0, 1, "SPEAKER_00"), Turn(1, 2, "SPEAKER_01")]
    segments = [segment(" Hi.", turn.start, turn.end, speaker=turn.speaker) for turn in turns]
    renamed = rename_speakers(Result(segments, "en", turns=turns), names)
    assert render(renamed) == "[SPEAKER_00] Hi.\n[Bob] Hi.\n"
    assert [turn.speaker for turn in renamed.turns] == ["SPEAKER_00", "Bob"]


@pytest.mark.parametrize(
    "content",
    [
        "oh conko => Okonkwo\nNew York\n",
        "\ufeffNames to fix\r\n\r\nWrong;Right\r\nOH CONKO;Okonkwo;\r\n;;\r\nnew york;New York\r\n",
        'from,to\n"oh conko", Okonkwo\nnew york,New York',
        "Right,Note,Wrong\nOkonkwo,a name -> his,oh conko\nNew York,,new york\n",
        "# my list\noh conko\tOkonkwo\rnew york -> New York",
        "sep=;\noh conko;Okonkwo\nNew York;",
        "Wrong, Right\nOh conko, Okonkwo\nNew york, New York",
    ],
)
def test_replacements_as_people_save_them(rules_in, content):
    fixed = replace_words(spoken(TEXT), rules_in(content))
    assert fixed.text == " We met doctor Okonkwo in New York, at the station."


@pytest.mark.parametrize(
    ("content", "meant"),
    [
        ("um =>", {"um": ""}),
        ("um,\ndove,Dov", {"um": "", "dove": "Dov"}),
        ("Smith, John", {"Smith, John": "Smith, John"}),
        ("dove => Dov\nSmith, John\n1,000", {"dove": "Dov", "Smith, John": ..., "1,000": ...}),
        ("dove,Dov\nSmith, John", {"dove": "Dov", "Smith, John": ...}),
        ("dove, Dov\nJon, John", {"dove": "Dov", "Jon": "John"}),
        ('"oh\tconko",Okonkwo', {"oh\tconko": "Okonkwo"}),
        ("oh\tconko,Okonkwo", {"oh\tconko": "Okonkwo"}),
        ("3,5;3.5\nsmith, j;Smith", {"3,5": "3.5", "smith, j": "Smith"}),
        (",dove,Dov\n,um,", {"dove": "Dov", "um": ""}),
        ("dove => Dov\nbefore => after", {"dove": "Dov", "before": "after"}),
        ('arrow,"->"\ndove,Dov', {"arrow": "->", "dove": "Dov"}),
    ],
)
def test_a_row_means_what_its_writer_meant(rules_in, content, meant):
    expected = {old: old if new is ... else new for old, new in meant.items()}
    assert rules_in(content, "fixes.csv") == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,b,c", "Line 1 of .*fixes is not one pair"),
        ('a,b\n\n"c,d\ne,f', "Line 3 of"),
        ("a=b\nA=c", "in two ways"),
        ("", "holds no"),
    ],
)
def test_unclear_replacements_name_their_fault(rules_in, content, cause):
    with pytest.raises(OptionError, match=cause):
        rules_in(content)


def test_a_rule_that_matched_in_no_result_is_named(caplog):
    corrections = Corrections({"dove": "Dov", "pear": "Pierre", "marry": "Mary"}, redact="Zed")
    for text in ("A dove.", "A pear."):
        corrections.of_result(spoken(text))
    corrections.warn_of_unused()
    assert caplog.messages == [
        'replacements: nothing matched "marry".',
        'redact: nothing matched "Zed".',
    ]


def test_segments_that_are_shown_as_they_come_get_the_same_corrections():
    corrections = Corrections({"oh conko": "Okonkwo"}, "A=Ann")
    coming = iter(
        talk(("A", "Hi."), ("A", "I met oh"), ("A", "conko, yes."), ("B", "No.")).segments
    )
    shown = corrections.of_segments(coming)
    assert next(shown).label == "[Ann] " and coming.__length_hint__() == 3
    assert [each.text for each in shown] == [" I met Okonkwo,", " yes.", " No."]


def test_50_000_replacements_take_memory_in_proportion(rules_in):
    rules = rules_in("".join(f"wrong{number} name,Right{number}\n" for number in range(50_000)))
    tracemalloc.start()
    fixed = replace_words(spoken("A wrong49999 name, wrong7."), rules)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fixed.text == " A Right49999, wrong7." and peak < 400 * len(rules)
