"""Speed beside the peers. Usage: speed.py [decode] [files] [many] [words] [encoder]"""

import argparse
import ctypes
import functools
import re
import statistics
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import peers
from replay import Replay
from speech_set import print_table, recordings, windows_of_long

import whisper_ane
from whisper_ane.common import machine
from whisper_ane.kernels import instruction_sets

Trial = Callable[[], float]
OURS, FASTER, CPP = "whisper-ane", "faster-whisper int8", "whisper.cpp q8_0"


def interleaved(trials: Mapping[str, Trial], runs: int) -> dict[str, float]:
    """Medians. Taking turns spreads the machine's moods over every system."""
    found: dict[str, list[float]] = {name: [] for name in trials}
    for _ in range(runs):
        for name, trial in trials.items():
            time.sleep(0.3)  # the last system's threads may still be spinning
            found[name].append(trial())
    return {name: statistics.median(values) for name, values in found.items()}


def timed(work: Callable[[], object]) -> Trial:
    def trial() -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return trial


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


def bandwidth() -> float:
    """Bytes per millisecond that the threads read together, from more than any cache holds."""
    parts = [np.ones(1 << 28, np.uint8) for _ in range(peers.THREADS)]
    find = ctypes.CDLL(None).memchr  # the C library's quickest pure read
    with ThreadPoolExecutor(len(parts)) as pool:
        times = []
        for _ in range(9):
            began = time.perf_counter()
            list(
                pool.map(
                    lambda p: find(ctypes.c_void_p(p.ctypes.data), 0, ctypes.c_size_t(p.size)),
                    parts,
                )
            )
            times.append(1000 * (time.perf_counter() - began))
    return sum(part.size for part in parts) / statistics.median(times)


def step_bytes(model: whisper_ane.Model) -> int:
    """The layers' weights, the vocabulary's screen and the window, but not the text's cache."""
    network = model.engine.decoder.network
    layers = [layer for block in network.blocks for layer in vars(block).values()]
    arrays = [part for layer in layers for part in getattr(layer, "parts", ())]
    return sum(a.nbytes for a in (*arrays, *network.vocabulary.screen, *model.encode([0.0]).layers))


def decode(arguments: argparse.Namespace) -> None:
    clips, results = windows_of_long(arguments.windows), {}
    for name in arguments.models:
        model, faster = (
            whisper_ane.load_model(name, "cpu", peers.THREADS),
            peers.faster_whisper(name),
        )
        trials = {OURS: our_decoding(model, clips)}
        for kernels in [*instruction_sets()[1:], "numpy"]:
            other = whisper_ane.load_model(name, "cpu", peers.THREADS, kernels=kernels)
            trials[f"{OURS}, {kernels} kernels"] = our_decoding(other, clips)
        trials |= {FASTER: faster_decoding(faster, clips, 1), CPP: cpp_decoding(name, clips)}
        greedy = results[f"{name}, greedy"] = interleaved(trials, arguments.runs)
        beams = {OURS: our_decoding(model, clips, 5), FASTER: faster_decoding(faster, clips, 5)}
        results[f"{name}, beam 5"] = interleaved(beams, arguments.runs)
        size, speed = step_bytes(model), bandwidth()
        print(
            f"{name}: a greedy step reads {size / 1e6:.0f} MB, which takes {size / speed:.2f} ms "
            f"at {speed / 1e6:.0f} GB/s. "
            f"A token takes {greedy[OURS] * speed / size:.2f} times that.",
            flush=True,
        )
    columns = list(results.values())
    rows = [[s, *(f"{c[s]:.2f}" if s in c else "" for c in columns)] for s in columns[0]]
    ratios = [min(c[FASTER], c.get(CPP, np.inf)) / c[OURS] for c in columns]
    print_table(
        ["ms per token", *results],
        [*rows, ["against the faster peer", *(f"{r:.1f}x" for r in ratios)]],
    )


