"""The official client's realtime connection."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.types.realtime import RealtimeServerEvent
from websockets.exceptions import ConnectionClosed

from tests.server.support import COMPLETED, append, events_until, pcm
from tests.support import (
    THANKS,
    TRAIN,
    TRAIN_WORDS,
    WEATHER,
    WEATHER_WORDS,
    clip,
    ffmpeg,
    join,
    until,
    words,
)
from whisper_ane.common.errors import CoreMLError, OptionError
from whisper_ane.server.session import SessionConfig

pytestmark = pytest.mark.slow

SERVER_EVENT = pydantic.TypeAdapter(RealtimeServerEvent)
THANKS_WORDS = ["thank", "you"]


def update(connection, **audio_input):
    connection.session.update(session={"type": "transcription", "audio": {"input": audio_input}})


@contextmanager
def session(client, **audio_input):
    with client.realtime.connect(extra_query={"intent": "transcription"}) as connection:
        update(connection, **audio_input)
        created, updated = checked(events_until(connection, "session.updated"))
        assert (created.type, updated.session.type) == ("session.created", "transcription")
        yield connection


def checked(events):
    return [SERVER_EVENT.validate_python(event.to_dict()) for event in events]


def commit(connection):
    connection.input_audio_buffer.commit()
    return events_until(connection, COMPLETED)


def of_type(events, ending):
    return [event for event in events if event.type.endswith(ending)]


def test_each_pause_ends_a_turn(client):
    with session(client, transcription={"model": "whisper-1", "language": "en-US"}) as connection:
        append(connection, pcm(join(2, TRAIN, 2, WEATHER, 2)))
        events = checked(events_until(connection, COMPLETED, count=2))
    turns = of_type(events, "completed")
    assert [words(turn.transcript) for turn in turns] == [TRAIN_WORDS, WEATHER_WORDS]
    for turn in turns:
        own = [event for event in events if getattr(event, "item_id", None) == turn.item_id]
        stages = [
            event.type.rpartition(".")[2] for event in own if event not in of_type(own, "delta")
        ]
        assert stages == ["speech_started", "speech_stopped", "committed", "completed"]
        assert "".join(event.delta for event in of_type(own, "delta")) == turn.transcript
    assert [e.previous_item_id for e in of_type(events, "committed")] == [None, turns[0].item_id]
    starts = [event.audio_start_ms / 1000 for event in of_type(events, "started")]
    assert starts == pytest.approx([2, len(join(2, TRAIN, 2)) / 16_000], abs=0.5)


def test_without_turn_detection_a_commit_ends_the_turn(client):
    with session(client, turn_detection=None) as connection:
        append(connection, pcm(join(TRAIN, 2, THANKS)))
        first = checked(commit(connection))
        append(connection, pcm(clip(WEATHER)))
        connection.input_audio_buffer.clear()
        events_until(connection, "input_audio_buffer.cleared")
        append(connection, pcm(clip(THANKS)))
        second = commit(connection)
    assert words(first[-1].transcript) == TRAIN_WORDS + THANKS_WORDS
    assert words(second[-1].transcript) == THANKS_WORDS
    assert not of_type(first + second, "speech_started")


def test_clearing_keeps_finished_turns_and_every_commit_is_answered(client):
    with session(client) as connection:
        append(connection, pcm(join(THANKS, 2, WEATHER)))
        connection.input_audio_buffer.clear()
        events = events_until(connection, "input_audio_buffer.cleared")
        assert [words(turn.transcript) for turn in of_type(events, "completed")] == [THANKS_WORDS]
        append(connection, bytes(24_000))
        assert commit(connection)[-1].transcript == ""
        append(connection, pcm(clip(THANKS)))
        assert words(commit(connection)[-1].transcript) == THANKS_WORDS


def test_four_clients_at_once_each_get_their_own_text(client):
    spoken = [(TRAIN,), (WEATHER,), (THANKS,), (THANKS, 1, WEATHER)]
    all_open = threading.Barrier(4, timeout=120)

    def dictate(parts):
        with session(client, transcription={"model": "gpt-live-transcribe"}) as connection:
            data = pcm(join(*parts))
            append(connection, data[:20_000])
            all_open.wait()
            append(connection, data[20_000:])
            return words(commit(connection)[-1].transcript)

    with ThreadPoolExecutor(4) as pool:
        texts = list(pool.map(dictate, spoken))
    assert texts == [TRAIN_WORDS, WEATHER_WORDS, THANKS_WORDS, THANKS_WORDS + WEATHER_WORDS]


@pytest.mark.parametrize(("format", "raw"), [("audio/pcmu", "mulaw"), ("audio/pcma", "alaw")])
def test_telephone_audio(client, tmp_path, format, raw):
    data = ffmpeg("-i", WEATHER, "-ar", 8000, "-f", raw, tmp_path / "raw").read_bytes()
    with session(client, format={"type": format}, turn_detection=None) as connection:
        append(connection, data)
        assert words(commit(connection)[-1].transcript) == WEATHER_WORDS


def test_the_settings_reach_the_stream_and_outlast_a_later_update(client, calls, caplog):
    transcription = {"languages": ["en", "xx", "de"], "prompt": "Hi.", "keywords": ["OKR"]}
    turns = {"type": "server_vad", "silence_duration_ms": 300, "threshold": 0.6}
    with session(client, transcription=transcription, turn_detection=turns) as connection:
        update(connection, format={"type": "audio/pcm", "rate": 16_000})
        events_until(connection, "session.updated")
    del calls[-1]["cancel"]
    assert calls[-1] == {
        "sample_rate": 16_000,
        "pause": 0.3,
        "language": ["en", "de"],
        "initial_prompt": "Hi.",
        "hotwords": ["OKR"],
    }
    assert "'threshold', which has no effect" in caplog.text


def test_dictation_fits_the_text_around_it_and_choices_can_follow(client):
    typed = {"dictation": True, "text_before": "And so", "replacements": {"thank": "bless"}}
    with session(client, transcription=typed, turn_detection=None) as connection:
        append(connection, pcm(clip(THANKS)))
        assert commit(connection)[-1].transcript == " bless you."
        choosing = dict.fromkeys(typed) | {"choices": ["undo", "thank you"]}
        update(connection, transcription=choosing, turn_detection={"type": "server_vad"})
        append(connection, pcm(join(WEATHER, 2, THANKS, 2)))
        unfit, chosen = of_type(events_until(connection, COMPLETED, count=2), "completed")
    assert (unfit.transcript, unfit.skipped[0]["reason"]) == ("", "does not fit")
    assert chosen.transcript == "thank you"


def test_the_beta_version_of_the_api(client, url):
    client.websocket_base_url = f"{url.replace('http', 'ws')}/v1"  # else it assumes TLS
    with client.beta.realtime.connect(model="any", extra_query={"intent": "transcription"}) as beta:
        settings = {"input_audio_format": "pcm16", "input_audio_transcription": {"language": "en"}}
        beta.transcription_session.update(session=settings)
        append(beta, pcm(join(THANKS, 2)))
        events = events_until(beta, COMPLETED)
    assert [event.type for event in events[:2]] == [
        "transcription_session.created",
        "transcription_session.updated",
    ]
    assert events[1].session.input_audio_transcription.language == "en"
    assert events[-2].type == "conversation.item.created"
    assert words(events[-1].transcript) == THANKS_WORDS


def test_a_bad_event_gets_an_error_and_the_session_goes_on(client):
    def error():
        return checked(events_until(connection, "error"))[-1].error

    with session(client, turn_detection=None) as connection:
        connection.input_audio_buffer.commit(event_id="mine")
        assert (error().event_id) == "mine"
        append(connection, pcm(clip(THANKS)))
        connection.input_audio_buffer.append(audio="not base64!")
        assert "base64" in error().message
        connection.response.create()
        assert "only transcribes" in error().message
        connection.send_raw(b"\xff\x00 raw audio")
        assert "JSON" in error().message
        update(connection, transcription={"language": "yue"})
        assert "does not know" in error().message
        update(connection, transcription={"keywords": 5})
        assert error().message.startswith("keywords cannot be 5")
        update(connection, format={"type": "audio/opus"})
        assert "audio/pcmu" in error().message
        assert words(commit(connection)[-1].transcript) == THANKS_WORDS


def test_a_failing_encoder_ends_the_session_with_its_message(client, tiny, monkeypatch):
    def fail(*_, **__):
        raise CoreMLError("The encoder failed.")

    with session(client) as connection:
        monkeypatch.setattr(tiny.engine.encoder, "submit", fail)
        append(connection, pcm(join(THANKS, 2)), piece=1_000_000)
        assert events_until(connection, "error")[-1].error.message == "The encoder failed."
        with pytest.raises(ConnectionClosed, match="1011"):
            connection.recv()


def test_a_client_that_leaves_leaves_no_thread(client):
    with session(client) as connection:
        append(connection, pcm(join(*[TRAIN] * 20)))
        connection.input_audio_buffer.commit()
    until(lambda: not [t for t in threading.enumerate() if "session" in t.name or "live" in t.name])


KEYS = st.sampled_from(
    [
        "audio",
        "input",
        "format",
        "type",
        "rate",
        "transcription",
        "language",
        "languages",
        "prompt",
        "keywords",
        "model",
        "turn_detection",
        "silence_duration_ms",
        "input_audio_format",
    ]
)
VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(["", "en", "pcm16", "audio/pcma"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@given(st.sampled_from(["format", "transcription", "turn_detection"]), VALUES)
def test_any_update_is_applied_or_refused_with_a_message(tiny, name, value):
    for settings in (value, {"audio": {"input": {name: value}}}):
        with suppress(OptionError):
            config = SessionConfig().updated(settings)
            tiny.stream(**config.stream_options(tiny)).close()
            assert SessionConfig().updated(config.describe(is_beta=False)) == config
