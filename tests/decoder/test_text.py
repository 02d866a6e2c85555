"""The tokenizer, loop detection and the alignment's filter."""

import pytest
import whisper
from hypothesis import given
from hypothesis import strategies as st

from whisper_ane.bundle.description import SpecialTokens
from whisper_ane.decoder.loops import loop_length
from whisper_ane.decoder.tokenizer import Tokenizer
from whisper_ane.generator.checkpoint import stock_vocabulary


@pytest.fixture(scope="module", params=[51864, 51865, 51866])
def pair(request):
    size = request.param
    theirs = whisper.tokenizer.get_tokenizer(size > 51864, num_languages=99 + (size == 51866))
    return Tokenizer(stock_vocabulary(size), SpecialTokens.stock(size)), theirs


def test_special_and_suppressed_tokens(pair):
    ours, theirs = pair
    s = ours.special
    assert (s.end, s.start, s.previous, s.no_speech, s.first_timestamp) == (
        theirs.eot,
        theirs.sot,
        theirs.sot_prev,
        theirs.no_speech,
        theirs.timestamp_begin,
    )
    assert ours.start_tokens("en", "transcribe") == list(theirs.sot_sequence)
    assert ours.caption_tokens == set(theirs.non_speech_tokens)


@given(st.text() | st.just("<|endoftext|> stays text"))
def test_any_text_round_trips(pair, text):
    ours, theirs = pair
    assert ours.encode(text) == theirs.encoding.encode_ordinary(text)
    assert ours.decode(ours.encode(text)) == text


def test_a_character_in_two_tokens_stays_one_unit(pair):
    ours, _ = pair
    tokens = ours.encode("鬱と龍")
    assert len(tokens) > 3
    assert [ours.decode(word) for word in ours.split_words(tokens, spaced=False)] == list("鬱と龍")


@given(st.lists(st.integers(0, 999), min_size=1, max_size=12, unique=True))
def test_a_loop_is_seen_early_and_honest_repeats_are_not(phrase):
    assert not loop_length([1000, *phrase * 3])
    assert loop_length([1000, *phrase * max(4, -(-24 // len(phrase)))])
