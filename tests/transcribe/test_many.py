"""Batches that span files."""

from dataclasses import replace
from itertools import count, islice

import pytest

from tests.support import THANKS, TRAIN, WEATHER, join, silence, words
from whisper_ane import AudioError
from whisper_ane.decoder.decoding import BatchDecoder
from whisper_ane.encoder.base import Underway
from whisper_ane.transcribe.planners import PausePlanner


def test_many_equal_one_after_another_and_a_bad_one_stops_nothing(tiny, tmp_path, monkeypatch):
    (tmp_path / "broken.mp3").write_bytes(b"not audio")
    good = [TRAIN, silence(2), join(WEATHER, 5, TRAIN), THANKS, WEATHER]
    expected = [tiny.transcribe(audio, word_timestamps=True) for audio in good]
    inputs = [*good[:2], tmp_path / "broken.mp3", *good[2:], tmp_path / "missing.wav"]
    batches, run = [], BatchDecoder.run
    monkeypatch.setattr(
        BatchDecoder, "run", lambda s, r, *a: batches.append(len(r)) or run(s, r, *a)
    )

    sources, outcomes = zip(*tiny.transcribe_many(inputs, word_timestamps=True), strict=True)
    assert all(source is given for source, given in zip(sources, inputs, strict=True))
    assert [each for each in outcomes if not isinstance(each, AudioError)] == expected
    assert "broken.mp3" in str(outcomes[2]) and "missing.wav" in str(outcomes[-1])
    assert max(batches) >= 4


def test_an_endless_supply_is_read_only_a_little_ahead(tiny):
    taken = count()
    inputs = (THANKS for _ in taken)
    assert len(list(islice(tiny.transcribe_many(inputs, batch_size=2), 5))) == 5
    assert next(taken) <= 5 + 2 * 2


def test_an_encoder_that_works_ahead_has_each_file_s_next_window_during_a_batch(tiny, monkeypatch):
    encoder, run, batches, waits = tiny.engine.encoder, BatchDecoder.run, [], []
    submit = encoder.submit

    def submit_and_count(*given):
        pending, submitted = submit(*given), len(batches)
        return lambda: waits.append(len(batches) - submitted) or pending()

    monkeypatch.setattr(encoder, "works_ahead", True)
    monkeypatch.setattr(encoder, "submit", submit_and_count)
    monkeypatch.setattr(BatchDecoder, "run", lambda *given: batches.append(1) or run(*given))
    audio = join(TRAIN, 6, WEATHER, 6, TRAIN, 6, WEATHER)
    list(tiny.transcribe_many([audio] * 3, language="en", batch_size=3))
    assert waits[-12:] == [0] * 3 + [1] * 9


@pytest.fixture
def batches(tiny, monkeypatch):
    """The size of each, with an encoder that claims to work ahead."""
    run, sizes = BatchDecoder.run, []

    def run_and_count(self, requests, *settings):
        sizes.append(len(requests))
        return run(self, requests, *settings)

    monkeypatch.setattr(tiny.engine.encoder, "works_ahead", True)
    monkeypatch.setattr(BatchDecoder, "run", run_and_count)
    return sizes


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, 3), ({"initial_prompt": "Trains."}, 3), ({"prefix": "The"}, 1)],
)
def test_the_first_window_shares_a_batch_unless_its_text_leads(tiny, batches, options, expected):
    audio = join(TRAIN, 6, WEATHER, 6, TRAIN)
    options = {"language": "en", "beam_size": 1, **options}
    result = tiny.transcribe(audio, **options)
    assert batches[0] == expected
    assert result == tiny.transcribe(audio, batch_size=1, **options)


def test_no_window_is_retried_for_a_style_that_the_first_text_shows_to_be_beyond_the_model(
    tiny, batches, monkeypatch
):
    run = BatchDecoder.run

    def bare(*given):
        return [replace(result, text=" ".join(words(result.text))) for result in run(*given)]

    monkeypatch.setattr(BatchDecoder, "run", bare)
    tiny.transcribe(join(TRAIN, 6, TRAIN, 6, TRAIN), language="en", beam_size=1)
    assert batches == [3, 1]


def test_the_first_and_the_last_batches_do_not_wait_for_a_slow_encoder(tiny, batches, monkeypatch):
    submit, submitted = tiny.engine.encoder.submit, count()

    def submit_slowly(*given):
        done_after = [9, 1, 1, 2][next(submitted)]  # batches
        return Underway(submit(*given), lambda: len(batches) >= done_after)

    audio = join(TRAIN, 6, WEATHER, 6, TRAIN, 6, WEATHER)
    options = {"language": "en", "beam_size": 1}
    expected = tiny.transcribe(audio, **options)
    batches.clear()
    monkeypatch.setattr(tiny.engine.encoder, "submit", submit_slowly)
    assert tiny.transcribe(audio, **options) == expected
    assert batches == [1, 2, 1]


def test_a_batch_waits_until_it_is_full_while_the_encoder_has_more_to_do(
    tiny, batches, monkeypatch
):
    submit = tiny.engine.encoder.submit
    monkeypatch.setattr(
        tiny.engine.encoder, "submit", lambda *given: Underway(submit(*given), lambda: False)
    )
    audio = join(*[TRAIN, 6] * 5)
    tiny.transcribe(audio, language="en", beam_size=1, batch_size=2)
    assert batches == [1, 2, 1, 1]


def test_an_encoder_that_works_ahead_has_a_window_before_the_next_is_planned(tiny, monkeypatch):
    encoder, plan, events = tiny.engine.encoder, PausePlanner.next_window, []
    submit = encoder.submit
    monkeypatch.setattr(encoder, "works_ahead", True)
    monkeypatch.setattr(encoder, "submit", lambda *given: events.append("submit") or submit(*given))
    monkeypatch.setattr(PausePlanner, "next_window", lambda it: events.append("plan") or plan(it))
    tiny.transcribe(join(TRAIN, 6, WEATHER, 6, TRAIN), language="en", beam_size=1)
    assert events[:6] == ["plan", "submit"] * 3
