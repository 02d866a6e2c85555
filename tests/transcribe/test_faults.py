"""Recordings that make Whisper lose speech, or change its language, script or style."""

import json
import logging
from dataclasses import replace
from itertools import groupby

import jiwer
import numpy as np
import pytest
from whisper.normalizers import BasicTextNormalizer

from tests.support import (
    RATE,
    THANKS,
    TRAIN,
    TRAIN_WORDS,
    WEATHER,
    WEATHER_WORDS,
    clip,
    fault,
    join,
    noise,
    recordings,
    words,
)
from whisper_ane import OptionError, load_audio, render
from whisper_ane.bundle.stock import is_turbo
from whisper_ane.common.control import Control
from whisper_ane.decoder import decoding
from whisper_ane.transcribe import style

pytestmark = pytest.mark.slow
normalize = BasicTextNormalizer()


def compare(truth, text):
    return jiwer.process_words(normalize(truth), normalize(text))


def share_found(truth, text):
    return compare(truth, text).hits / len(normalize(truth).split())


@pytest.mark.parametrize("name", ["quiet_speaker", "rumble"])
def test_speech_that_is_hard_to_hear(base, name):
    path, truth = fault(name)
    result = base.transcribe(path)
    assert share_found(truth, result.text) >= 0.85
    assert not result.skipped


@pytest.mark.parametrize("hertz", [0, 50, 60])
def test_speech_under_an_offset_or_a_hum(base, hertz):
    speech = join(1, TRAIN, 1, WEATHER) / 50
    hum = 0.5 * np.cos(2 * np.pi * hertz * np.arange(len(speech)) / RATE, dtype=np.float32)
    assert words(base.transcribe(speech + hum).text) == TRAIN_WORDS + WEATHER_WORDS


def test_the_language_is_not_that_of_the_first_sentence_alone(base):
    path, truth = fault("opening_language")
    result = base.transcribe(path)
    assert result.language == base.detect_language(path)[0] == "en"
    assert share_found(truth, result.text) >= 0.8


def test_each_sentence_is_in_its_own_language(base):
    path, truth = fault("two_languages")
    result = base.transcribe(path, multilingual=True)
    changes = [s.language for s in result.segments]
    assert [a for a, b in zip(changes, [*changes[1:], ""], strict=True) if a != b] == [
        "en",
        "es",
    ] * 4
    assert share_found(truth, result.text) >= 0.85


def test_a_change_of_language_is_followed(base):
    result = base.transcribe(fault("language_change")[0])
    assert result.language == "en"
    assert all(s.language == ("en" if s.start < 75 else "de") for s in result.segments)
    assert "absolute Mehrheit" in result.text and "Zustand des Patienten" in result.text


def test_a_change_inside_a_window_is_followed_unless_one_language_is_asked_for(base):
    german = load_audio(fault("language_change")[0])[79 * RATE : 87 * RATE]
    audio = join(TRAIN, 0.5, WEATHER, german, TRAIN)
    result = base.transcribe(audio)
    assert [code for code, _ in groupby(s.language for s in result.segments)] == ["en", "de", "en"]
    assert "kommt es zur Stichwahl" in result.text and words(result.text)[-5:] == TRAIN_WORDS[-5:]
    assert {s.language for s in base.transcribe(audio, multilingual=False).segments} == {None}


def test_an_accent_is_no_change_of_language(base):
    audio = join(*(p for item in recordings("accented")[::10] for p in (load_audio(item.path), 1)))
    assert {segment.language for segment in base.transcribe(audio).segments} == {"en"}


def test_a_sentence_that_is_said_five_times(base):
    assert base.transcribe(fault("repeats")[0]).text.count("the picture was gone") == 5


@pytest.mark.parametrize(("index", "pause"), [(3, 0.3), (21, 1), (47, 6)])
def test_other_speakers_who_say_a_sentence_five_times(base, index, pause):
    audio = load_audio(recordings("timed")[index].path)
    once = words(base.transcribe(audio, language="en").text)
    found = words(base.transcribe(join(*[audio, pause] * 5), language="en").text)
    assert jiwer.wer(" ".join(once * 5), " ".join(found)) < 0.1


def test_one_faint_word_that_the_detector_misses(base):
    assert words(base.transcribe(fault("one_word")[0]).text) == ["okay"]


