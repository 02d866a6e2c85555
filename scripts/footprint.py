"""What it costs an app. Usage: footprint.py [sharing] [start] [memory] [worker] [weights]"""

import argparse
import compileall
import functools
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import peers
from speech_set import error_rate, print_table, recordings, windows_of_long, write_wav
from speed import interleaved, our_decoding

import whisper_ane
from whisper_ane.common.files import size_of

RUNS = 5
LOAD_OURS = f"import whisper_ane; whisper_ane.load_model('base', threads={peers.THREADS})"
# A child inherits its parent's peak, so a small process stands between.
PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def load_faster() -> str:
    # Its import takes torch and transformers along when they are installed; its users need neither.
    return (
        "import sys; sys.modules.update(torch=None, transformers=None); import faster_whisper; "
        f"model = faster_whisper.WhisperModel({str(peers.faster_whisper_folder('base'))!r}, 'cpu', "
        f"compute_type='int8', cpu_threads={peers.THREADS})"
    )


@contextmanager
def repeating(action: Callable[[], object]) -> Iterator[None]:
    """In a Python thread."""
    stop = threading.Event()

    def loop() -> None:
        while not stop.is_set():
            action()

    thread = threading.Thread(target=loop)
    thread.start()
    yield
    stop.set()
    thread.join()


def sharing() -> None:
    model = whisper_ane.load_model("base", "cpu", peers.THREADS)
    decode, waits = our_decoding(model, windows_of_long(2)), []

    def beside_programs() -> float:
        with ExitStack() as stack:
            for _ in range(peers.THREADS):
                program = stack.enter_context(
                    subprocess.Popen([sys.executable, "-c", "while 1: 0"])
                )
                stack.callback(program.kill)
            time.sleep(0.2)
            return decode()

    def beside_a_thread() -> float:
        with repeating(lambda: None):
            return decode()

    def tick() -> None:
        began = time.perf_counter()
        time.sleep(0.01)
        waits.append(time.perf_counter() - began)

    trials = {"idle": decode, "other programs on every core": beside_programs}
    times = interleaved({**trials, "a Python thread that spins": beside_a_thread}, RUNS)
    rows = [[name, f"{ms:.2f}", f"{ms / times['idle']:.1f}x"] for name, ms in times.items()]
    print_table(["Beside the decoder", "ms per token", "Against idle"], rows)
    with repeating(tick):
        model.transcribe(recordings("long")[0].path, initial_prompt="A story.")
    print(f"Longest of {len(waits)} ticks of 10 ms, while transcribing: {1000 * max(waits):.0f} ms")
    time.sleep(0.5)
    used = time.process_time()
    time.sleep(5)
    print(
        f"CPU time of a loaded model over 5 idle s: {1000 * (time.process_time() - used):.1f} ms\n"
    )


def until_ready(source: str) -> float:
    began = time.perf_counter()
    command = [sys.executable, "-c", f"{source}; import os; os._exit(0)"]
    subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
    return time.perf_counter() - began


def start() -> None:
    compileall.compile_dir(whisper_ane.__path__[0], quiet=1)  # as pip did for the peer
    sources = {"whisper-ane": LOAD_OURS, "faster-whisper": load_faster()}
    times = interleaved(
        {k: functools.partial(until_ready, v) for k, v in sources.items()}, 2 * RUNS + 1
    )
    rows = [[name, f"{s:.3f}", f"{s / times['faster-whisper']:.2f}"] for name, s in times.items()]
    print_table(["Process start to model ready", "Seconds", "Against faster-whisper"], rows)


def peak_megabytes(*arguments: object) -> float:
    command = [sys.executable, "-c", PEAK, sys.executable, *map(str, arguments)]
    return int(subprocess.check_output(command)) * (1 if sys.platform == "darwin" else 1024) / 1e6


def peak_of_run(model: object, path: str) -> float:
    return peak_megabytes("-m", "whisper_ane", "run", path, "-m", model, "--threads", peers.THREADS)


def memory() -> None:
    item = recordings("calls")[0]
    audio, rows = whisper_ane.load_audio(item.path), []
    for repeats in (1, 10):
        with tempfile.NamedTemporaryFile(suffix=".wav") as file:
            write_wav(Path(file.name), np.tile(audio, repeats))
            theirs = f"{load_faster()}; list(model.transcribe({file.name!r}, beam_size=1)[0])"
            peaks = peak_of_run("base", file.name), peak_megabytes("-c", theirs)
        rows.append([f"{repeats * item.seconds / 60:.1f} minutes", *(f"{mb:.0f}" for mb in peaks)])
    print_table(["Peak memory, MB", "whisper-ane run", "faster-whisper, unbatched"], rows)


def worker() -> None:
    """What Core ML's worker process adds, before it loads a model: a Mac's run pays this too."""
    source = (
        "import whisper_ane.encoder.coreml.worker; "
        "from whisper_ane.encoder.coreml.runtime import import_coremltools; "
        "import_coremltools(simulated=False)"
    )
    sources = {"the program": LOAD_OURS, "its worker": source}
    trials = {name: functools.partial(until_ready, each) for name, each in sources.items()}
    times = interleaved(trials, RUNS)
    peaks = [peak_of_run("base", recordings("long")[0].path), peak_megabytes("-c", source)]
    rows = [
        [name, f"{times[name]:.2f}", f"{mb:.0f}"] for name, mb in zip(times, peaks, strict=True)
    ]
    rows.append(["both", f"{sum(times.values()):.2f}", f"{sum(peaks):.0f}"])
    print_table(["base", "Seconds to start", "Peak memory, MB"], rows)


def weights() -> None:
    items, rows = recordings("long"), []
    for kind in ("q8_0", "f16"):
        path = whisper_ane.generate("base", f"base-{kind}", decoder_weights=kind, cpu_only=True)
        model = whisper_ane.load_model(path, "cpu", peers.THREADS)
        texts = [model.transcribe(item.path, language="en").text for item in items]
        ms = interleaved({kind: our_decoding(model, windows_of_long(2))}, RUNS)[kind]
        size = size_of(path / "decoder.ggml") / 1e6
        rows.append([kind, round(size), f"{ms:.2f}", f"{error_rate(items, texts):.2f}"])
    print_table(["base", "decoder.ggml, MB", "ms per token", "Word error rate"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sharing, start, memory, worker, weights)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    for chosen in parser.parse_args().parts:
        parts[chosen]()
