"""/inference, called as whisper.cpp's README calls its server."""

import httpx
import pytest
import srt

from tests.support import THANKS, TRAIN, TRAIN_WORDS, words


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
            {"prompt": "Hi.", "no_timestamps": "1", "no_speech_thold": "0.7", "max_len": "20"},
            {"initial_prompt": "Hi.", "without_timestamps": True, "no_speech_threshold": 0.7},
        ),
    ],
)
def test_its_fields_become_options(url, calls, fields, options):
    infer(url, **fields)
    assert {name: calls[0].get(name) for name in options} == options
