"""The wait for one sentence, from array to text. Usage: sentence.py [MODEL...] [--chart PNG]"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import peers
from runner import OURS, add_baseline_options, runners, timed
from speech_set import error_rate, print_table, recordings

import whisper_ane
from whisper_ane.common import machine

FULL, FASTER = "whisper-ane, exact full window", "faster-whisper int8"
CPP, CPP_CUT = "whisper.cpp q8_0", "whisper.cpp q8_0, audio_ctx"
Systems = dict[str, Callable[..., tuple[float, float, str]]]


def peer_systems(name: str) -> Systems:
    faster, cpp = peers.faster_whisper(name), peers.whisper_cpp(name, language="en")
    quickest = {"language": "en", "beam_size": 1, "without_timestamps": True, "temperature": 0}

    def system(transcribe: Callable[[Any], Any]) -> Callable[[Any], Any]:
        transcribe(np.zeros(16_000, np.float32))  # what happens only once is not timed
        return lambda clip: timed(lambda: " ".join(segment.text for segment in transcribe(clip)))

    return {
        FASTER: system(lambda clip: list(faster.transcribe(clip, **quickest)[0])),
        CPP: system(lambda clip: cpp.transcribe(clip, audio_ctx=0)),
        # The clip's frames and 2.5 s more, which is what whisper.cpp's users advise.
        CPP_CUT: system(lambda clip: cpp.transcribe(clip, audio_ctx=len(clip) // 320 + 128)),
    }


def measure(name: str, given: argparse.Namespace) -> dict[str, float]:
    items = [item for item in recordings("accented", "timed") if item.seconds < 4]
    items = items[:: max(1, len(items) // given.clips)][: given.clips]
    own = runners(name, peers.THREADS, given)
    systems: Systems = {label: partial(runner.call, "transcribe") for label, runner in own.items()}
    systems[FULL] = partial(systems[OURS], short_windows=False, merge_frames=False)
    systems |= {} if given.no_peers else peer_systems(name)
    found: dict[str, list[Any]] = {system: [] for system in systems}
    for item in items:  # taking turns spreads the machine's moods over every system
        clip = whisper_ane.load_audio(item.path)
        for system, run in systems.items():
            time.sleep(0.05)  # the last system's threads may still be spinning
            found[system].append(run(clip))
    for runner in own.values():
        runner.close()

    means = {system: np.mean([run[:2] for run in runs], 0) for system, runs in found.items()}
    rows = [
        [
            system,
            f"{1000 * mean[0]:.0f}",
            *(f"{ratio:.2f}x" for ratio in mean / means[OURS]),
            f"{error_rate(items, [text for *_, text in found[system]]):.1f}",
        ]
        for system, mean in means.items()
    ]
    header = ["Mean, ms", "Against ours", "The same in CPU time", "Word error rate"]
    print_table([f"{name}, {len(items)} clips", *header], rows)
    return {system: 1000 * mean[0] for system, mean in means.items()}


def draw(name: str, means: dict[str, float], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7.5, 1.9), layout="constrained")
    panel, shown = figure.subplots(), [CPP, FASTER, OURS]
    colours = ["#1f6feb" if system == OURS else "#9aa4af" for system in shown]
    waits = [means[system] for system in shown]
    panel.bar_label(panel.barh(shown, waits, color=colours), fmt=" %.0f ms")
    panel.set(xticks=[], xlim=(0, 1.15 * max(waits)))
    panel.spines[["top", "right", "bottom"]].set_visible(False)
    title = f"The wait for one sentence: {name}, {peers.THREADS} threads of an {machine.chip()}"
    figure.suptitle(title, fontsize=11)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["base"])
    parser.add_argument("--clips", type=int, default=20, help="of those under 4 s, evenly spread")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--chart", help="a PNG file, for the first model")
    add_baseline_options(parser)
    given = parser.parse_args()
    results = {name: measure(name, given) for name in given.models}
    if given.chart:
        draw(given.models[0], results[given.models[0]], given.chart)
