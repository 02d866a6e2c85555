"""A model in a process of its own, so that two checkouts can take turns in one benchmark."""

import argparse
import os
import pickle
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

OURS, BASELINE = "whisper-ane", "baseline"


def timed(work: Callable[[], str]) -> tuple[float, float, str]:
    """Seconds on the clock, seconds of CPU time, and the text."""
    began, used = time.perf_counter(), time.process_time()
    text = work()
    return time.perf_counter() - began, time.process_time() - used, text


class Runner:
    """Calls the methods of a `Worker` that runs the code of `checkout`."""

    def __init__(self, model: str, threads: int, checkout: Path, home: str | None = None) -> None:
        environment = os.environ | {"PYTHONPATH": str(checkout)}
        environment |= {"WHISPER_ANE_HOME": home} if home else {}
        command = [sys.executable, __file__, model, str(threads)]
        pipe = subprocess.PIPE
        self._process: Any = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment)
        if not Path(self.call("location")).is_relative_to(checkout.resolve()):
            raise SystemExit(f"{checkout} is not a checkout of whisper-ane.")

    def call(self, method: str, *arguments: Any, **options: Any) -> Any:
        pickle.dump((method, arguments, options), self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def close(self) -> None:
        self._process.communicate()


def add_baseline_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--baseline", type=Path, help="another checkout, with its kernels built")
    parser.add_argument("--baseline-home", help="the WHISPER_ANE_HOME with that checkout's models")


def runners(model: str, threads: int, given: argparse.Namespace) -> dict[str, Runner]:
    found = {OURS: Runner(model, threads, Path(__file__).parents[1])}
    if given.baseline:
        found[BASELINE] = Runner(model, threads, given.baseline, given.baseline_home)
    return found


class Replay:
    """An encoder that costs the caller one copy of each window, as the Core ML worker does.

    The CPU encoder computes each window once, at its full length, as Core ML would.
    """

    name, works_ahead = "replay", True

    def __init__(self, real: Any) -> None:
        self._real, self.stored = real, dict[bytes, Any]()

    def submit(self, mel: Any, control: Any, frames: int | None = None, *merge: bool) -> Any:
        key = mel[::7].tobytes() + bytes(merge)
        if key not in self.stored:
            self.stored[key] = self._real.submit(mel, control, None, *merge)()
        window = replace(self.stored[key], layers=tuple(np.stack(self.stored[key].layers)))
        return lambda: window


class Worker:
    def __init__(self, model: str, threads: int) -> None:
        import whisper_ane
        from whisper_ane.audio.sample import sample_audio

        self._package, self._model = whisper_ane, whisper_ane.load_model(model, "cpu", threads)
        self.transcribe(sample_audio())  # what happens only once is not timed

    def location(self) -> str:
        return str(Path(self._package.__file__).resolve())

    def transcribe(self, audio: Any, **options: Any) -> tuple[float, float, str]:
        return timed(lambda: self._model.transcribe(audio, **{"language": "en", **options}).text)

    def replay(self, audio: Any, searches: list[dict[str, Any]]) -> list[tuple[float, float, str]]:
        """`transcribe` with each set of options, once the encoder has nothing left to do."""
        engine: Any = self._model.engine
        found: list[tuple[float, float, str]] = []
        real, replay = engine.encoder, Replay(engine.encoder)
        engine.encoder = replay
        while len(found) < len(searches):
            windows, result = len(replay.stored), self.transcribe(audio, **searches[len(found)])
            if len(replay.stored) == windows:
                found.append(result)
        engine.encoder = real
        return found

    def peak_megabytes(self) -> float:
        unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


if __name__ == "__main__":
    worker = Worker(sys.argv[1], int(sys.argv[2]))
    requests: Any = sys.stdin.buffer
    while requests.peek(1):
        method, arguments, options = pickle.load(requests)
        pickle.dump(getattr(worker, method)(*arguments, **options), sys.stdout.buffer)
        sys.stdout.buffer.flush()
