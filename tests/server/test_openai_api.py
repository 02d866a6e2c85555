"""The official client against the HTTP routes."""

import math

import httpx
import openai
import pytest
import srt
import webvtt
from openai.types import audio as types

from scripts.speech_set import write_wav
from tests.server.support import ask
from tests.support import THANKS, TRAIN, TRAIN_WORDS, WEATHER, WEATHER_WORDS, join, silence, words
from whisper_ane.common.errors import CoreMLError
from whisper_ane.server.fields import OPTION_FIELDS

THANKS_WORDS = ["thank", "you"]
READERS = {
    "srt": lambda text: " ".join(cue.content for cue in srt.parse(text)),
    "vtt": lambda text: " ".join(cue.text for cue in webvtt.from_string(text)),
    "text": str,
    "json": lambda answer: types.Transcription.model_validate(answer.to_dict()).text,
    "verbose_json": lambda answer: types.TranscriptionVerbose.model_validate(answer.to_dict()).text,
}
EVENT_TYPES = {
    "transcript.text.delta": types.TranscriptionTextDeltaEvent,
    "transcript.text.segment": types.TranscriptionTextSegmentEvent,
    "transcript.text.done": types.TranscriptionTextDoneEvent,
}


def streamed(client, file, **options):
    events = ask(client, file, stream=True, **options)
    return [EVENT_TYPES[event.type].model_validate(event.to_dict()) for event in events]


@pytest.mark.parametrize("format", READERS)
def test_every_format_whole_and_streamed(client, format):
    assert words(READERS[format](ask(client, response_format=format))) == TRAIN_WORDS
    *deltas, done = streamed(client, THANKS, response_format=format)
    assert "".join(event.delta for event in deltas) == done.text
    assert words(done.text) == THANKS_WORDS
    if format in ("srt", "vtt"):
        assert READERS[format](getattr(done, format)) == done.text
    if format == "verbose_json":
        assert done.segments[0]["end"] <= done.duration


def test_whisper_1_does_not_stream(url):
    fields = {"model": "whisper-1", "stream": "true"}
    answer = httpx.post(
        f"{url}/v1/audio/transcriptions", files={"file": THANKS.read_bytes()}, data=fields
    )
    assert words(answer.json()["text"]) == THANKS_WORDS


def test_translation(client, calls):
    assert words(client.audio.translations.create(file=TRAIN, model="tiny").text) == TRAIN_WORDS
    assert calls[0]["task"] == "translate"


@pytest.mark.parametrize(
    ("given", "options"),
    [
        ({"model": "gpt-transcribe"}, {}),
        ({"model": "Systran/faster-whisper-small", "temperature": 0, "prompt": ""}, {}),
        ({"chunking_strategy": "auto"}, {}),
        ({"chunking_strategy": {"type": "server_vad"}}, {}),
        ({"language": "en-US"}, {"language": ["en"]}),
        ({"languages": ["nb", "fil", "en_GB"]}, {"language": ["no", "tl", "en"]}),
        ({"keywords": ["Acme, Inc.", "OKR"]}, {"hotwords": ["Acme, Inc.", "OKR"]}),
        ({"prompt": "News.", "temperature": 0.1}, {"initial_prompt": "News.", "temperature": 0.1}),
        (
            {"extra_body": {"beam_size": 2, "hotwords": "OKR, KPI", "multilingual": False}},
            {"beam_size": 2, "hotwords": ["OKR", "KPI"], "multilingual": False},
        ),
        (
            {"extra_body": {"clip_timestamps": [0, 0.9]}},
            {"clip_timestamps": [0, 0.9]},
        ),
    ],
)
def test_each_field_reaches_the_model_and_gives_text(client, calls, caplog, given, options):
    assert words(ask(client, THANKS, **given).text) == THANKS_WORDS
    del calls[0]["cancel"]
    assert calls == [{"task": "transcribe", **options}]
    assert not [record for record in caplog.records if record.name.startswith("whisper_ane.server")]


def test_listed_languages_that_the_model_lacks_are_left_out(client, calls, caplog):
    for languages in (["xx", "en", "yue", "ig-NG"], ["xx"]):
        assert words(ask(client, THANKS, languages=languages).text) == THANKS_WORDS
    assert [call.get("language") for call in calls] == [["en"], None]
    assert caplog.text.count("'xx', which the model lacks") == 1


def test_a_field_without_effect_is_logged_once(client, calls, caplog):
    for _ in range(2):
        answer = ask(
            client,
            THANKS,
            chunking_strategy={"type": "server_vad", "threshold": 0.4},
            known_speaker_names=["Ana"],
            known_speaker_references=["data:audio/wav;base64," + "A" * 2_000_000],
            extra_body={"colour": "blue", "speaker_model": "model.onnx"},
        )
        assert words(answer.text) == THANKS_WORDS
    for name in ("chunking_strategy[threshold]", "known_speaker_names", "colour", "speaker_model"):
        assert caplog.text.count(f"'{name}', which has no effect") == 1
    assert set(calls[0]) == {"cancel", "task"}


