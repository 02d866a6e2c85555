"""Reading a result back, and changing its words and names."""

import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.output.helpers import cue_texts, segment, spoken
from whisper_ane import (
    OptionError,
    Result,
    Skipped,
    Turn,
    load_result,
    rename_speakers,
    render,
    replace_words,
)
from whisper_ane.output import FORMATS

TEXT = "We met doctor oh conko in new york, at the station."


def starts(result):
    return {word.word.strip(): round(word.start, 3) for s in result.segments for word in s.words}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_our_json_comes_back_whole(tmp_path, encoding):
    result = spoken("Grüße aus 東京.")
    result.turns, result.skipped = [Turn(0, 1, "Ann")], [Skipped(2, 9, "noise")]
    (tmp_path / "a.json").write_text(render(result, "json"), encoding)
    loaded = load_result(tmp_path / "a.json")
    assert all(render(loaded, name) == render(result, name) for name in FORMATS)


def test_openai_whisper_s_json_is_read(tmp_path):
    from whisper.utils import get_writer

    theirs = json.loads(json.dumps(spoken(TEXT)))
    get_writer("json", tmp_path)(theirs, "a.wav")
    assert load_result(tmp_path / "a.json") == theirs


def test_an_edited_text_wins_over_its_words_and_the_others_keep_their_times(tmp_path):
    original = spoken(TEXT)
    stored = json.loads(render(original, "json"))
    stored["segments"][0]["text"] = "We met Dr Okonkwo in new york."
    (tmp_path / "a.json").write_text(json.dumps(stored))
    loaded = load_result(tmp_path / "a.json")
    assert cue_texts(loaded) == ["We met Dr Okonkwo in new york."] == [loaded.text.strip()]
    assert all(starts(loaded)[word] == starts(original)[word] for word in ("met", "in", "new"))


@given(st.lists(st.sampled_from([*TEXT.split(), "new", "—", "東京"]), min_size=1, max_size=20))
def test_any_edit_gives_its_own_words_in_order(words):
    result = spoken(TEXT)
    result.segments[0].text = " " + " ".join(words)
    timed = replace_words(result, {}).segments[0].words
    assert "".join(word.word for word in timed).split() == words
    assert all(a.start <= a.end <= b.start + 1e-3 for a, b in pairwise(timed))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"segments": [}', "line 1, column 15"),
        ("[]", "Expected `object`"),
        ('{"text": "Hi"}', "missing required field `segments`"),
        (
            '{"segments": [{"text": "Hi", "start": "0", "end": 1}]}',
            r"got `str`.*segments\[0\].start",
        ),
        ('{"segments": [{"text": "Hi", "start": -5, "end": 1}]}', r">= 0.*segments\[0\].start"),
    ],
)
def test_other_json_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(OptionError, match=cause):
        load_result(tmp_path / "a.json")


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
