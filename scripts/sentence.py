"""The wait for one sentence, from array to text. Usage: sentence.py [MODEL...] [--chart PNG]"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import peers
from speech_set import error_rate, print_table, recordings

import whisper_ane
from whisper_ane.common import machine

OURS, FULL, FASTER = "whisper-ane", "whisper-ane, full window", "faster-whisper int8"
CPP, CPP_CUT = "whisper.cpp q8_0", "whisper.cpp q8_0, audio_ctx"


def systems(name: str, with_peers: bool) -> dict[str, Callable[[Any], str]]:
    model = whisper_ane.load_model(name, "cpu", peers.THREADS)
    found = {
        OURS: lambda clip: model.transcribe(clip, language="en").text,
        FULL: lambda clip: model.transcribe(clip, language="en", short_windows=False).text,
    }
    if not with_peers:
        return found
    faster, cpp = peers.faster_whisper(name), peers.whisper_cpp(name, language="en")
    quickest = {"language": "en", "beam_size": 1, "without_timestamps": True, "temperature": 0}

    def text(segments: Any) -> str:
        return " ".join(segment.text for segment in segments)

    return found | {
        FASTER: lambda clip: text(faster.transcribe(clip, **quickest)[0]),
        CPP: lambda clip: text(cpp.transcribe(clip, audio_ctx=0)),
        # The clip's frames and 2.5 s more, which is what whisper.cpp's users advise.
        CPP_CUT: lambda clip: text(cpp.transcribe(clip, audio_ctx=len(clip) // 320 + 128)),
    }


def measure(name: str, count: int, with_peers: bool) -> dict[str, float]:
    items = [item for item in recordings("accented", "timed") if item.seconds < 4]
    items = items[:: max(1, len(items) // count)][:count]
    clips, runners = (
        [whisper_ane.load_audio(item.path) for item in items],
        systems(name, with_peers),
    )
    waits: dict[str, list[float]] = {system: [] for system in runners}
    texts: dict[str, list[str]] = {system: [] for system in runners}
    for run in runners.values():
        run(clips[0])
    for clip in clips:  # taking turns spreads the machine's moods over every system
        for system, run in runners.items():
            time.sleep(0.05)  # the last system's threads may still be spinning
            began = time.perf_counter()
            texts[system].append(run(clip))
            waits[system].append(1000 * (time.perf_counter() - began))
    means = {system: statistics.fmean(each) for system, each in waits.items()}
    rows = [
        [
            system,
            f"{mean:.0f}",
            f"{statistics.median(waits[system]):.0f}",
            f"{mean / means[OURS]:.1f}x",
            f"{error_rate(items, texts[system]):.1f}",
        ]
        for system, mean in means.items()
    ]
    print_table([f"{name}, {len(items)} clips", "Mean, ms", "Median", "Against ours", "WER"], rows)
    return means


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
    parser.add_argument("models", nargs="*", default=["base", "base.en"])
    parser.add_argument("--clips", type=int, default=40, help="of those under 4 s, evenly spread")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--chart", help="a PNG file, for the first model")
    given = parser.parse_args()
    results = {name: measure(name, given.clips, not given.no_peers) for name in given.models}
    if given.chart:
        draw(given.models[0], results[given.models[0]], given.chart)
