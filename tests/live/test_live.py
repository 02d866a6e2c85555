import re
import threading
import tracemalloc

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from scripts.speech_set import FOLDER, error_rate
from tests.support import (
    RATE,
    ROOT,
    THANKS,
    TRAIN,
    TRAIN_WORDS,
    WEATHER,
    WEATHER_WORDS,
    clip,
    join,
    noise,
    python,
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


def transcriber_of(model, **options):
    return LiveTranscriber(model.engine, live_options({"language": "en", **options}), Control())


def dictate(model, audio, guess_every, size=RATE // 10, **options):
    """Never behind the speaker, whatever the machine's speed."""
    transcriber, updates = transcriber_of(model, **options), []
    for index, piece in enumerate(pieces(audio, size), 1):
        updates += transcriber.hear(piece, has_time=index % guess_every == 0)
    return [*updates, *transcriber.flush(is_last=True)]


def fault_audio(name):
    recordings()
    return load_audio(FOLDER.parent / f"faults/{name}.flac")


def flushed(live):
    live.flush()
    updates = []
    for update in live:
        updates.append(update)
        if update.is_flush:
            return updates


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
    transcriber, minute, held = transcriber_of(tiny), noise(60, 0.001), []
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


def test_a_word_that_is_misheard_early_is_not_committed(tiny):
    updates = dictate(tiny, clip(TRAIN), 1)
    assert any(update.tentative.startswith(" Good morning") for update in updates)
    assert words(committed(updates)) == TRAIN_WORDS


@settings(max_examples=5)
@given(st.randoms(use_true_random=True))
def test_each_word_comes_once_whatever_the_blocks_and_the_pace(tiny, random):
    pauses = [random.choice([0.0, 0.3, 0.6, 1.5]) for _ in range(2)]
    audio, start = join(WEATHER, pauses[0], TRAIN, pauses[1], WEATHER), 0
    transcriber, updates, pace = transcriber_of(tiny), [], random.random()
    while start < len(audio):
        size = round(2 ** random.uniform(6, 16))
        updates += transcriber.hear(audio[start : start + size], random.random() < pace)
        start += size
    updates += transcriber.flush(is_last=True)
    # A word may be misheard, which leaves the others in their places.
    heard, said = words(committed(updates)), WEATHER_WORDS + TRAIN_WORDS + WEATHER_WORDS
    assert len(heard) == len(said) and sum(map(str.__ne__, heard, said)) <= 1
    timed = [word for update in updates for word in update.words]
    assert "".join(word.word for word in timed) == committed(updates)
    times = [time for word in timed for time in (word.start, word.end)]
    assert times == sorted(times) and times[-1] <= len(audio) / RATE
    assert not any(update.skipped for update in updates)


def test_no_sentence_vanishes_among_short_pauses(base):
    text = committed(dictate(base, fault_audio("live_sentences"), 1, language="de")).lower()
    for word in ("nacht", "patienten", "gebiete", "restaurierung", "manchmal", "kandidat"):
        assert text.count(word) == 1


def test_speech_that_fills_a_window_without_a_pause(tiny):
    text = committed(dictate(tiny, fault_audio("live_unbroken"), 1, size=12_288)).lower()
    for phrase in ("thriving", "their journey", "the trees", "the velocity", "own judgment"):
        assert text.count(phrase) == 1


def test_an_utterance_that_ends_in_a_loop_is_committed_once(tiny):
    assert committed(dictate(tiny, fault_audio("live_loop"), 1)).count("not met them") == 1


def test_the_first_words_after_a_long_wait_in_noise(tiny):
    (item,) = (item for item in recordings("clean") if "672-122797-0009" in item.path)
    speech, said = load_audio(item.path), words(item.text)
    assert words(committed(dictate(tiny, join(noise(60, 0.001), speech), 5))) == said
    assert words(tiny.transcribe(join(noise(300, 0.001), speech), language="en").text) == said


def test_one_word_that_the_detector_misses(base):
    assert words(committed(dictate(base, fault_audio("one_word"), 1))) == ["okay"]


def test_each_line_of_a_song_has_text_or_is_reported(base):
    song = recordings("songs")[0]
    updates = dictate(base, load_audio(song.path)[: 30 * RATE], 10**6, language=song.language)
    spans = [(s.start, s.end) for update in updates for s in [*update.words, *update.skipped]]
    sung = [start for start, end, _ in song.words if end < 30]
    assert sung and all(any(a - 1.5 < at < b + 1.5 for a, b in spans) for at in sung)


def test_bytes_get_a_true_message_and_word_times_are_there(tiny):
    with tiny.stream(word_timestamps=True, language="en") as live:
        with pytest.raises(AudioError, match=r"not bytes.*np.frombuffer"):
            live.feed(bytes(3200))
        live.feed(join(1, THANKS))
        thank, you = (word for update in flushed(live) for word in update.words)
    assert 1 <= thank.start < you.start < you.end and 0.3 < you.probability <= 1


def test_flush_ends_the_utterance_and_the_stream_goes_on(tiny):
    with tiny.stream(48_000, language="en") as live:
        assert committed(flushed(live)) == ""
        for path, said in ((WEATHER, WEATHER_WORDS), (THANKS, ["thank", "you"])):
            live.feed(soxr.resample(clip(path), RATE, 48_000))
            updates = flushed(live)
            assert words(committed(updates)) == said and updates[-1].is_utterance_end
        live.feed(np.zeros(48_000))
        (last,) = flushed(live)
        assert last.time == pytest.approx(len(join(WEATHER, THANKS, 1)) / RATE, abs=0.001)
        assert not last.committed


def test_a_pause_is_no_full_stop_but_a_sentence_still_ends(base):
    whole = base.transcribe(WEATHER, word_timestamps=True)
    timed = [word for segment in whole.segments for word in segment.words]
    at = round(next(word.start for word in timed if word.word == " cold") * RATE)
    audio = join(clip(WEATHER)[:at], 1.5, clip(WEATHER)[at:], 1.5, THANKS, 1.5)
    updates = dictate(base, audio, 10, dictation=True)
    assert committed(updates) == f"{whole.text} Thank you." and "turn cold" in whole.text
    assert (updates[-2].tentative, updates[-1].committed) == (".", ".")


def test_replacements_and_the_text_around_reach_over_updates(tiny):
    replacements = {"because the weather will turn": "as it is"}
    around = {"text_before": "If you come,", "text_after": "or tonight."}
    updates = dictate(tiny, clip(WEATHER), 1, replacements=replacements, **around)
    assert re.fullmatch(
        r" please bring a warm coat(,? a|\. A)s it is cold this evening ", committed(updates)
    )
    assert sum(bool(update.committed) for update in updates) > 1


def test_each_utterance_is_one_of_the_choices_or_is_reported(tiny):
    choices = ["thank you", "new line"]
    updates = dictate(tiny, join(THANKS, 1.5, WEATHER), 1, choices=choices, dictation=True)
    assert committed(updates) == " thank you" and updates[0].confidence > 0.3
    assert [each.reason for update in updates for each in update.skipped] == ["does not fit"]


def test_the_push_to_talk_program_in_the_docs(tiny_ggml):
    page = (ROOT / "docs/dictation.md").read_text().partition("## A push-to-talk tool")[2]
    program = re.search(r"```python\n(.*?)```", page, re.S)[1]
    typed = python(program, tiny_ggml, WEATHER, THANKS).stdout
    assert re.fullmatch(r"Please bring a warm coat.* this evening\. Thank you\.", typed)