@pytest.mark.parametrize("rules", [{"thank": "bless", "um": ""}, '{"thank": "bless", "um": ""}'])
def test_typed_text_fits_between_the_text_around_it(client, calls, rules):
    fields = {"text_before": "And so", "text_after": "very much.", "replacements": rules}
    options = {"extra_body": fields | {"dictation": True}}
    assert ask(client, THANKS, **options).text == " bless you "
    assert ask(client, THANKS, response_format="text", **options) == " bless you "
    *deltas, done = streamed(client, THANKS, **options)
    assert "".join(event.delta for event in deltas) == done.text == " bless you "
    assert calls[0]["replacements"] == {"thank": "bless", "um": ""}


def test_choices_and_a_pattern_give_a_confidence_or_a_reason(client):
    chosen = ask(client, THANKS, extra_body={"choices": ["undo", "thank you"]})
    assert chosen.text == "thank you" and chosen.confidence > 0.5
    unfit = ask(client, THANKS, extra_body={"pattern": r"\d{5}"})
    assert unfit.text == "" and [each["reason"] for each in unfit.skipped] == ["does not fit"]


def test_no_field_names_a_file_on_the_server():
    assert not [name for name, option in OPTION_FIELDS.items() if "Path" in str(option.type)]


def test_word_and_segment_times(client):
    both = ask(client, response_format="verbose_json", timestamp_granularities=["word", "segment"])
    types.TranscriptionVerbose.model_validate(both.to_dict())
    assert words(" ".join(word.word for word in both.words)) == TRAIN_WORDS
    assert words(both.segments[0].text) == TRAIN_WORDS
    assert both.language == "english" and 4 < both.words[-1].end <= both.duration
    assert ask(client, THANKS, response_format="verbose_json").words is None


def test_logprobs_spell_the_text(client):
    whole = ask(client, include=["logprobs"])
    *deltas, done = streamed(client, TRAIN, include=["logprobs"])
    for entries in (whole.logprobs, done.logprobs, [e for d in deltas for e in d.logprobs]):
        assert bytes(int(b) for entry in entries for b in entry.bytes).decode().strip() == done.text
        assert 0.5 < sum(math.exp(entry.logprob) for entry in entries) / len(entries) < 1
    assert [language.code for language in whole.languages] == ["en"]


def test_a_stream_has_a_delta_for_each_segment(client, tmp_path):
    *deltas, done = streamed(client, write_wav(tmp_path / "a.wav", join(TRAIN, 5, WEATHER)))
    assert len(deltas) > 1 and "".join(event.delta for event in deltas) == done.text
    assert words(done.text) == TRAIN_WORDS + WEATHER_WORDS


def test_silence_gives_no_text(client, tmp_path):
    file = write_wav(tmp_path / "a.wav", silence(1))
    assert [event.text for event in streamed(client, file)] == [""]
    assert ask(client, file, response_format="srt") == ""


def test_a_failure_in_mid_stream_reaches_the_client(client, tiny, monkeypatch):
    segments = tiny.segments

    def failing(audio, **options):
        yield from segments(audio, **options)
        raise CoreMLError("The encoder failed.")

    monkeypatch.setattr(tiny, "segments", failing)
    with pytest.raises(openai.APIError, match="The encoder failed"):
        streamed(client, THANKS)


def test_models_and_health(client, url):
    assert [model.id for model in client.models.list()] == ["tiny", "whisper-1"]
    assert client.models.retrieve("some/model").id == "some/model"
    assert httpx.get(f"{url}/health").json() == {"status": "ok"}


def test_errors_have_openai_s_shape(client):
    for options, message in [
        ({"file": b"not audio"}, "not an audio"),
        ({"file": b"not audio", "stream": True}, "not an audio"),
        ({"language": "Klingon"}, "Klingon"),
        ({"language": "yue"}, "does not know"),
        ({"response_format": "doc"}, "one of: json"),
        ({"temperature": 2}, "from 0 to 1"),
        ({"timestamp_granularities": ["word"]}, "verbose_json"),
        ({"extra_body": {"beam_size": "wide"}}, "beam_size cannot be 'wide'"),
        ({"extra_body": {"replacements": "fixes.txt"}}, "replacements cannot be .* JSON object"),
        ({"extra_body": {"pattern": "(a"}}, "pattern"),
        ({"keywords": ["a" * 2000]}, "keywords cannot be"),
        ({"extra_body": {"hotwords": "a" * 2000}}, "hotwords cannot be"),
    ]:
        with pytest.raises(openai.BadRequestError, match=message) as caught:
            ask(client, **options)
        assert caught.value.type == "invalid_request_error"


def test_a_body_that_is_no_upload_is_400(url):
    broken = {"headers": {"Content-Type": "multipart/form-data; boundary=x"}, "content": b"text"}
    for body in ({"json": {"file": "a.wav"}}, {"data": {"file": "a.wav"}}, broken):
        answer = httpx.post(f"{url}/v1/audio/transcriptions", **body)
        assert answer.status_code == 400 and answer.json()["error"]["message"]


@pytest.mark.slow
def test_diarized_json_whole_and_streamed(client, speaker_model):
    options = {"response_format": "diarized_json", "model": "gpt-4o-transcribe-diarize"}
    reply = ask(client, **options, chunking_strategy="auto")
    assert words(reply.text) == TRAIN_WORDS and len({s.speaker for s in reply.segments}) == 1
    events = [e for e in ask(client, **options, stream=True) if e.type == "transcript.text.segment"]
    assert [(e.speaker, e.text) for e in events] == [(s.speaker, s.text) for s in reply.segments]
