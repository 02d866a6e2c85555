"""Whatever a public argument is given, only a WhisperAneError comes out."""

import inspect
import io
import math
import random
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import whisper_ane
from tests.support import THANKS, clip
from whisper_ane import WhisperAneError

pytestmark = pytest.mark.slow

WRONG = [
    None, True, -1, 0, 10**30, 0.5, math.nan, math.inf, 1j, "", " ", "False", "5", "x\0y", "\ud800",
    b"x", [], [None], [[1]], [-(10**30)], ["x", 1], {}, {"x": 1}, {1}, object(), Path("x"),
    np.zeros((2, 2, 2)), np.array(["x"]), np.float32(2), io.StringIO("x"), range(2),
]  # fmt: skip
AUDIO = clip(THANKS)
QUICK = {"language": "en", "temperature": 0, "sample_len": 4}


def finish(outcome):
    """Some calls do their work only when they are read."""
    if isinstance(outcome, whisper_ane.LiveStream):
        with outcome:
            outcome.feed(AUDIO)
            outcome.finish()
            list(outcome)
    elif isinstance(outcome, Iterator):
        list(outcome)


def feed(model):
    def call(samples):
        with model.stream(**QUICK) as live:
            live.feed(samples)
            live.finish()
            list(live)

    return call


@pytest.fixture(scope="module")
def model(mini_path):
    with whisper_ane.load_model(mini_path, "cpu", 1) as model:
        yield model


def calls(model, tmp_path):
    """Each function, with arguments that are right."""
    result = model.transcribe(AUDIO, **QUICK)
    (tmp_path / "a.json").write_text(whisper_ane.render(result, "json"))
    stopped = threading.Event()
    stopped.set()  # so that arguments that turn out right start no long work
    return {
        "transcribe": (model.transcribe, {"audio": AUDIO, **QUICK}),
        "segments": (model.segments, {"audio": AUDIO, **QUICK, "word_timestamps": True}),
        "transcribe_many": (model.transcribe_many, {"inputs": [AUDIO], **QUICK}),
        "stream": (model.stream, QUICK),
        "feed": (feed(model), {}),
        "align": (model.align, {"audio": AUDIO[:100], "text": "Thanks.", "language": "en"}),
        "encode": (model.encode, {"samples": AUDIO}),
        "encode_mel": (model.encode_mel, {"mel": np.zeros((80, 3000))}),
        "decode": (model.decode, {"window": model.encode(AUDIO), **QUICK}),
        "detect_language": (model.detect_language, {"audio": AUDIO}),
        "detect_speech": (model.detect_speech, {"audio": AUDIO}),
        "warm_up": (model.warm_up, {}),
        "load_model": (whisper_ane.load_model, {"model": model.path, "encoder": "cpu"}),
        "load_audio": (whisper_ane.load_audio, {"audio": AUDIO}),
        "generate": (whisper_ane.generate, {"source": tmp_path / "a.json", "cancel": stopped}),
        "export": (whisper_ane.export, {"model": model.path, "output": "a", "cancel": stopped}),
        "render": (whisper_ane.render, {"result": result, "format": "srt"}),
        "load_result": (whisper_ane.load_result, {"path": tmp_path / "a.json"}),
        "replace_words": (whisper_ane.replace_words, {"result": result, "replacements": {}}),
        "rename_speakers": (whisper_ane.rename_speakers, {"result": result, "names": []}),
    }


def test_every_argument_of_every_function(model, home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    choose, escaped, tried = random.Random(0), [], set()
    for name, (function, right) in calls(model, tmp_path).items():
        for argument, parameter in inspect.signature(function).parameters.items():
            # An option is defined once, so after its first function a sample of values will do.
            is_known = (argument, str(parameter.annotation)) in tried
            tried.add((argument, str(parameter.annotation)))
            for value in choose.sample(WRONG, 3) if is_known else WRONG:
                try:
                    with suppress(WhisperAneError):
                        finish(function(**{**right, argument: value}))
                except Exception as error:
                    escaped.append(f"{name}({argument}={value!r}): {error!r}")
    assert not escaped, "\n".join(escaped)
    assert len(tried) > 60
