"""How busy the real worker and pipeline keep an encoder that takes no CPU. Usage: busy.py [MS...]

The first run simulates each window of `long` once, and keeps the outputs beside the peers' models.
"""

import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import peers
from speech_set import print_table, recordings

import whisper_ane

ROUNDS = 2  # over the chapters, as one folder
SEARCHES: dict[str, dict[str, Any]] = {"default": {}, "greedy": {"beam_size": 1}}
# With the second, a merged window takes about as long as an exact one does with the first.
MILLISECONDS = (60, 82, 240)


def measure(folder: Path, milliseconds: float, search: str) -> list[str]:
    (folder / "milliseconds").write_text(str(milliseconds))
    paths = [item.path for item in recordings("long")]
    options: dict[str, Any] = {"language": "en", "short_windows": False, **SEARCHES[search]}
    with whisper_ane.load_model("base", "simulator", peers.THREADS, compute_units="ane") as model:
        list(model.transcribe_many(paths * ROUNDS, **options))  # any second worker starts now
        began = time.monotonic()
        results: list[Any] = [r for _, r in model.transcribe_many(paths * ROUNDS, **options)]
        seconds = time.monotonic() - began
    spans = np.loadtxt(folder / "engine")
    busy = np.diff(spans[spans[:, 0] >= began]).sum()
    windows = sum(result.timings.windows for result in results)
    decoding = sum(result.timings.prompt + result.timings.decode for result in results)
    per_window = (f"{1000 * part / windows:.0f}" for part in (busy, decoding, seconds))
    return [search, f"{milliseconds:g}", f"{busy / seconds:.0%}", *per_window]


def main(*times: str) -> None:
    folder = peers.peer_path("stand-in")
    folder.mkdir(exist_ok=True)
    whisper_ane.generate("base")
    os.environ.update(STAND_IN=str(folder), PYTHONPATH=str(Path(__file__).with_name("stand_in")))
    rows = [measure(folder, float(ms), each) for each in SEARCHES for ms in times or MILLISECONDS]
    header = ["Exact window, ms", "Busy", "Stand-in, ms a window", "Decoding, ms", "All, ms"]
    print_table(["Search", *header], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
