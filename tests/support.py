"""Clips, commands and tools that many tests use. The clips in data/ are synthetic (Piper)."""

import functools
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import whisper_ane
from scripts import speech_set
from whisper_ane.audio.sample import SAMPLE_PATH, SAMPLE_TEXT

ROOT = Path(__file__).parents[1]
RATE = 16_000
TRAIN, WEATHER, THANKS = (
    SAMPLE_PATH,
    ROOT / "tests/data/weather.flac",
    ROOT / "tests/data/thanks.flac",
)
WEATHER_TEXT = "Please bring a warm coat, because the weather will turn cold this evening."
COMMAND = [sys.executable, "-m", "whisper_ane"]


def words(text):
    return re.findall(r"[\w']+", text.lower().replace("7", "seven"))


TRAIN_WORDS, WEATHER_WORDS = words(SAMPLE_TEXT), words(WEATHER_TEXT)


@functools.cache
def clip(path):
    samples = whisper_ane.load_audio(path)
    samples.flags.writeable = False
    return samples


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def noise(seconds, level, seed=0):
    return level * np.random.default_rng(seed).standard_normal(round(seconds * RATE), np.float32)


def join(*parts):
    """Paths are clips, numbers are seconds of silence."""
    made = {Path: clip, int | float: silence, np.ndarray: np.asarray}
    return np.concatenate(
        [make(p) for p in parts for kind, make in made.items() if isinstance(p, kind)]
    )


def recordings(*sets):
    if not (speech_set.FOLDER / "manifest.jsonl").exists():
        missing("the speech set is absent: set WHISPER_ANE_SPEECH (see docs/accuracy.md)")
    return speech_set.recordings(*sets)


def fault(name):
    """A recording of the kind that makes Whisper go wrong, with its true text if known."""
    path = speech_set.FOLDER.parent / "faults" / f"{name}.flac"
    if not path.exists():
        missing(f"{path} is absent: it belongs beside the speech set (see docs/accuracy.md)")
    text = path.with_suffix(".txt")
    return path, text.read_text(encoding="utf-8").strip() if text.exists() else None


def missing(reason):
    """In CI a test must not pass by being skipped."""
    if os.environ.get("WHISPER_ANE_REQUIRE_TOOLS"):
        pytest.fail(reason)
    pytest.skip(reason)


def tool(name):
    return shutil.which(name) or missing(f"{name} is not installed")


def run(*command, status=0, env=None, **settings):
    settings = {"text": not isinstance(settings.get("input"), bytes), "timeout": 600, **settings}
    done = subprocess.run(
        list(map(str, command)), capture_output=True, env={**os.environ, **(env or {})}, **settings
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in str(done.stderr)
    return done


def cli(*arguments, **settings):
    return run(*COMMAND, *arguments, **settings)


def start(*command, **settings):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A shell's background job ignores Ctrl-C, and passes that on to its children.
    pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen(list(map(str, command)), **{**pipes, **settings})


def python(source, *arguments, **settings):
    return run(sys.executable, "-c", source, *arguments, **settings)


def ffmpeg(*arguments):
    """Returns the last argument, which is the file that it wrote."""
    run(tool("ffmpeg"), "-v", "error", "-y", *arguments, stdin=subprocess.DEVNULL)
    return arguments[-1]


def until(condition):
    """Waits for something that must happen. The limit only keeps a failure from hanging."""
    for _ in range(12_000):
        if found := condition():
            return found
        time.sleep(0.01)
    pytest.fail("it never happened")


def is_alive(pid):
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class CancelAfter:
    """A cancel event that sets itself once it has been looked at `looks` times."""

    def __init__(self, looks):
        self.left = looks

    def is_set(self):
        self.left -= 1
        return self.left < 0
