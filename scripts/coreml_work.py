"""Core ML's multiply-adds per minute of real talk, from the packages that each window takes.

The simulator is too slow for an hour of audio. So base, on the CPU, transcribes it and gives the
windows, and each model's layers before the cut say how many frames merging leaves. With
--simulator, base's packages do run, and their choices and text are compared with the CPU's.
"""

import argparse
import json
import shlex
import subprocess
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import jiwer
import peers
from speech_set import REAL_TALK, print_table, recordings
from whisper.normalizers import EnglishTextNormalizer

import whisper_ane
from whisper_ane.audio.mel import Mel, encoder_frames
from whisper_ane.bundle.bundle import Package
from whisper_ane.bundle.store import open_generated
from whisper_ane.common.control import Control
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.encoder.coreml.program import Program
from whisper_ane.encoder.network import AudioNetwork, packer
from whisper_ane.kernels import load_kernels

Audio = Sequence[tuple[str, float]]  # paths, and the seconds to take of each
FULL = "full windows"
# It prints the audio frames of each window, or None.
EARLIER_WINDOWS = """
import json, sys, whisper_ane
model, seen = whisper_ane.load_model("base", "cpu", threads=int(sys.argv[1])), []
submit = model.engine.encoder.submit
model.engine.encoder.submit = lambda m, c, frames=None: seen.append(frames) or submit(m, c, frames)
for path, seconds in json.load(sys.stdin):
    model.transcribe(whisper_ane.load_audio(path)[: round(16_000 * seconds)])
print(json.dumps(seen))
"""


class Window(NamedTuple):
    samples: Any
    frames: int | None  # of audio, if a short window is allowed
    merge: bool
    is_short: bool  # as it was encoded
    left: int  # frames, likewise


class Packages:
    """A model's kinds of window, with the multiply-adds of each."""

    def __init__(self, name: str) -> None:
        bundle, kernels = (
            open_generated(whisper_ane.generate(name)),
            load_kernels(threads=peers.THREADS),
        )
        self._short, self._merged = bundle.manifest.short_encoders, bundle.manifest.merged_encoders
        self._network = AudioNetwork(bundle.encoder_weights(kernels))
        self._mel = Mel(bundle.decoder_weights(kernels).file.mel_filters, kernels)
        full = bundle.packages()
        self.work = {FULL: _multiply_adds(full)}
        for encoder, packages in bundle.optional_encoders():
            shared = full[: len(full) - len(packages)]
            self.work[encoder.name] = _multiply_adds([*shared, *packages])

    def unmerged_kind(self, frames: int | None) -> str:
        return next((each.name for each in self._short if frames and frames <= each.frames), FULL)

    def merged_kind(self, left: int) -> str:
        return next((each.name for each in self._merged if left <= each.reach), FULL)

    def kind(self, window: Window) -> str:
        kind, network = self.unmerged_kind(window.frames), self._network
        if kind != FULL or not (window.merge and self._merged):
            return kind
        merging, pack = self._merged[0], packer(network.kernels, network.dims.audio_heads)
        x = network.stem(self._mel(window.samples)) + network.positional_embedding
        network.run_blocks(x, range(merging.layer), pack, Control())
        _, sizes = network.kernels.merge_frames(x, merging.cost, gain=merging.gain)
        return self.merged_kind(len(sizes))

    def total(self, kinds: Counter[str]) -> int:
        return sum(self.work[kind] * count for kind, count in kinds.items())


def _multiply_adds(packages: Sequence[Package]) -> int:
    return sum(Program(package.path).multiply_adds() for package in packages)


def choose_audio(sets: Sequence[str], minutes: float | None) -> Audio:
    """With `minutes`, each set gives its share of them."""
    whole, chosen = sum(item.seconds for item in recordings(*sets)), []
    for name in sets:
        items = recordings(name)
        left = sum(item.seconds for item in items) * (60 * minutes / whole if minutes else 2)
        for item in items:
            if left > 0:
                chosen.append((item.path, min(item.seconds, left)))
            left -= item.seconds
    return chosen


def transcribe(audio: Audio, encoder: str, units: str = "auto") -> tuple[list[Window], list[str]]:
    windows = []
    with whisper_ane.load_model("base", encoder, peers.THREADS, compute_units=units) as model:
        submit = model.engine.submit

        def record(samples: Any, control: Control, short: bool = False, merge: bool = False) -> Any:
            found: EncodedWindow = submit(samples, control, short, merge)()
            frames = encoder_frames(len(samples)) if short else None
            left = 1500 if found.sizes is None else len(found.sizes)
            windows.append(Window(samples.copy(), frames, merge, found.is_short, left))
            return lambda: found

        vars(model.engine)["submit"] = record
        clips = (whisper_ane.load_audio(path)[: round(16_000 * length)] for path, length in audio)
        return windows, [model.transcribe(clip).text for clip in clips]


def earlier_windows(python: str, audio: Audio) -> list[int | None]:
    command = [*shlex.split(python), "-P", "-c", EARLIER_WINDOWS, str(peers.THREADS)]
    return list(json.loads(subprocess.check_output(command, input=json.dumps(audio), text=True)))


def print_work(name: str, windows: list[Window], earlier: list[int | None], minutes: float) -> None:
    packages = Packages(name)
    runs = {
        "default": Counter(map(packages.kind, windows)),
        "merge_frames=False": Counter(packages.unmerged_kind(each.frames) for each in windows),
        "release 0.1.0": Counter(map(packages.unmerged_kind, earlier)),
    }
    rows = []
    for label, kinds in runs.items():
        if total := packages.total(kinds):
            figures = (
                f"{total / minutes / 1e9:.0f}",
                f"{total / packages.total(runs['default']):.2f}",
            )
            rows.append([label, *(kinds[kind] for kind in packages.work), *figures])
    header = [f"{kind} ({work / 1e9:.1f} G)" for kind, work in packages.work.items()]
    print_table([f"{name}, {minutes:.0f} min", *header, "G a minute", "Times the default"], rows)


def compare_simulator(audio: Audio) -> None:
    packages, normalize = Packages("base"), EnglishTextNormalizer()
    windows, found = transcribe(audio, "simulator", "cpu")
    _, expected = transcribe(audio, "cpu")
    as_counted = sum(
        packages.kind(each)
        == (
            packages.unmerged_kind(each.frames)
            if each.is_short
            else packages.merged_kind(each.left)
        )
        for each in windows
    )
    print(f"{as_counted} of {len(windows)} windows took the packages that they are counted as.")
    compared = jiwer.process_words([*map(normalize, expected)], [*map(normalize, found)])
    words = sum(map(len, compared.references))
    print(f"The simulator differs from the CPU in {compared.wer * words:.0f} of {words} words.")
    print(jiwer.visualize_alignment(compared, show_measures=False, line_width=100))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["base", "turbo"])
    parser.add_argument("--sets", nargs="+", default=REAL_TALK)
    parser.add_argument("--minutes", type=float, help="of audio in all, if not the whole sets")
    parser.add_argument("--simulator", action="store_true")
    parser.add_argument("--earlier", metavar="PYTHON", help="a command that has release 0.1.0")
    given = parser.parse_args()
    audio = choose_audio(given.sets, given.minutes)
    if given.simulator:
        compare_simulator(audio)
        return
    windows, _ = transcribe(audio, "cpu")
    earlier = earlier_windows(given.earlier, audio) if given.earlier else []
    for name in given.models:
        print_work(name, windows, earlier, sum(seconds for _, seconds in audio) / 60)


if __name__ == "__main__":
    main()
