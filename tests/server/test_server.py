"""The official client against the server, on a loopback port of its own."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import openai
import psutil
import pytest
import srt
import uvicorn
import webvtt

from scripts.speech_set import write_wav
from tests.support import (
    COMMAND,
    THANKS,
    TRAIN,
    TRAIN_WORDS,
    WEATHER,
    WEATHER_WORDS,
    cli,
    join,
    start,
    until,
    words,
)
from whisper_ane.server.app import create_app
from whisper_ane.server.settings import Settings


def client_of(url, key="unused"):
    return openai.OpenAI(base_url=url, api_key=key, max_retries=0)


def ask(client, file=TRAIN, **options):
    return client.audio.transcriptions.create(file=file, **{"model": "whisper-1", **options})


@pytest.fixture(scope="module")
def served(tiny_ggml):
    with start(*COMMAND, "serve", "--model", tiny_ggml, "--encoder", "cpu", "--port", 0) as process:
        process.url = process.stderr.readline().split()[-1]
        yield process
        process.terminate()
        assert process.stderr.read() == ""


@pytest.fixture
def client(served):
    return client_of(served.url)


@pytest.fixture
def serve(tiny):
    """Starts a server in this process, and returns its address."""

    def serve(**limits):
        settings = Settings(port=0, **limits)
        listener = stack.enter_context(settings.listen())
        server = uvicorn.Server(uvicorn.Config(create_app(tiny, settings), log_config=None))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        return f"http://127.0.0.1:{listener.getsockname()[1]}/v1"

    with ExitStack() as stack:
        yield serve


@pytest.fixture
def stuck(tiny, monkeypatch):
    """The cancel events of requests, whose work waits for that event."""
    events, segments = [], tiny.segments

    def waiting(audio, cancel, **options):
        events.append(cancel)
        cancel.wait(120)
        return segments(audio, cancel=cancel, **options)

    monkeypatch.setattr(tiny, "segments", waiting)
    return events


def test_every_response_format(client):
    texts = [
        ask(client).text,
        ask(client, response_format="text", language="en", prompt="News.", temperature=0.1),
        " ".join(cue.content for cue in srt.parse(ask(client, response_format="srt"))),
        " ".join(cue.text for cue in webvtt.from_string(ask(client, response_format="vtt"))),
        client.audio.translations.create(file=TRAIN, model="tiny").text,
    ]
    assert list(map(words, texts)) == [TRAIN_WORDS] * 5


def test_granularities(client):
    both = ask(client, response_format="verbose_json", timestamp_granularities=["word", "segment"])
    openai.types.audio.TranscriptionVerbose.model_validate(both.to_dict())
    assert (
        words(" ".join(word.word for word in both.words))
        == words(both.segments[0].text)
        == TRAIN_WORDS
    )
    assert both.language == "english" and 4 < both.words[-1].end <= both.duration
    assert ask(client, response_format="verbose_json").words is None


def test_streaming(client, tmp_path):
    *deltas, done = ask(client, write_wav(tmp_path / "a.wav", join(TRAIN, 5, WEATHER)), stream=True)
    assert len(deltas) > 1 and "".join(event.delta for event in deltas) == done.text
    assert (done.type, words(done.text)) == ("transcript.text.done", TRAIN_WORDS + WEATHER_WORDS)


def test_models(client):
    assert [model.id for model in client.models.list()] == ["tiny", "whisper-1"]
    assert client.models.retrieve("tiny").object == "model"


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ({"file": b"not audio"}, 400, "not an audio"),
        ({"language": "Klingon"}, 400, "Klingon"),
        ({"language": "yue"}, 400, "does not know"),
        ({"response_format": "doc"}, 400, "must be one of"),
        ({"include": ["logprobs"]}, 400, "does not support"),
        ({"timestamp_granularities": ["word"]}, 400, "verbose_json"),
        ({"model": "other"}, 404, "no model other"),
    ],
)
def test_errors_have_openai_s_shape(client, options, status, message):
    with pytest.raises(openai.APIStatusError, match=message) as caught:
        ask(client, **options)
    assert (caught.value.status_code, caught.value.type) == (status, "invalid_request_error")


def test_eight_clients_at_once_and_memory_levels_off(served):
    files, sizes = [TRAIN, WEATHER] * 4, []
    for _ in range(5):
        with ThreadPoolExecutor(8) as pool:
            texts = pool.map(lambda file: words(ask(client_of(served.url), file).text), files)
            assert list(texts) == [TRAIN_WORDS, WEATHER_WORDS] * 4
        sizes.append(psutil.Process(served.pid).memory_info().rss)
    assert min(sizes[3:]) < 1.1 * max(sizes[:2])


@pytest.mark.parametrize(
    "headers", [{"Origin": "https://page.example"}, {"Origin": "null"}, {"Host": "page.example"}]
)
def test_foreign_pages_are_refused(served, headers):
    assert httpx.get(f"{served.url}/models", headers=headers).status_code == 403


def test_an_allowed_page_and_a_key(serve):
    url = serve(api_key="secret", allow_origin=["https://mine.example"])
    with pytest.raises(openai.AuthenticationError):
        ask(client_of(url, "wrong"))
    answer = httpx.get(
        f"{url}/models",
        headers={"Origin": "https://mine.example", "Authorization": "Bearer secret"},
    )
    assert (answer.status_code, answer.headers["access-control-allow-origin"]) == (
        200,
        "https://mine.example",
    )


def test_another_address_needs_a_key():
    assert (
        "needs a key"
        in cli("serve", "--host", "0.0.0.0", status=2, env={"WHISPER_ANE_API_KEY": ""}).stderr
    )


@pytest.mark.parametrize("limit", [{"max_upload_mb": 0.05}, {"max_audio_seconds": 2}])
def test_too_much_audio_is_413(serve, limit):
    client = client_of(serve(**limit))
    assert words(ask(client, THANKS).text) == ["thank", "you"]
    with pytest.raises(openai.APIStatusError, match="is over") as caught:
        ask(client)
    assert caught.value.status_code == 413


def test_an_upload_of_no_stated_length_is_counted(serve):
    url = f"{serve(max_upload_mb=0.05)}/audio/transcriptions"
    whole = httpx.Request("POST", url, files={"file": TRAIN.read_bytes()})
    headers = {"Content-Type": whole.headers["Content-Type"]}
    assert httpx.post(url, content=iter([whole.read()]), headers=headers).status_code == 413


def test_a_full_queue_is_429_and_a_client_that_leaves_cancels_its_work(serve, stuck):
    url = serve(workers=1, max_queue=0)
    request = httpx.Request(
        "POST", f"{url}/audio/transcriptions", files={"file": THANKS.read_bytes()}
    )
    head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    with socket.create_connection((request.url.host, request.url.port)) as connection:
        connection.sendall(
            f"POST {request.url.path} HTTP/1.1\r\n{head}\r\n".encode() + request.read()
        )
        until(lambda: stuck)
        with pytest.raises(openai.RateLimitError):
            ask(client_of(url))
        assert not stuck[0].is_set()
    until(stuck[0].is_set)
    until(lambda: httpx.post(request.url).status_code == 400)  # its place is free again
