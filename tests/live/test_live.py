import threading
import tracemalloc

import numpy as np
import pytest
import soxr

from scripts.speech_set import error_rate
from tests.support import (
    RATE,
    TRAIN,
    TRAIN_WORDS,
    WEATHER,
    WEATHER_WORDS,
    clip,
    join,
    noise,
    recordings,
    until,
    words,
)
from whisper_ane import AudioError, OptionError, load_audio
from whisper_ane.common.control import Control
from whisper_ane.live.options import live_options
from whisper_ane.live.transcriber import LiveTranscriber

pytestmark = pytest.mark.slow


def pieces(audio, size=RATE // 10):
    return (audio[at : at + size] for at in range(0, len(audio), size))


def dictate(model, audio, guess_every, **options):
    """Never behind the speaker, whatever the machine's speed."""
    transcriber = LiveTranscriber(
        model.engine, live_options({"language": "en", **options}), Control()
    )
    updates = []
    for index, piece in enumerate(pieces(audio), 1):
        updates += transcriber.hear(piece, has_time=index % guess_every == 0)
    return [*updates, *transcriber.flush(is_last=True)]


def committed(updates):
    return "".join(update.committed for update in updates)


def test_words_are_committed_during_an_utterance_which_ends_at_its_pause(base):
    updates = dictate(base, join(TRAIN, 1.5, WEATHER), 7)
    assert words(committed(updates)) == TRAIN_WORDS + WEATHER_WORDS
    first_end = next(index for index, update in enumerate(updates) if update.is_utterance_end)
    assert words(committed(updates[: first_end + 1])) == TRAIN_WORDS
    assert committed(updates[:first_end]) and all(
        update.tentative for update in updates[2:first_end]
    )


def test_a_chapter_in_100_ms_pieces_is_nearly_as_good_as_the_file(base):
    item = min(recordings("long"), key=lambda item: item.seconds)
    live = committed(dictate(base, load_audio(item.path), 30))
    assert error_rate([item], [live]) <= error_rate([item], [base.transcribe(item.path).text]) + 1.5


@pytest.mark.parametrize("size", [37, 4800, 10**7])
def test_pieces_of_any_size_at_any_rate(tiny, size):
    audio = soxr.resample(join(TRAIN, 1.5, WEATHER), RATE, 48_000)
    with tiny.stream(sample_rate=48_000) as live:
        for piece in pieces(np.stack([audio, audio], 1), size):
            live.feed(piece)
        live.finish()
        assert words(committed(live)) == TRAIN_WORDS + WEATHER_WORDS


def test_behind_the_speaker_it_skips_guesses_and_no_audio(tiny, monkeypatch):
    submit, calls, gate = tiny.engine.submit_window, [], threading.Event()
    monkeypatch.setattr(
        tiny.engine, "submit_window", lambda *a: calls.append(gate.wait()) or submit(*a)
    )
    with tiny.stream(language="en") as live:
        buffer = np.zeros(RATE // 10, np.float32)  # an audio callback reuses its own
        for piece in pieces(join(TRAIN, 1.5, WEATHER, 1.5, TRAIN)):
            buffer[: len(piece)] = piece
            live.feed(buffer[: len(piece)])
        live.finish()
        gate.set()
        assert words(committed(live)) == TRAIN_WORDS + WEATHER_WORDS + TRAIN_WORDS
    assert len(calls) <= 4


def test_an_hour_takes_flat_memory(tiny):
    transcriber, minute, held = (
        LiveTranscriber(tiny.engine, live_options({"language": "en"}), Control()),
        noise(60, 0.001),
        [],
    )
    tracemalloc.start()
    for index in range(60):
        for piece in pieces(join(WEATHER, minute) if index % 10 == 0 else minute, 5 * RATE):
            list(transcriber.hear(piece))
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] < held[9] + 200_000


def test_a_piece_with_nan_is_silence_and_a_finished_stream_takes_no_more(tiny, caplog):
    with tiny.stream() as live:
        for piece in (clip(TRAIN), np.float32([0, np.nan]), join(1.5, WEATHER)):
            live.feed(piece)
        live.finish()
        assert words(committed(live)) == TRAIN_WORDS + WEATHER_WORDS
        assert "NaN" in caplog.text
        with pytest.raises(AudioError, match="finished"):
            live.feed(clip(TRAIN))


def test_an_error_reaches_the_reader(tiny):
    with tiny.stream(suppress_tokens=range(tiny.dimensions.n_vocab)) as live:
        live.feed(clip(TRAIN))
        live.finish()
        with pytest.raises(OptionError, match="No token"):
            list(live)


def test_closing_drops_a_backlog(tiny):
    with tiny.stream(language="en") as live:
        live.feed(join(*[TRAIN, 1] * 200))
        next(iter(live))
    assert len(words(committed(live))) < 20 * len(TRAIN_WORDS)


def test_speech_after_the_token_limit_is_decoded_too(tiny):
    updates = dictate(tiny, join(TRAIN, WEATHER), 10**6, sample_len=20, pause=2)
    assert words(committed(updates)) == TRAIN_WORDS + WEATHER_WORDS


def test_poll_does_not_wait_and_cancel_ends_the_stream(tiny):
    cancel = threading.Event()
    with tiny.stream(cancel=cancel) as live:
        assert live.poll() == []
        live.feed(join(WEATHER, 2))
        assert words(committed(until(live.poll))) == WEATHER_WORDS
        cancel.set()
        assert list(live) == []


def test_a_word_that_is_misheard_early_stays_and_the_rest_is_right(tiny, base):
    """For its first seconds, tiny takes "The morning" for "Good morning"."""
    first, *rest = words(committed(dictate(tiny, clip(TRAIN), 1)))
    assert first in ("the", "good") and rest == TRAIN_WORDS[1:]
    assert words(committed(dictate(base, clip(TRAIN), 1))) == TRAIN_WORDS
