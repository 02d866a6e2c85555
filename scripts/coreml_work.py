"""Core ML's multiply-adds per minute of real talk, from the packages that each window takes.

The CPU encoder makes the same choice for each window, and much sooner, so it stands in. With
--simulator the packages do run, and their transcripts are compared with the CPU encoder's.
"""

import argparse
import json
import shlex
import subprocess
from collections import Counter
from collections.abc import Sequence
from typing import Any

import jiwer
import numpy as np
import peers
from speech_set import REAL_TALK, print_table, recordings
from whisper.normalizers import EnglishTextNormalizer

import whisper_ane
from whisper_ane.bundle.bundle import Package
from whisper_ane.bundle.manifest import MergedEncoder, ShortEncoder
from whisper_ane.bundle.store import open_generated
from whisper_ane.common.control import Control
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.encoder.base import Encoder, Pending
from whisper_ane.encoder.coreml.program import Program

FULL = "full windows"
# It prints the audio frames of each window, or None. Windows hardly depend on the model.
EARLIER_WINDOWS = """
import json, sys, whisper_ane
model, seen = whisper_ane.load_model("base", "cpu", threads=int(sys.argv[1])), []
model.warm_up()
model.engine.knows_timestamps(whisper_ane.common.control.Control())
submit = model.engine.encoder.submit
model.engine.encoder.submit = lambda m, c, frames=None: seen.append(frames) or submit(m, c, frames)
for path, seconds in json.load(sys.stdin):
    model.transcribe(whisper_ane.load_audio(path)[: round(16_000 * seconds)])
print(json.dumps(seen))
"""


class Prices:
    """The multiply-adds of each kind of window, and which kind a window is."""

    def __init__(self, name: str) -> None:
        bundle = open_generated(whisper_ane.generate(name))
        self._short, self._merged = bundle.manifest.short_encoders, bundle.manifest.merged_encoders
        full = bundle.packages()
        self.of = {FULL: _multiply_adds(full)}
        for encoder, packages in bundle.optional_encoders():
            shared = full[: len(full) - len(packages)]
            self.of[encoder.name] = _multiply_adds([*shared, *packages])

    def short(self, frames: int | None) -> ShortEncoder | None:
        return next((each for each in self._short if frames and frames <= each.frames), None)

    def merged(self, window: EncodedWindow) -> MergedEncoder | None:
        sizes = window.sizes
        fitting = (each for each in self._merged if sizes is not None and len(sizes) <= each.reach)
        return next(fitting, None)

    def total(self, kinds: Counter[str]) -> int:
        return sum(self.of[kind] * count for kind, count in kinds.items())


def _multiply_adds(packages: Sequence[Package]) -> int:
    return sum(Program(package.path).multiply_adds() for package in packages)


class Counting(Encoder):
    """It allows only the short windows that Core ML has packages for."""

    def __init__(self, inner: Encoder, prices: Prices) -> None:
        self._inner, self._prices, self.name = inner, prices, inner.name
        self.kinds: Counter[str] = Counter()
        self.frames: list[int] = []  # that merging left

    def submit(
        self, mel: Any, control: Control, frames: int | None = None, merge: bool = False
    ) -> Pending:
        short = self._prices.short(frames)
        window = self._inner.submit(mel, control, frames if short else None, merge)()
        encoder = short or self._prices.merged(window)
        self.kinds[encoder.name if encoder else FULL] += 1
        if not short and window.sizes is not None:
            self.frames.append(len(window.sizes))
        return lambda: window

    def close(self) -> None:
        self._inner.close()


def choose_audio(sets: Sequence[str], minutes: float | None) -> list[tuple[str, float]]:
    """Paths, and the seconds to take of each. With `minutes`, each set gives its share of them."""
    whole, chosen = sum(item.seconds for item in recordings(*sets)), []
    for name in sets:
        items = recordings(name)
        left = sum(item.seconds for item in items) * (60 * minutes / whole if minutes else 2)
        for item in items:
            if left > 0:
                chosen.append((item.path, min(item.seconds, left)))
            left -= item.seconds
    return chosen


def transcribe(
    name: str, encoder: str, prices: Prices, audio: Sequence[tuple[str, float]]
) -> tuple[Counting, list[str]]:
    units = "cpu" if encoder == "simulator" else "auto"
    with whisper_ane.load_model(name, encoder, peers.THREADS, compute_units=units) as model:
        model.engine.encoder = counting = Counting(model.engine.encoder, prices)
        clips = (whisper_ane.load_audio(path)[: round(16_000 * length)] for path, length in audio)
        return counting, [model.transcribe(clip).text for clip in clips]


def earlier_kinds(python: str, prices: Prices, audio: Sequence[tuple[str, float]]) -> Counter[str]:
    command = [*shlex.split(python), "-P", "-c", EARLIER_WINDOWS, str(peers.THREADS)]
    printed = subprocess.check_output(command, input=json.dumps(audio), text=True)
    return Counter(s.name if (s := prices.short(n)) else FULL for n in json.loads(printed))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="base")
    parser.add_argument("--sets", nargs="+", default=REAL_TALK)
    parser.add_argument("--minutes", type=float, help="of audio in all, if not the whole sets")
    parser.add_argument("--simulator", action="store_true")
    parser.add_argument("--earlier", metavar="PYTHON", help="a command that has release 0.1.0")
    given = parser.parse_args()
    prices, audio = Prices(given.model), choose_audio(given.sets, given.minutes)
    minutes = sum(seconds for _, seconds in audio) / 60

    counted, texts = transcribe(given.model, "cpu", prices, audio)
    unmerged = Counter(k if k.startswith("short") else FULL for k in counted.kinds.elements())
    runs = {"default": counted.kinds, "merge_frames=False": unmerged}
    if given.earlier:
        runs["release 0.1.0"] = earlier_kinds(given.earlier, prices, audio)
    if given.simulator:
        simulated, simulated_texts = transcribe(given.model, "simulator", prices, audio)
        runs["default, simulated"] = simulated.kinds

    print(f"{given.model}, {minutes:.1f} minutes. Deciles of the frames that merging leaves:")
    print(np.percentile(counted.frames or [0], range(10, 100, 10)).round(), end="\n\n")
    rows = [
        [label, *(kinds[kind] for kind in prices.of), f"{prices.total(kinds) / minutes / 1e9:.1f}",
         f"{prices.total(kinds) / prices.total(counted.kinds):.2f}"]
        for label, kinds in runs.items()
    ]  # fmt: skip
    kinds = [f"{kind} ({price / 1e9:.1f} G)" for kind, price in prices.of.items()]
    print_table(["", *kinds, "G a minute", "Times the default"], rows)
    if given.simulator:
        normalize = EnglishTextNormalizer()
        found = jiwer.process_words([*map(normalize, texts)], [*map(normalize, simulated_texts)])
        print(jiwer.visualize_alignment(found, show_measures=False, line_width=100))
        words = sum(map(len, found.references))
        print(f"The simulator differs from the CPU in {found.wer * words:.0f} of {words} words.")


if __name__ == "__main__":
    main()
