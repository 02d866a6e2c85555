"""Timing a user's own script."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import RATE, TRAIN, WEATHER, WEATHER_TEXT, join, recordings, silence
from whisper_ane import OptionError, load_audio
from whisper_ane.align.matching import common_subsequence, gaps, match
from whisper_ane.align.script import read_script
from whisper_ane.audio.sample import SAMPLE_TEXT

FOREIGN = "Purple elephants juggle seventeen frozen pineapples on every second Tuesday."
sequences = st.lists(st.sampled_from(["one", "two", "too", "three", "a"]), max_size=14)


def words_of(result):
    return [word for segment in result.segments for word in segment.words]


@pytest.mark.parametrize(
    "content",
    [
        "Hello there.\nWe are 2\n",
        "\ufeff\r\nHello   there.\r\n\r\n\r\nWe are 2",
        "\ufeff1\r\n00:00:01,000 --> 00:00:02,000\r\n<i>Hello</i>\r\nthere.\r\n\r\n\r\n"
        "2\r\n00:00:02,000 --> 00:00:03,000\r\n{\\an8}We are\r\n2\r\n",
        "WEBVTT\n\nfirst\n00:01.000 --> 00:02.000 align:start\n<v Ann>Hello there.\n\n"
        "NOTE not said\n\n00:02.000 --> 00:03.000\nWe are 2\n",
    ],
    ids=["txt", "windows", "srt", "vtt"],
)
def test_scripts_as_people_save_them(tmp_path, content):
    (tmp_path / "script").write_bytes(content.encode())
    expected = [[" Hello", " there."], [" We", " are", " 2"]]
    assert read_script(tmp_path / "script") == read_script(content) == expected


def test_a_script_without_words_is_refused():
    with pytest.raises(OptionError, match="no words"):
        read_script("\n ... \n")


@given(sequences, sequences)
def test_the_common_subsequence_is_a_longest_one(left, right):
    lengths = np.zeros((len(left) + 1, len(right) + 1), int)
    for i, j in np.ndindex(len(left), len(right)):
        best = lengths[i, j] + (left[i] == right[j])
        lengths[i + 1, j + 1] = max(best, lengths[i, j + 1], lengths[i + 1, j])
    pairs = common_subsequence(left, right)
    assert len(pairs) == lengths[-1, -1] and all(left[i] == right[j] for i, j in pairs)
    assert all(a[0] < b[0] and a[1] < b[1] for a, b in pairwise(pairs))


@given(sequences, sequences)
def test_matches_and_gaps_hold_every_word_once(script, heard):
    matches = match(script, heard)
    parts = [*matches, *gaps(matches, len(script), len(heard))]
    assert sorted(i for part in parts for i in part.script) == list(range(len(script)))
    assert sorted(i for part in parts for i in part.heard) == list(range(len(heard)))


def test_the_script_s_own_spelling_comes_back(tiny):
    script = WEATHER_TEXT.upper().replace("COAT", "cote")
    result = tiny.align(join(3, WEATHER), script)
    assert result.text.strip() == script and not result.unspoken and result.language == "en"
    assert words_of(result)[0].start > 2.9 and all(w.end > w.start for w in words_of(result))


def test_a_line_that_was_never_said_and_speech_that_is_not_in_the_script(tiny):
    result = tiny.align(join(TRAIN, 1, WEATHER), f"{FOREIGN}\n{SAMPLE_TEXT}", "en")
    assert "".join(word.word for word in result.unspoken).strip() == FOREIGN
    (extra,) = result.skipped
    assert extra.reason == "not in the script" and extra.start > result.segments[-1].end


def test_over_silence_no_word_is_spoken(tiny):
    assert len(tiny.align(silence(5), FOREIGN, "en").unspoken) == len(FOREIGN.split())


@pytest.mark.slow
def test_a_reading_with_one_utterance_left_out_and_a_foreign_one_put_in(base):
    item = min(recordings("long"), key=lambda item: item.seconds)
    said = [utterance for utterance in item.utterances if utterance[1] < 90]
    script = [*said[:2], *said[3:5], (None, None, FOREIGN), *said[5:]]
    audio = load_audio(item.path)[: round(said[-1][1] * RATE)]
    result = base.align(audio, "\n".join(text for *_, text in script), "en")
    spans = [(start, end) for start, end, text in script for _ in text.split()]
    pairs = list(zip(words_of(result), spans, strict=True))
    assert result.text.split() == " ".join(text for *_, text in script).split()
    assert all(word.spoken == (start is not None) for word, (start, _) in pairs)
    inside = [start <= (w.start + w.end) / 2 <= end for w, (start, end) in pairs if w.spoken]
    assert np.mean(inside) >= 0.98
