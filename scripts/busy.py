"""How busy the real worker and pipeline keep an encoder that takes no CPU. Usage: busy.py [MS...]

The first run simulates each window of `long` once, and keeps the outputs beside the peers' models.
"""

import os
import sys
import time
from collections import deque
from pathlib import Path

import numpy as np
import peers
from speech_set import print_table, recordings, windows_of_long

import whisper_ane
from whisper_ane.common.control import Control

ROUNDS = 2  # over the chapters, as one folder


def busy_share(folder: Path, began: float, seconds: float) -> str:
    spans = np.loadtxt(folder / "engine")
    return f"{np.diff(spans[spans[:, 0] >= began]).sum() / seconds:.0%}"


def without_decoding(model: whisper_ane.Model, folder: Path) -> str:
    """As under a decoder that is always quicker than the encoder."""
    (window,), ahead, began = windows_of_long(1), deque(), time.monotonic()
    mel = model.engine.mel(window)
    for _ in range(200):
        ahead.append(model.engine.submit_mel(mel, Control(), len(window)))
        if len(ahead) > 8:
            ahead.popleft()()
    share = busy_share(folder, began, time.monotonic() - began)
    for pending in ahead:
        pending()
    return share


def measure(folder: Path, milliseconds: float) -> list[str]:
    (folder / "milliseconds").write_text(str(milliseconds))
    items = recordings("long")
    paths, options = [item.path for item in items], {"language": "en", "short_windows": False}
    with whisper_ane.load_model("base", "simulator", peers.THREADS, compute_units="ane") as model:
        for _ in range(2):  # a second worker has started by then
            list(model.transcribe_many(paths, **options))
            alone = without_decoding(model, folder)
        began = time.monotonic()
        results = [result for _, result in model.transcribe_many(paths * ROUNDS, **options)]
        seconds = time.monotonic() - began
    windows = sum(result.timings.windows for result in results)
    decoding = sum(result.timings.prompt + result.timings.decode for result in results)
    per_window = (f"{1000 * part / windows:.0f}" for part in (seconds, decoding))
    return [f"{milliseconds:g}", busy_share(folder, began, seconds), *per_window, alone]


def main(*times: str) -> None:
    folder = peers.peer_path("stand-in")
    folder.mkdir(exist_ok=True)
    whisper_ane.generate("base")
    os.environ.update(STAND_IN=str(folder), PYTHONPATH=str(Path(__file__).with_name("stand_in")))
    rows = [measure(folder, float(each)) for each in times or (12, 60, 240)]
    header = ["Encoder, ms", "Busy", "All, ms a window", "Decoding, ms", "Busy without decoding"]
    print_table(header, rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
