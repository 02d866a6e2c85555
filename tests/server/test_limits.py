"""Large, slow and abandoned requests, and stopping the server."""

import select
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import psutil
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.server.support import append, ask, begin_upload, client_of, events_until, pcm
from tests.support import (
    COMMAND,
    THANKS,
    TRAIN,
    TRAIN_WORDS,
    WEATHER,
    WEATHER_WORDS,
    clip,
    start,
    until,
    words,
)
from whisper_ane.common.loopback import listen
from whisper_ane.server import app
from whisper_ane.server.settings import Settings

pytestmark = pytest.mark.slow


def has_room(url):
    return httpx.post(f"{url}/inference").status_code != 429


def answer_of(connection):
    with connection, connection.makefile("rb") as reader:
        return reader.read().decode()


@pytest.mark.parametrize("limit", [{"max_upload_mb": 0.05}, {"max_audio_seconds": 2}])
def test_too_much_audio_is_413(serve, limit):
    client = client_of(serve(**limit))
    assert words(ask(client, THANKS).text) == ["thank", "you"]
    with pytest.raises(openai.APIStatusError, match="is over") as caught:
        ask(client)
    assert caught.value.status_code == 413


def test_ten_thousand_clips_are_refused_before_any_work(client, calls):
    edges = ",".join(f"{step / 5000:.4f}" for step in range(20_000))
    with pytest.raises(openai.BadRequestError, match="up to 1,000 clips") as caught:
        ask(client, extra_body={"clip_timestamps": edges, "vad": False})
    assert caught.value.param == "clip_timestamps" and not calls


def test_an_upload_of_no_stated_length_is_counted(serve):
    url = f"{serve(max_upload_mb=0.05)}/v1/audio/transcriptions"
    whole = httpx.Request("POST", url, files={"file": TRAIN.read_bytes()})
    headers = {"Content-Type": whole.headers["Content-Type"]}
    assert httpx.post(url, content=iter([whole.read()]), headers=headers).status_code == 413


def test_a_full_queue_is_429_and_a_client_that_leaves_cancels_its_work(serve, stuck):
    url = serve(workers=1, max_queue=0)
    connection, _ = begin_upload(url)
    with connection:
        until(lambda: stuck)
        with pytest.raises(openai.RateLimitError):
            ask(client_of(url))
        assert httpx.get(f"{url}/health").status_code == 200
        assert not stuck[0].is_set()
    until(stuck[0].is_set)
    until(lambda: has_room(url))


def test_eighteen_stalled_uploads_time_out(serve):
    url = serve(upload_timeout=0.5)
    stalled = [begin_upload(url, share=0.5)[0] for _ in range(18)]
    for answer in map(answer_of, stalled):
        assert answer.startswith("HTTP/1.1 408") and "--upload-timeout" in answer
    assert words(ask(client_of(url), THANKS).text) == ["thank", "you"]


def test_a_trickle_times_out_too(serve):
    connection, rest = begin_upload(serve(upload_timeout=0.5), share=0.5)
    with connection:
        for byte in rest:
            if select.select([connection], [], [], 0.1)[0]:
                break
            connection.sendall(bytes([byte]))
        assert connection.recv(12) == b"HTTP/1.1 408"


def test_the_time_limit_ends_with_the_upload(serve, stuck):
    connection, _ = begin_upload(serve(upload_timeout=0.3))
    with connection:
        until(lambda: stuck)
        assert not stuck[0].wait(0.6)
        assert not select.select([connection], [], [], 0)[0]


def test_sessions_are_counted_and_a_closed_one_frees_its_place(serve):
    realtime = client_of(serve(max_sessions=1)).realtime

    def opens():
        try:
            with realtime.connect() as connection:
                return connection.recv().type == "session.created"
        except InvalidStatus as error:
            assert error.response.status_code == 429
            return False

    with realtime.connect() as connection:
        append(connection, pcm(clip(TRAIN)))
        assert not opens()
    until(opens)


def test_a_session_that_is_too_far_ahead_is_told_so(serve):
    with client_of(serve(max_upload_mb=0.05)).realtime.connect() as connection:
        append(connection, bytes(60_000), piece=60_000)
        assert "--max-upload-mb" in events_until(connection, "error")[-1].error.message
        with pytest.raises(ConnectionClosed, match="1008"):
            connection.recv()


def test_stopping_cancels_work_and_tells_its_client(tiny, stuck, monkeypatch):
    monkeypatch.setattr(app, "_GRACE_SECONDS", 0)
    settings = Settings(port=0)
    server = app.Server(tiny, settings)
    with listen("127.0.0.1", 0) as listener, ThreadPoolExecutor(1) as pool:
        connection, _ = begin_upload(f"http://127.0.0.1:{listener.getsockname()[1]}")
        serving = pool.submit(server.run, [listener])
        until(lambda: stuck)
        server.should_exit = True
        assert answer_of(connection).startswith("HTTP/1.1 503")
        serving.result()
    assert stuck[0].is_set()


def test_the_command_serves_eight_clients_in_level_memory_and_ends_on_ctrl_c(tiny_ggml):
    flags = ["--model", tiny_ggml, "--encoder", "cpu", "--threads", 1, "--port", 0]
    with start(*COMMAND, "serve", *flags, "--upload-timeout", 600) as process:
        try:
            url = process.stderr.readline().split()[-1].removesuffix("/v1")
            client, sizes = client_of(url), []
            for _ in range(4):
                with ThreadPoolExecutor(8) as pool:
                    answers = pool.map(lambda file: ask(client, file), [TRAIN, WEATHER] * 4)
                texts = [words(answer.text) for answer in answers]
                assert texts == [TRAIN_WORDS, WEATHER_WORDS] * 4
                sizes.append(psutil.Process(process.pid).memory_info().rss)
            assert min(sizes[2:]) < 1.1 * max(sizes[:2])

            stalled = [begin_upload(url, share=0.5)[0] for _ in range(18)]
            with client.realtime.connect() as connection:
                append(connection, pcm(clip(TRAIN)))
                assert httpx.get(f"{url}/health").status_code == 200
                process.send_signal(signal.SIGINT)
                assert all(answer_of(each).startswith("HTTP/1.1 503") for each in stalled)
            assert process.wait(120) == 130
            assert process.stderr.read() == "error: Interrupted.\n"
        finally:
            process.kill()
