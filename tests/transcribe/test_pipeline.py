"""Whole recordings: nothing invented, nothing lost."""

import tracemalloc
from itertools import pairwise

import jiwer
import numpy as np
import pytest

from scripts.speech_set import error_rate, write_wav
from tests.oracles import openai_tiny
from tests.support import (
    RATE,
    THANKS,
    TRAIN,
    TRAIN_WORDS,
    WEATHER,
    WEATHER_WORDS,
    clip,
    join,
    noise,
    recordings,
    silence,
    words,
)
from whisper_ane import OptionError, load_audio, load_model
from whisper_ane.bundle.ggml import read_ggml
from whisper_ane.decoder.decoding import BatchDecoder

pytestmark = pytest.mark.slow


def times(result):
    return [
        t
        for s in result.segments
        for t in (s.start, *(t for w in s.words for t in (w.start, w.end)), s.end)
    ]


def music(seconds):
    t = np.arange(RATE // 2) / RATE
    notes = 220 * 2 ** (np.random.default_rng(0).choice([0, 2, 4, 7, 9, 12], 2 * seconds) / 12)
    chords = [
        sum(np.sin(2 * np.pi * f * k * t) / k for k in (1, 1.5, 2, 3)) * np.exp(-4 * t)
        for f in notes
    ]
    return 0.2 * np.concatenate(chords).astype(np.float32)


@pytest.fixture
def attempts(monkeypatch):
    """Every request that reaches the decoder, with its temperature."""
    seen, run = [], BatchDecoder.run

    def recording(self, requests, temperature=0.0, *rest):
        seen.extend((request, temperature) for request in requests)
        return run(self, requests, temperature, *rest)

    monkeypatch.setattr(BatchDecoder, "run", recording)
    return seen


@pytest.mark.parametrize(
    "audio",
    [silence(40), noise(20, 0.002), noise(20, 0.3), music(20), silence(0.001)],
    ids=["silence", "faint", "loud", "music", "blip"],
)
def test_no_speech_gives_no_text(base, audio):
    result = base.transcribe(audio)
    assert (result.text, result.segments) == ("", [])


def test_real_noises_and_music_give_no_text(base):
    assert (
        sum(not base.transcribe(item.path, language="en").text for item in recordings("nonspeech"))
        >= 20
    )


@pytest.mark.parametrize(
    "audio", [clip(THANKS)[: int(0.8 * RATE)], join(9, THANKS, 9)], ids=["0.8 s", "alone"]
)
def test_someone_who_says_only_thank_you_is_heard(base, audio):
    assert words(base.transcribe(audio).text) == ["thank", "you"]


def test_quiet_speech_after_loud_speech_is_kept(base):
    assert (
        words(base.transcribe(join(TRAIN, 4, clip(WEATHER) / 300)).text)
        == TRAIN_WORDS + WEATHER_WORDS
    )


def test_speech_on_both_sides_of_a_minute_of_noise(base):
    result = base.transcribe(join(TRAIN, noise(60, 0.05), WEATHER))
    assert words(result.text) == TRAIN_WORDS + WEATHER_WORDS
    assert result.segments[-1].start > 64


@pytest.mark.parametrize("vad", [True, False])
def test_times_after_30_s_of_silence(base, vad):
    result = base.transcribe(join(30, TRAIN), word_timestamps=True, vad=vad)
    assert words(result.text) == TRAIN_WORDS
    assert min(times(result)) >= 30


@pytest.mark.parametrize("seconds", [0.45, 1.93, 3.31])
def test_speech_cut_off_in_mid_word(base, seconds):
    found = times(
        base.transcribe(clip(TRAIN)[: round(seconds * RATE)], word_timestamps=True, language="en")
    )
    assert found == sorted(found) and all(0 <= time <= seconds for time in found)
    assert found or seconds < 1


@pytest.mark.parametrize("vad", [True, False])
def test_75_s_without_timestamps_give_the_same_words(base, vad):
    audio = load_audio(recordings("long")[0].path)[: 75 * RATE]
    timed, plain = (
        " ".join(
            words(base.transcribe(audio, language="en", vad=vad, without_timestamps=flag).text)
        )
        for flag in (False, True)
    )
    assert jiwer.wer(timed, plain) < 0.05


def test_a_chapter_is_accurate_and_the_same_in_any_batch(base):
    item = min(recordings("long"), key=lambda item: item.seconds)
    batched, alone = (base.transcribe(item.path, batch_size=size) for size in (8, 1))
    assert batched == alone
    assert error_rate([item], [batched.text]) < 7


@pytest.mark.parametrize(
    ("seconds", "rate"), [(50, 0), pytest.param(40, 0.02, marks=pytest.mark.lengthy)]
)
def test_no_vad_is_openai_whisper_s_transcribe(exact_tiny, seconds, rate):
    """Mel frames are per window here, so after the first one a close call can go the other way."""
    audio = load_audio(recordings("long")[0].path)[: seconds * RATE]
    options = {"language": "en", "temperature": 0.0, "initial_prompt": "A story."}
    expected = openai_tiny().transcribe(audio, fp16=False, **options)
    found = exact_tiny.transcribe(audio, vad=False, **options)
    assert found.keys() == expected.keys()
    assert found["segments"][0].keys() == expected["segments"][0].keys()
    ours, theirs = (
        [s["tokens"] for s in r["segments"] if not s["seek"]] for r in (found, expected)
    )
    assert ours == theirs
    assert found["segments"][-1]["seek"] == expected["segments"][-1]["seek"] > 0
    assert jiwer.wer(expected["text"], found["text"]) <= rate


def test_words_and_their_probabilities_are_openai_whisper_s(exact_tiny):
    audio, options = clip(TRAIN), {"language": "en", "word_timestamps": True}
    expected = openai_tiny().transcribe(audio.copy(), fp16=False, **options)
    found = exact_tiny.transcribe(audio, vad=False, **options)
    ours, theirs = ([w for s in r["segments"] for w in s["words"]] for r in (found, expected))
    assert [word["word"] for word in ours] == [word["word"] for word in theirs]
    pairs = list(zip(ours, theirs, strict=True))
    assert np.median([abs(a["start"] - b["start"]) for a, b in pairs]) < 0.1
    assert np.median([abs(a["probability"] - b["probability"]) for a, b in pairs]) < 0.02


def test_japanese_words_are_whole_characters(base):
    for item in [item for item in recordings("languages") if item.language == "ja"][:3]:
        result = base.transcribe(item.path, language="Japanese", word_timestamps=True)
        found = [word.word for segment in result.segments for word in segment.words]
        assert (
            len(found) > 2
            and all(found)
            and "".join(found) == result.text
            and "\ufffd" not in result.text
        )


def test_languages_are_detected_limited_and_translated(base):
    german = load_audio(
        max(
            (i for i in recordings("languages") if i.language == "de"), key=lambda i: i.seconds
        ).path
    )
    assert base.detect_language(join(40, german))[0] == "de"
    assert base.transcribe(german, language=["NL", "Swedish"]).language in ("nl", "sv")
    mixed = base.transcribe(join(TRAIN, 5, german), multilingual=True)
    assert (mixed.segments[0].language, mixed.segments[-1].language) == ("en", "de")
    assert {"the", "is", "a", "to", "of", "and"} & set(
        words(base.transcribe(german, task="translate").text)
    )


def test_clip_timestamps(tiny):
    result = tiny.transcribe(join(TRAIN, 5, WEATHER, 5, TRAIN), clip_timestamps="8,17")
    assert words(result.text) == WEATHER_WORDS
    assert 8 <= min(times(result)) <= max(times(result)) <= 17


def test_separate_channels_are_labelled_and_merged_in_time(tiny):
    left, right = join(6, TRAIN), join(WEATHER, 9)
    result = tiny.transcribe(np.stack([left, right[: len(left)]], 1), channels="separate")
    assert [(s.channel, words(s.text)) for s in result.segments] == [
        (2, WEATHER_WORDS),
        (1, TRAIN_WORDS),
    ]
    assert result.text.startswith("[Channel 2] Please")


@pytest.mark.parametrize(
    ("options", "second_prompt"),
    [
        ({}, ["hello", *TRAIN_WORDS]),
        ({"beam_size": 1}, ["hello"]),
        ({"condition_on_previous_text": False}, ["hello"]),
        ({"condition_on_previous_text": True}, ["hello", *TRAIN_WORDS]),
    ],
)
def test_what_each_window_is_prompted_with(tiny, attempts, options, second_prompt):
    tiny.transcribe(join(TRAIN, 5, WEATHER), initial_prompt="Hello.", **options)
    decode = tiny.engine.decoder.tokenizer.decode
    assert [words(decode(request.prompt)) for request, _ in attempts] == [["hello"], second_prompt]


def test_unlikely_text_gets_the_full_window_and_then_climbs_the_temperatures(tiny, attempts):
    tiny.transcribe(TRAIN, temperature=(0, 0.3, 0.6), logprob_threshold=0)
    found = [(request.window.is_short, temperature) for request, temperature in attempts]
    assert found == [(True, 0), (False, 0), (False, 0.3), (False, 0.6)]


def test_repetitive_text_climbs_the_temperatures_without_vad(tiny, attempts):
    tiny.transcribe(TRAIN, temperature=(0, 0.3, 0.6), compression_ratio_threshold=0.1, vad=False)
    assert [temperature for _, temperature in attempts] == [0, 0.3, 0.6]


def test_no_speech_threshold(tiny):
    assert not tiny.transcribe(TRAIN, no_speech_threshold=0, logprob_threshold=0).text


def test_a_loop_is_stopped_early_retried_and_kept_out_of_later_prompts(tiny, attempts, monkeypatch):
    kernels, steps = tiny.engine.decoder.network.kernels, []
    choose = kernels.choose

    def stuck_until_hot(x, vocabulary, masks, count=1, temperature=0, draws=()):
        is_search = bool(masks.suppressed)  # and not the look at the chance of no speech
        if not is_search or temperature >= 0.6 or attempts[-1][0].start > 5 * RATE:
            return choose(x, vocabulary, masks, count, 0, ())
        steps.append(len(attempts))
        return [[440 + len(steps) % 2]], [[-0.1]]

    monkeypatch.setattr(kernels, "choose", stuck_until_hot)
    result = tiny.transcribe(join(TRAIN, 5, WEATHER), condition_on_previous_text=True)
    assert words(result.text) == TRAIN_WORDS + WEATHER_WORDS
    assert steps.count(1) < 30 and result.segments[0].temperature == 0.6
    assert not attempts[-1][0].prompt


@pytest.mark.parametrize("vad", [True, False])
def test_speech_after_an_early_end_is_not_skipped(tiny, vad):
    assert (
        words(tiny.transcribe(join(TRAIN, 1, WEATHER), sample_len=24, vad=vad).text)
        == TRAIN_WORDS + WEATHER_WORDS
    )


@pytest.mark.parametrize(
    ("alike", "vad"), [(188, True), (188, False), (50364, True), (50364, False)]
)
def test_a_fine_tune_that_lost_its_timestamps_covers_a_long_recording(
    tiny_ggml, tmp_path, alike, vad
):
    """Every timestamp gets the embedding of a token that is never said, or of the first one."""
    data = bytearray(tiny_ggml.read_bytes())
    rows = read_ggml(memoryview(data)).tensors["decoder.token_embedding.weight"].data
    rows[50364:] = rows[alike]
    (tmp_path / "ggml.bin").write_bytes(data)
    item = recordings("long")[0]
    result = load_model(tmp_path / "ggml.bin", "cpu").transcribe(item.path, language="en", vad=vad)
    assert error_rate([item], [result.text]) < 8


@pytest.mark.parametrize("seconds", [4, 20])
def test_opening_silence_is_not_taken_for_lost_timestamps(tiny, seconds):
    result = tiny.transcribe(join(seconds, THANKS, 1, TRAIN), vad=False, no_speech_threshold=None)
    assert tiny.engine.decoder.tokenizer.is_timestamp(result.segments[0].tokens[0])


def test_implausible_text_between_silences_can_be_dropped(tiny):
    options = {
        "vad": False,
        "word_timestamps": True,
        "language": "en",
        "no_speech_threshold": None,
        "temperature": 0,
    }
    assert tiny.transcribe(noise(20, 0.001), **options).text
    assert not tiny.transcribe(noise(20, 0.001), hallucination_silence_threshold=2, **options).text
    assert (
        words(tiny.transcribe(join(3, TRAIN, 3), hallucination_silence_threshold=2, **options).text)
        == TRAIN_WORDS
    )


@pytest.mark.lengthy
def test_three_hours_take_flat_memory(tiny, tmp_path):
    path, peaks = write_wav(tmp_path / "long.wav", clip(TRAIN)), []
    speech = path.read_bytes()[44:]
    for minutes in ((1, 2, 3), (180,)):  # both runs have all the windows that vote on the language
        with path.open("r+b") as file:  # a sparse file, as a recorder that never closed it leaves
            for minute in minutes:
                file.seek(44 + minute * 60 * RATE * 2)
                file.write(speech)
        tracemalloc.start()
        result = tiny.transcribe(path, batch_size=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert words(result.text) == TRAIN_WORDS * 5 and result.segments[-1].start >= 3 * 3600
    assert peaks[1] < 1.1 * peaks[0]
    assert all(a.end <= b.start for a, b in pairwise(result.segments))


@pytest.mark.parametrize(
    "options",
    [
        {"clip_timestamps": "5,2"},
        {"temperature": []},
        {"channels": "both"},
        {"hotwords": 5},
        {"word_timestamp": True},
    ],
)
def test_wrong_options(tiny, options):
    with pytest.raises(OptionError, match=next(iter(options))):
        tiny.transcribe(TRAIN, **options)
