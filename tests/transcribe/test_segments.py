"""The segment reader and the word timer, with made-up tokens and attention."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import silence
from whisper_ane import DecodingResult, Segment, Word
from whisper_ane.audio.vad import CHUNK_SECONDS
from whisper_ane.bundle.description import SpecialTokens
from whisper_ane.decoder.alignment import token_onsets
from whisper_ane.decoder.tokenizer import Tokenizer
from whisper_ane.kernels import Kernels
from whisper_ane.text.words import split_words
from whisper_ane.transcribe.gaps import join_parts, mend_jumps
from whisper_ane.transcribe.segments import put_in_order, read_segments, without_loop
from whisper_ane.transcribe.sentences import cut_by_words
from whisper_ane.transcribe.window import Window

SPECIAL = SpecialTokens.stock(51865)
TOKENIZER = Tokenizer([bytes([byte]) for byte in range(256)], SPECIAL)


def decoded(*parts, ending="end"):
    """Numbers are timestamps."""
    tokens = []
    for part in parts:
        is_text = isinstance(part, str)
        tokens += part.encode() if is_text else [SPECIAL.first_timestamp + round(50 * part)]
    return DecodingResult(tokens, "", "en", -0.1, 0, 0, ending, [-0.1] * len(tokens))


@pytest.mark.parametrize(
    ("result", "ends_in_pause", "segments", "covered"),
    [
        (decoded(0, "a", 2, 2, "b", 5), True, [(100, 102, "a"), (102, 105, "b")], 5),
        (decoded(0, "a", 2, 2, "b", 5), False, [(100, 102, "a"), (102, 105, "b")], None),
        (decoded(0, "a", 2, 3, "b"), True, [(100, 102, "a"), (103, 110, "b")], None),
        (decoded(0, "a", 2, 3, "b"), False, [(100, 102, "a")], 2),
        (decoded(0, "a", 2, 3, "b", ending="length"), True, [(100, 102, "a")], 2),
        (decoded("a"), True, [(100, 110, "a")], None),
        (decoded(0, " ", 2), True, [], 2),
        (decoded(), True, [], None),
    ],
)
def test_tokens_become_segments(result, ends_in_pause, segments, covered):
    reading = read_segments(
        result, Window(1_600_000, silence(10), ends_in_pause=ends_in_pause), TOKENIZER
    )
    assert [(s.start, s.end, s.text) for s in reading.segments] == segments
    assert reading.covered == covered


def test_a_loop_keeps_its_phrase_once():
    result = decoded(0, "Well, ", "go on " * 4, ending="loop")
    assert without_loop(result, TOKENIZER).text == "Well, go on"


@given(st.lists(st.lists(st.floats(-5, 50), min_size=4, max_size=4), max_size=5))
def test_any_times_are_put_in_order_within_the_audio(rows):
    segments = [Segment(0, 0, row[0], row[1], "a", [], 0, 0, 1, 0) for row in rows]
    for segment, row in zip(segments, rows, strict=True):
        segment["words"] = [Word("a", row[2], row[3], 1)]
    put_in_order(segments, 3, 30.005)
    times = [t for s in segments for t in (s.start, s.words[0].start, s.words[0].end, s.end)]
    assert all(a <= b for a, b in pairwise([3, *times, 30.005]))


@given(st.lists(st.integers(4, 60), min_size=1, max_size=12))
def test_onsets_are_where_the_attention_peaks(steps):
    peaks = np.cumsum(steps)
    attention = np.exp(-0.5 * (np.arange(peaks[-1] + 10) - peaks[:, None]) ** 2).astype(np.float32)
    np.testing.assert_allclose(token_onsets(attention, Kernels()), peaks / 50, atol=0.021)


def sentence_cuts(text, starts, gaps=()):
    (whole,) = read_segments(decoded(text), Window(0, silence(30)), TOKENIZER).segments
    whole["words"] = [
        Word(word, start, start + 0.3, 1)
        for word, start in zip(split_words(text), starts, strict=False)
    ]
    return whole, cut_by_words(whole, gaps, TOKENIZER)


def test_segments_end_at_sentences_pauses_and_gaps():
    starts = [0, 0.3, 0.6, 0.9, 1.2, 1.5, 3, 3.3, 4, 4.3]
    _, found = sentence_cuts(" Ask Dr. Who now. I think so then we go", starts, gaps=[3.8])
    assert [s.text for s in found] == [" Ask Dr. Who now.", " I think", " so then", " we go"]


@given(
    st.lists(
        st.tuples(st.sampled_from([" so", " Grüße,", " End.", "好。", "雨"]), st.floats(0.3, 2))
    )
)
def test_cutting_keeps_every_word_and_token_in_short_segments(spoken):
    text = " And" + "".join(word for word, _ in spoken)
    whole, found = sentence_cuts(text, np.cumsum([0, *(step for _, step in spoken)]))
    assert "".join(s.text for s in found) == text
    assert [token for s in found for token in s.tokens] == whole.tokens
    for segment in found:
        assert TOKENIZER.decode(segment.tokens) == segment.text
        assert len(segment.token_logprobs) == len(segment.tokens)
        assert segment.end - segment.start <= 8 and len(segment.text) <= 100


def test_a_first_word_follows_its_sentence_over_speech_that_was_jumped():
    words = [Word(" Done.", 0, 0.5, 1), Word(" Thank", 0.6, 2.1, 1), Word(" you", 6, 7.5, 1)]
    mend_jumps(words, Window(0, silence(12), np.ones(375, np.float32)))
    assert words[0].end == 0.5 and 5.5 < words[1].start < words[1].end == 6 and words[2].end < 6.6


def test_a_first_word_that_seems_to_last_through_a_jumped_sentence_does_not_hide_it():
    words = [Word(" Die", 0.7, 2.2, 1), Word(" Dosierung", 3.7, 4.2, 1)]
    seconds = np.arange(140) * CHUNK_SECONDS
    speech = ((seconds > 0.7) & (seconds < 2.6)) | (seconds > 3.7)
    mend_jumps(words, Window(0, silence(4.48), speech.astype(np.float32)))
    assert 3.4 < words[0].start < words[0].end == 3.7


@pytest.mark.parametrize(
    ("pace", "expected"),
    [
        (0.1, " What's your name? Well. I see."),
        (0.3, " What's your name? What is your name? Well. I see."),
    ],
    ids=["timed beside its speech", "said twice"],
)
def test_a_gap_repeats_its_neighbour_only_if_that_was_said_twice(pace, expected):
    def heard(seek, text, start, pace):
        whole, _ = sentence_cuts(text, start + pace * np.arange(9))
        for word in whole.words:
            word.end = word.start + pace
        whole.seek, whole.start = seek, start
        return whole

    parts = [(0, " What's your name?", 0, pace), (0, " I see.", 5, 0.3)]
    parts.append((100, " What is your name? Well.", 2, 0.3))
    segments = [heard(*part) for part in parts]
    assert "".join(s.text for s in join_parts(segments, TOKENIZER)) == expected