def files(arguments: argparse.Namespace) -> None:
    from faster_whisper import BatchedInferencePipeline

    items, name = recordings("long"), arguments.models[0]
    model, replayed = (whisper_ane.load_model(name, "cpu", peers.THREADS) for _ in range(2))
    replayed.engine.encoder, faster = Replay(replayed), peers.faster_whisper(name)
    encode, encoding, rests = faster.encode, [0.0], {}

    def timed_encode(features: Any) -> Any:
        encoding[0] -= time.perf_counter()
        output = encode(features)
        encoding[0] += time.perf_counter()
        return output

    def ours(model: whisper_ane.Model) -> float:
        began = time.perf_counter()
        for item in items:
            whisper_ane.render(model.transcribe(item.path, language="en"))
        return time.perf_counter() - began

    def theirs(label: str, system: Any) -> float:
        began, encoding[0] = time.perf_counter(), 0
        for item in items:
            list(system.transcribe(item.path, language="en", beam_size=1)[0])
        total = time.perf_counter() - began
        rests.setdefault(f"{label}, less its encoder", []).append(total - encoding[0])
        return total

    faster.encode, mac = timed_encode, f"{OURS}, encoder outputs replayed"
    settings = {FASTER: faster, f"{FASTER}, batched": BatchedInferencePipeline(faster)}
    trials = {OURS: functools.partial(ours, model), mac: functools.partial(ours, replayed)}
    trials[mac]()
    trials |= {
        label: functools.partial(theirs, label, system) for label, system in settings.items()
    }
    times = interleaved(trials, arguments.runs)
    times |= {label: statistics.median(values) for label, values in rests.items()}
    best = {OURS: min(map(times.get, settings)), mac: min(map(times.get, rests))}
    audio = sum(item.seconds for item in items)
    rows = [
        [s, f"{t:.1f}", f"{audio / t:.0f}", f"{best[s] / t:.1f}x" if s in best else ""]
        for s, t in times.items()
    ]
    print_table([name, "Seconds", "Times real time", "Against the faster peer setting"], rows)


def many(arguments: argparse.Namespace) -> None:
    """Short files, with the encoder's outputs replayed, so that only the CPU's share counts."""
    model = whisper_ane.load_model(arguments.models[0], "cpu", peers.THREADS)
    model.engine.encoder, paths = Replay(model), [item.path for item in recordings("accented")]
    ways = {
        "transcribe, one by one": lambda: [model.transcribe(p, language="en") for p in paths],
        "transcribe_many": lambda: [r for _, r in model.transcribe_many(paths, language="en")],
    }
    one_by_one, together = (way() for way in ways.values())
    times = interleaved({name: timed(way) for name, way in ways.items()}, arguments.runs)
    rows = [[name, f"{t:.2f}", f"{max(times.values()) / t:.2f}x"] for name, t in times.items()]
    print_table([f"{len(paths)} clips", "Seconds", "Against the slower"], rows)
    print(f"The results are {'equal' if one_by_one == together else 'NOT equal'}.\n")


def words(arguments: argparse.Namespace) -> None:
    model = whisper_ane.load_model(arguments.models[0], "cpu", peers.THREADS)
    options = {"language": "en", "word_timestamps": True}
    timings = [model.transcribe(item.path, **options).timings for item in recordings("long")]
    share = sum(t.words for t in timings) / sum(t.prompt + t.decode for t in timings)
    print(f"Word timing costs {share:.2f} of a decode.\n")


def encoder(arguments: argparse.Namespace) -> None:
    rows = []
    for name in arguments.models:
        model, faster = (
            whisper_ane.load_model(name, "cpu", peers.THREADS),
            peers.faster_whisper(name),
        )
        (clip,), dims = windows_of_long(1), model.dimensions
        mel = faster.feature_extractor(clip)[:, :3000]
        trials = {
            OURS: functools.partial(model.encode, clip),
            FASTER: functools.partial(faster.encode, mel),
        }
        times = interleaved({label: timed(trial) for label, trial in trials.items()}, 3)
        frames, width = dims.n_audio_ctx, dims.n_audio_state
        per_layer = 12 * frames * width**2 + 2 * frames**2 * width
        products = dims.n_audio_layer * per_layer + 2 * dims.n_text_layer * frames * width**2
        rate = f"{products / times[OURS] / 1e9:.0f}"
        rows.append([name, *(f"{1000 * t:.0f}" for t in times.values()), rate])
    print_table(["Full window, ms", OURS, FASTER, "Our multiply-adds, billions a second"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["decode", "files"])
    parser.add_argument("--models", nargs="+", default=["base", "small"])
    parser.add_argument("--windows", type=int, default=8, help="spread evenly over `long`")
    parser.add_argument("--runs", type=int, default=5)
    given = parser.parse_args()
    print(machine.describe())
    for part in given.parts:
        {each.__name__: each for each in (decode, files, many, words, encoder)}[part](given)
