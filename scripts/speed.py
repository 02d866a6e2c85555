"""Speed beside the peers and a baseline. Usage: speed.py [files] [replayed] [decode]"""

import argparse
import re
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import peers
from runner import BASELINE, OURS, add_baseline_options, runners, timed
from speech_set import (
    REAL_TALK,
    Recording,
    print_table,
    recordings,
    windows_of_long,
    write_wav,
)

import whisper_ane
from whisper_ane.common import machine

Trial = Callable[[], float]
FASTER, CPP = "faster-whisper int8", "whisper.cpp q8_0"


def interleaved(trials: Mapping[str, Trial], runs: int) -> dict[str, float]:
    """Medians. Taking turns spreads the machine's moods over every system."""
    found: dict[str, list[float]] = {name: [] for name in trials}
    for _ in range(runs):
        for name, trial in trials.items():
            time.sleep(0.3)  # the last system's threads may still be spinning
            found[name].append(trial())
    return {name: statistics.median(values) for name, values in found.items()}


def per_token(decode: Callable[[Any], list[int]], windows: list[Any]) -> Trial:
    def trial() -> float:
        began = time.perf_counter()
        tokens = sum(len(decode(window)) + 1 for window in windows)
        return 1000 * (time.perf_counter() - began) / tokens

    return trial


def our_decoding(model: whisper_ane.Model, clips: list[Any], beam_size: int = 1) -> Trial:
    windows = [model.encode(clip) for clip in clips]
    return per_token(lambda w: model.decode(w, language="en", beam_size=beam_size).tokens, windows)


def faster_decoding(model: Any, clips: list[Any], beam_size: int) -> Trial:
    windows = [model.encode(model.feature_extractor(clip)[:, :3000]) for clip in clips]
    start = [
        model.hf_tokenizer.token_to_id(f"<|{t}|>")
        for t in ("startoftranscript", "en", "transcribe")
    ]
    settings = {"beam_size": beam_size, "return_scores": True, "return_no_speech_prob": True}
    return per_token(
        lambda w: model.model.generate(w, [start], **settings)[0].sequences_ids[0], windows
    )


def cpp_decoding(name: str, clips: list[Any]) -> Trial:
    """It cannot decode without encoding, so its own timers say what to leave out."""
    import _pywhispercpp as native

    model = peers.whisper_cpp(name, language="en", single_segment=True, temperature_inc=0.0)

    def trial() -> float:
        native.whisper_reset_timings(model._ctx)
        began = time.perf_counter()
        for clip in clips:
            model.transcribe(clip)
        total, report = 1000 * (time.perf_counter() - began), peers.whisper_cpp_timings(model)
        others = sum(map(float, re.findall(r"(?:mel|encode) time = *([\d.]+)", report)))
        (steps,) = re.findall(r"decode time = .*?/ *(\d+) runs", report)
        return (total - others) / (int(steps) + len(clips))

    return trial


def decode(given: argparse.Namespace) -> None:
    clips, faster = windows_of_long(2), peers.faster_whisper(given.model)
    model = whisper_ane.load_model(given.model, "cpu", peers.THREADS)
    greedy, beams = (
        {OURS: our_decoding(model, clips, size), FASTER: faster_decoding(faster, clips, size)}
        for size in (1, 5)
    )
    greedy[CPP] = cpp_decoding(given.model, clips)
    columns = [interleaved(trials, 3) for trials in (greedy, beams)]
    rows = [[s, *(f"{c[s]:.2f}" if s in c else "" for c in columns)] for s in greedy]
    print_table([f"{given.model}, ms per token", "Greedy", "Beam 5"], rows)


def real_talk(share: float, folder: Path) -> list[Recording]:
    """The first recordings of each set, up to that share of its length.

    The last of them is cut if much of it lies beyond, and then has no text.
    """
    chosen = []
    for name in REAL_TALK:
        left = share * sum(item.seconds for item in recordings(name))
        for item in recordings(name):
            if item.seconds > left + 60 and left > 0:
                audio = whisper_ane.load_audio(item.path)[: round(16_000 * left)]
                path = write_wav(folder / f"{name}.wav", audio)
                chosen.append(replace(item, path=str(path), seconds=left, text=""))
            elif left > 0:
                chosen.append(item)
            left -= item.seconds
    return chosen


def compare(title: str, given: argparse.Namespace, run: Callable[[str], dict[str, Any]]) -> None:
    """`run` gives each system's times for one file, so the systems take turns."""
    totals: dict[str, Any] = defaultdict(lambda: np.zeros(2))
    with tempfile.TemporaryDirectory() as folder:
        items = real_talk(given.share, Path(folder))
        for item in items:
            for system, (seconds, used, _) in run(item.path).items():
                totals[system] += seconds, used
    audio, ours = sum(item.seconds for item in items), next(iter(totals.values()))
    rows = [
        [system, f"{t[0]:.1f}", f"{audio / t[0]:.1f}", *(f"{ratio:.2f}x" for ratio in t / ours)]
        for system, t in totals.items()
    ]
    header = ["Seconds", "Times real time", "Against the first row", "The same in CPU time"]
    print_table([f"{given.model}, {title}, {audio / 60:.1f} minutes", *header], rows)


def files(given: argparse.Namespace) -> None:
    own, batched = runners(given.model, peers.THREADS, given), None
    if not given.no_peers:
        from faster_whisper import BatchedInferencePipeline

        batched = BatchedInferencePipeline(peers.faster_whisper(given.model))

    def run(path: str) -> dict[str, Any]:
        found = {system: runner.call("transcribe", path) for system, runner in own.items()}
        if given.unmerged:
            found[f"{OURS}, every frame"] = own[OURS].call("transcribe", path, merge_frames=False)
        if batched:
            found[f"{FASTER}, batched, greedy"] = timed(
                lambda: "".join(s.text for s in batched.transcribe(path, "en", beam_size=1)[0])
            )
        return found

    compare("whole files", given, run)
    for system, runner in own.items():
        print(f"Peak memory of {system}: {runner.call('peak_megabytes'):.0f} MB")
        runner.close()


def replayed(given: argparse.Namespace) -> None:
    """The work that Core ML would leave to the caller."""
    own = runners(given.model, peers.THREADS, given)
    greedy, default = {"beam_size": 1}, dict[str, Any]()

    def run(path: str) -> dict[str, Any]:
        times = own[OURS].call("replay", path, [greedy, default])
        found = dict(zip([f"{OURS}, greedy", OURS], times, strict=True))
        if BASELINE in own:
            (found[f"{BASELINE}, greedy"],) = own[BASELINE].call("replay", path, [greedy])
        return found

    compare("encoder replayed", given, run)
    for runner in own.values():
        runner.close()


if __name__ == "__main__":
    parts = {part.__name__: part for part in (files, replayed, decode)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--model", default="base")
    parser.add_argument("--share", type=float, default=0.2, help="of each set of real talk")
    parser.add_argument("--unmerged", action="store_true", help="adds a row without merging")
    parser.add_argument("--no-peers", action="store_true")
    add_baseline_options(parser)
    arguments = parser.parse_args()
    print(machine.describe())
    for part in arguments.parts:
        parts[part](arguments)
