import json
import os
import signal
import sys
import threading
from contextlib import contextmanager, suppress

import pytest

from tests.support import (
    COMMAND,
    THANKS,
    TRAIN,
    TRAIN_WORDS,
    WEATHER,
    WEATHER_WORDS,
    clip,
    join,
    start,
    words,
)
from whisper_ane import LiveStream, Update
from whisper_ane.cli.live_display import TerminalDisplay


def pcm(*parts):
    return (join(*parts) * 32767).astype("<i2").tobytes()


@pytest.fixture
def listen(command, tiny_ggml, tmp_path, monkeypatch):
    def run(data, flags=""):
        (tmp_path / "pcm").write_bytes(data)
        with open(tmp_path / "pcm") as stdin:
            monkeypatch.setattr(sys, "stdin", stdin)
            return command("listen --threads 1 --model", tiny_ggml, flags)

    return run


@pytest.mark.slow
def test_a_line_for_each_utterance(listen):
    lines = listen(pcm(TRAIN, 2, WEATHER) + b"\0").stdout.splitlines()
    assert list(map(words, lines)) == [TRAIN_WORDS, WEATHER_WORDS]


@pytest.mark.slow
def test_dictation_flows_on_over_a_pause(listen):
    assert listen(pcm(THANKS, 2, THANKS), "--dictation").stdout == "Thank you. Thank you.\n"


@pytest.mark.slow
def test_json(listen):
    updates = list(map(json.loads, listen(pcm(THANKS, 2, WEATHER), "--json").stdout.splitlines()))
    assert words(" ".join(each["committed"] for each in updates)) == [
        "thank",
        "you",
        *WEATHER_WORDS,
    ]
    assert [each["is_utterance_end"] for each in updates].count(True) == 2
    assert all(
        each.keys() >= {"tentative", "time", "start", "language", "words"} for each in updates
    )


@pytest.mark.slow
def test_an_endless_fast_pipe_is_read_at_the_models_pace_and_ctrl_c_stops_it(tiny_ggml):
    sentence, sent = pcm(TRAIN, 2), []

    def write():
        with suppress(OSError):
            while True:
                sent.append(os.write(writing, sentence))

    reading, writing = os.pipe()
    with start(*COMMAND, "listen", "-m", tiny_ggml, "--threads", 1, stdin=reading) as process:
        os.close(reading)
        writer = threading.Thread(target=write)
        writer.start()
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        rest, shown = process.communicate()
    writer.join()
    os.close(writing)
    assert process.returncode == 130 and "Traceback" not in shown
    waiting = len(sent) - 1 - len(rest.splitlines())  # sentences of 7 s that were never printed
    assert 2 <= waiting <= 8


@pytest.mark.slow
def test_ctrl_c_keeps_the_last_words_from_the_microphone(command, tiny_ggml, monkeypatch):
    class Microphone:
        sample_rate = 16_000

        def __init__(self, device):
            devices.append(device)

        @contextmanager
        def recording(self, feed, on_failure):
            feed(clip(THANKS))
            yield

    def interrupted_once(stream):
        monkeypatch.setattr(LiveStream, "__iter__", updates)
        raise KeyboardInterrupt

    devices, updates = [], LiveStream.__iter__
    monkeypatch.setattr("whisper_ane.cli.listen.Microphone", Microphone)
    monkeypatch.setattr(LiveStream, "__iter__", interrupted_once)
    done = command("listen --device 2 --threads 1 --model", tiny_ggml)
    assert (words(done.stdout), devices) == (["thank", "you"], [2])


def test_a_terminal_never_gets_a_line_that_it_would_wrap(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "21")
    display = TerminalDisplay()
    display.show(Update(" The morning train", " left the station at seven", 1))
    display.show(Update(" left. 今日は天気がいいですね今日は天気が", "", 2, True))
    shown = capsys.readouterr().out
    for code in ("\x1b[2m", "\x1b[0m", "\x1b[K"):
        shown = shown.replace(code, "")
    assert max(len(line.encode("gbk")) for line in shown.splitlines()) <= 20
    left_on_screen = [line.split("\r")[-1] for line in shown.split("\n")]
    assert left_on_screen == [
        "The morning",
        "train left.",
        "今日は天気がいいです",
        "ね今日は天気が",
        "",
    ]