def test_a_short_sung_phrase_gives_text_or_a_skip(base):
    item = recordings("songs")[0]
    start = round(item.words[0][0] * RATE)
    result = base.transcribe(join(4, load_audio(item.path)[start : start + RATE * 3 // 2], 4))
    assert any(each.start < 5 < each.end for each in [*result.segments, *result.skipped])


def recording_named(part, name):
    return next(item for item in recordings(name) if part in item.path)


def test_sentences_that_the_decoder_jumps_over_are_heard(base):
    result = base.transcribe(recording_named("4f179504", "calls").path, language="en")
    assert "would you like to" in result.text and "repeat that for me" in result.text
    assert "great day" in result.text or any(each.end > 40 for each in result.skipped)


def test_gaps_that_hold_only_um_cost_no_window(base, caplog):
    audio = load_audio(recording_named("GAS0001", "consultations").path)[: 260 * RATE]
    with caplog.at_level(logging.DEBUG, "whisper_ane.transcribe"):
        result = base.transcribe(audio, language="en", beam_size=1)  # which leaves most ums out
    assert caplog.text.count("the probe hears only") >= 3
    assert result.timings.windows == caplog.text.count("first attempt") + caplog.text.count(
        "the probe hears words"
    )


@pytest.mark.parametrize("pause", [0.3, 16])  # a short window, and a full one
def test_a_window_that_is_ended_early_hides_its_later_words(base, pause):
    first = join(TRAIN, pause)
    window = base.engine.submit(join(first, WEATHER), Control(), short=True, merge=True)()
    assert window.is_short == (pause < 1)
    ended = base.engine.decoder.ended_at(window, len(first) / RATE)
    whole, heard = (words(base.decode(w, without_timestamps=True).text) for w in (window, ended))
    assert whole == TRAIN_WORDS + WEATHER_WORDS
    assert heard[: len(TRAIN_WORDS)] == TRAIN_WORDS and WEATHER_WORDS[-1] not in heard


def test_no_subtitler_s_credit_replaces_speech(base):
    item = recording_named("ru_18943821", "languages")
    text = base.transcribe(item.path, language="ru").text
    assert jiwer.cer(normalize(item.text), normalize(text)) < 0.2 and "убтитр" not in text


def test_what_leaks_between_channels_is_said_once(base):
    result = base.transcribe(fault("channel_bleed")[0], channels="separate")
    assert [segment.channel for segment in result.segments] == [1, 2] * 3
    assert len({segment.text for segment in result.segments}) == 6


@pytest.mark.parametrize(
    ("prompt", "scripts"),
    [("以下是普通话的句子。", [{"simplified"}]), (None, [{"simplified"}, {"traditional"}])],
)
def test_one_script_holds_through_a_recording(base, prompt, scripts):
    result = base.transcribe(fault("chinese_script")[0], initial_prompt=prompt)
    assert len(result.segments) >= 8
    assert {style.writing_system_of(segment.text) for segment in result.segments} - {
        None
    } in scripts
    assert not prompt or not set(result.text) & set("這個從國們學電運業為")


@pytest.mark.parametrize("hotwords", [["OKR", "NoSQL"], "OKR\nNoSQL\r\nKubernetes\n"])
def test_hotwords_do_not_replace_what_was_said(base, hotwords):
    assert words(base.transcribe(fault("short_reply")[0], hotwords=hotwords).text) == ["okay"]
    assert words(base.transcribe(THANKS, hotwords=hotwords).text) == ["thank", "you"]
    assert words(base.transcribe(TRAIN, hotwords=hotwords).text) == TRAIN_WORDS


def test_hotwords_mend_rare_names(base):
    audio = load_audio(recordings("long")[0].path)[: 100 * RATE]
    plain, helped = (base.transcribe(audio, hotwords=h).text for h in (None, "Chingachgook,Uncas"))
    assert helped.count("Chingachgook") == 2 > plain.count("Chingachgook")


def test_songs_are_heard_and_the_rest_is_named(base):
    dropped = 0
    for item in recordings("songs"):
        result = base.transcribe(item.path, language=item.language)
        dropped += compare(item.text, result.text).deletions
        stretches = [*result.segments, *result.skipped]
        named = [any(s.start - 2 <= at <= s.end + 2 for s in stretches) for at, *_ in item.words]
        assert np.mean(named) >= 0.97
    assert dropped <= 53  # of 735


def test_noise_is_listed_as_skipped_and_silence_is_not(base, caplog):
    with caplog.at_level(logging.DEBUG, "whisper_ane"):
        result = base.transcribe(join(TRAIN, 40, noise(20, 0.1), 40, WEATHER), language="en")
    assert words(result.text) == TRAIN_WORDS + WEATHER_WORDS
    seconds = len(clip(TRAIN)) / RATE + 40
    assert result.skipped[0].start <= seconds and result.skipped[-1].end >= seconds + 20
    assert sum(each.end - each.start for each in result.skipped) < 23
    assert json.loads(render(result, "json"))["skipped"] == result.skipped
    assert f"skip as {result.skipped[0].reason}: " in caplog.text


def test_a_model_that_drops_its_style_without_a_prompt_keeps_it(tiny, monkeypatch):
    """As large-v3-turbo does in a window that begins in the middle of a sentence."""
    run, tokenizer = decoding.BatchDecoder.run, tiny.tokenizer

    def bare(result):
        text = " " + " ".join(words(result.text))
        tokens = tokenizer.encode(text)
        return replace(result, text=text, tokens=tokens, token_logprobs=[-0.1] * len(tokens))

    def like_turbo(self, requests, *settings):
        results = zip(requests, run(self, requests, *settings), strict=True)
        return [bare(r) if request.start and not request.prompt else r for request, r in results]

    monkeypatch.setattr(decoding.BatchDecoder, "run", like_turbo)
    audio = join(TRAIN, 6, WEATHER, 6, TRAIN, 6, WEATHER)
    result = tiny.transcribe(audio, language="en", beam_size=1)  # which sees no earlier text
    assert words(result.text) == 2 * (TRAIN_WORDS + WEATHER_WORDS)
    assert all(s.text[1].isupper() and s.text.endswith(".") for s in result.segments)
    assert result == tiny.transcribe(audio, language="en", beam_size=1, batch_size=1)


def test_turbo_refuses_to_translate_before_any_work(tiny, monkeypatch):
    turbo = {"n_audio_state": 1280, "n_audio_head": 20, "n_text_head": 20}
    turbo |= {"n_vocab": 51866, "n_text_state": 1280, "n_text_layer": 4}
    assert is_turbo(replace(tiny.dimensions, **turbo)) and not is_turbo(tiny.dimensions)
    monkeypatch.setattr(decoding, "is_turbo", lambda dimensions: True)
    with pytest.raises(OptionError, match="not trained to translate"):
        tiny.segments("missing.wav", task="translate")
