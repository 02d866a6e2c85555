import threading
from contextlib import ExitStack

import pytest

from tests.server.support import client_of
from whisper_ane.common.loopback import listen
from whisper_ane.server.app import Server
from whisper_ane.server.errors import warn_once
from whisper_ane.server.settings import Settings


@pytest.fixture
def serve(tiny, capfd):
    """Starts a server in this process, and returns its address."""

    def serve(**given):
        settings = Settings(port=0, **given)
        listener = stack.enter_context(listen("127.0.0.1", 0))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = Server(tiny, settings)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        return url

    warn_once.cache_clear()
    with ExitStack() as stack:
        yield serve
    assert "Traceback" not in capfd.readouterr().err


@pytest.fixture
def url(serve):
    return serve()


@pytest.fixture
def client(url):
    with client_of(url) as client:
        yield client


@pytest.fixture
def calls(tiny, monkeypatch):
    """The options that reach the model, for each file or live stream."""
    seen = []

    def spy_on(name):
        method = getattr(tiny, name)

        def spy(*audio, **options):
            seen.append(options)
            return method(*audio, **options)

        monkeypatch.setattr(tiny, name, spy)

    spy_on("segments")
    spy_on("stream")
    return seen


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
