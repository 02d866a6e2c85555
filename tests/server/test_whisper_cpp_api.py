"""/inference, called as whisper.cpp's README calls its server."""

from itertools import pairwise

import httpx
import numpy as np
import pytest
import srt
import webvtt

from tests.support import THANKS, TRAIN, TRAIN_WORDS, WEATHER, clip, ffmpeg, join, words


def infer(url, file=THANKS, **fields):
    files = {"file": file.read_bytes()}
    return httpx.post(f"{url}/inference", files=files, data=fields, timeout=120).raise_for_status()


def test_formats(url):
    body = infer(url, temperature="0.0", temperature_inc="0.2", response_format="json").json()
    assert list(body) == ["text"] and words(body["text"]) == ["thank", "you"]
    assert infer(url, response_format="text").text == body["text"]
    (cue,) = srt.parse(infer(url, response_format="srt").text)
    assert f" {cue.content}\n" == body["text"]


def test_verbose_json(url):
    body = infer(url, TRAIN, response_format="verbose_json", language="auto").json()
    timed = [word for segment in body["segments"] for word in segment["words"]]
    assert words("".join(word["word"] for word in timed)) == TRAIN_WORDS
    assert body["language"] == body["detected_language"] == "english"
    assert body["language_probabilities"]["en"] == body["detected_language_probability"] > 0.9


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        (
            {"temperature": "0.4", "temperature_inc": "0.3", "beam_size": "-1", "best_of": "2"},
            {"temperature": [0.4, 0.7, 1.0], "beam_size": None, "best_of": 2},
        ),
        (
            {"temperature_inc": "0", "offset_t": "100", "duration": "500", "translate": "true"},
            {"temperature": [0.0], "clip_timestamps": [0.1, 0.6], "task": "translate"},
        ),
        (
            {"prompt": "Hi.", "no_timestamps": "y", "no_speech_thold": "0.7"},
            {"initial_prompt": "Hi.", "without_timestamps": True, "no_speech_threshold": 0.7},
        ),
        (
            {"translate": "no", "no_context": "Yes", "carry_initial_prompt": "n", "diarize": "y"},
            {
                "task": None,
                "condition_on_previous_text": False,
                "carry_initial_prompt": False,
                "diarize": None,
            },
        ),
    ],
)
def test_its_fields_become_options(url, calls, fields, options):
    infer(url, **fields)
    assert {name: calls[0].get(name) for name in options} == options


def test_diarize_labels_the_louder_channel(url, tmp_path):
    left, right = join(THANKS, 4, 0 * clip(WEATHER)), join(0 * clip(THANKS), 4, WEATHER)
    np.stack([left + 0.1 * right, right + 0.1 * left], 1).tofile(tmp_path / "raw")
    raw = ["-f", "f32le", "-ar", 16_000, "-ac", 2, "-i", tmp_path / "raw"]
    call = ffmpeg(*raw, tmp_path / "call.wav")
    first, *others = infer(url, call, diarize="true").json()["text"].splitlines()
    assert first.startswith("(speaker 0) Thank") and others[0].startswith("(speaker 1) Please")
    cues = webvtt.from_string(infer(url, call, diarize="true", response_format="vtt").text)
    assert (cues[0].voice, cues[-1].voice) == ("Speaker0", "Speaker1")
    assert infer(url, diarize="true", response_format="text").text.startswith("(speaker ?) Thank")


def test_max_len_cuts_between_tokens_or_words(url):
    cut = infer(url, TRAIN, max_len="20", split_on_word="true", response_format="srt")
    cues = list(srt.parse(cut.text))
    assert words(" ".join(cue.content for cue in cues)) == TRAIN_WORDS
    assert 15 < max(len(cue.content) for cue in cues) <= 20
    assert all(one.start < one.end <= after.start for one, after in pairwise(cues))
    assert infer(url, max_len="1", split_on_word="1").json()["text"] == " Thank\n you.\n"
    tokens = infer(url, max_len="1", response_format="verbose_json").json()["segments"]
    assert [(each["id"], each["text"]) for each in tokens] == [(0, " Thank"), (1, " you"), (2, ".")]


@pytest.mark.parametrize(
    ("fields", "start"),
    [
        ({"no_speech_thold": "high"}, "no_speech_thold cannot be 'high'"),
        ({"max_speakers": "2"}, "max_speakers needs response_format=diarized_json"),
    ],
)
def test_an_error_names_the_field_that_was_sent(url, fields, start):
    with pytest.raises(httpx.HTTPStatusError) as caught:
        infer(url, **fields)
    error = caught.value.response.json()["error"]
    assert error["message"].startswith(start) and [error["param"]] == list(fields)
