"""Timing a user's own script."""

import random
from itertools import pairwise

import numpy as np
import pytest
import srt
from hypothesis import given
from hypothesis import strategies as st

from tests.support import (
    RATE,
    THANKS,
    TRAIN,
    WEATHER,
    WEATHER_TEXT,
    CancelAfter,
    fault,
    join,
    recordings,
    silence,
)
from whisper_ane import Cancelled, OptionError, load_audio, render
from whisper_ane.align.matching import common_subsequence, gaps, match
from whisper_ane.align.script import read_script
from whisper_ane.audio.sample import SAMPLE_TEXT

FOREIGN = "Purple elephants juggle seventeen frozen pineapples on every second Tuesday."
sequences = st.lists(st.sampled_from(["one", "two", "too", "three", "a"]), max_size=14)


def words_of(result):
    return [word for segment in result.segments for word in segment.words]


def texts_of(script):
    return ["".join(line.words).strip() for line in read_script(script)]


def subtitles(*texts):
    return "".join(f"00:00:0{n},000 --> 00:00:0{n},900\n{text}\n\n" for n, text in enumerate(texts))


def cues_of(result):
    cues = srt.parse(render(result, "srt"))
    return [(c.start.total_seconds(), c.end.total_seconds(), c.content.split()) for c in cues]


def fault_file(name):
    return fault("repeats")[0].with_name(name)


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
    assert read_script(tmp_path / "script") == read_script(content)
    assert texts_of(content) == ["Hello there.", "We are 2"]


@pytest.mark.parametrize(
    "content",
    [
        "[Agent] Hello there.\n[Ana Li] We are 2\nYes.\n",
        "Agent: Hello there.\nAna Li: We are 2\nYes.\n",
        subtitles("[Agent] Hello there.", "[Ana Li] We are\n2", "Yes."),
        "WEBVTT\n\n" + subtitles("<v Agent>Hello there.", "<v Ana Li>We are 2", "<v Ana Li>Yes."),
    ],
    ids=["txt", "colons", "srt", "vtt"],
)
def test_labels_are_speakers(content):
    assert texts_of(content) == ["Hello there.", "We are 2", "Yes."]
    assert [line.speaker for line in read_script(content)] == ["Agent", "Ana Li", "Ana Li"]


@pytest.mark.parametrize("lines", [["Note: it rains."], ["[laughs] Well.", "It rains.", "Yes."]])
def test_a_rare_label_is_text(lines):
    assert texts_of("\n".join(lines)) == lines


@pytest.mark.parametrize(
    ("cues", "expected"),
    [
        (["a b", "a b\nc d", "c d\ne", "e\ne"], ["a b", "c d", "e", "e"]),
        (["a", "a b", "a b c", "d", "d e"], ["a b c", "d e"]),
        (["<u>a</u> b", "a b", "a <u>b</u>", "<u>c</u> d", "c <u>d</u>"], ["a b", "c d"]),
        (["la la", "la la", "la la", "No.", "No. Never."], None),
    ],
    ids=["scrolling", "growing", "highlighted", "chorus"],
)
def test_moving_captions_give_each_word_once(cues, expected):
    assert texts_of(subtitles(*cues)) == (expected or cues)


def test_rolling_captions_from_a_video_site():
    lines = texts_of(fault_file("rolling_captions.vtt"))
    assert len(" ".join(lines).split()) == 50 and lines[0] == "no sound broke the stillness of the"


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


@pytest.mark.parametrize(
    ("audio", "script"), [(silence(5), FOREIGN), (TRAIN, FOREIGN), (THANKS, "Purple elephants")]
)
def test_a_script_of_which_nothing_was_said_is_an_error(tiny, audio, script):
    with pytest.raises(OptionError, match="Nothing of the script is spoken"):
        tiny.align(audio, script, "en")


def test_a_book_on_one_line(tiny):
    vocabulary = f"{FOREIGN} {WEATHER_TEXT} the and was on at".replace(".", "").split()
    book = random.Random(0).choices(vocabulary, k=200_000)
    book[1000:1003] = SAMPLE_TEXT.split()[:3]  # by chance
    book[150_000:150_000] = SAMPLE_TEXT.split()
    words = words_of(tiny.align(TRAIN, " ".join(book), "en"))
    spoken = [index for index, word in enumerate(words) if word.spoken]
    assert spoken == list(range(150_000, 150_000 + len(SAMPLE_TEXT.split())))


def test_a_script_that_repeats_itself_matches_without_every_pair_being_tried():
    heard = ["row", "your", "boat", "gently"] * 500
    assert sum(len(pairing.heard) for pairing in match(heard * 100, heard)) == len(heard)


def test_cancel_is_seen_after_the_transcript(tiny):
    counter = CancelAfter(10**9)
    tiny.align(TRAIN, f"{SAMPLE_TEXT}\n{FOREIGN}", "en", cancel=counter)
    with pytest.raises(Cancelled):
        cancel = CancelAfter(10**9 - counter.left - 1)
        tiny.align(TRAIN, f"{SAMPLE_TEXT}\n{FOREIGN}", "en", cancel=cancel)


def test_speakers_are_kept_and_unspoken_words_get_no_cue(base):
    script = (
        "[Agent] The morning train left the station at seven, so we all had to hurry,\n"
        "[Caller] and everyone on board was reading the news about the election results."
    )
    result = base.align(TRAIN, script, "en")
    assert [segment.speaker for segment in result.segments] == ["Agent", "Caller"]
    assert [" ".join(words) for *_, words in cues_of(result)] == [
        "[Agent] The morning train left the station at seven,",
        "[Caller] and everyone on board was reading the news",
    ]
    assert all(end - start > 2 for start, end, _ in cues_of(result))


def test_lyrics_keep_their_lines_and_their_marks(base):
    lines = [f"♪ {line} ♪" for line in fault_file("lyrics.txt").read_text("utf-8").splitlines()]
    result = base.align(fault_file("lyrics.mp3"), "\n".join(lines))
    cues = cues_of(result)
    assert [words for *_, words in cues] == [line.split() for line in lines]
    assert cues[0][0] == pytest.approx(26.1, abs=0.3) and not result.unspoken
    assert all(skipped.end < 26.4 for skipped in result.skipped)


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
