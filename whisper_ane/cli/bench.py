import argparse
import json
import statistics
import time
from typing import Any

import numpy as np

from whisper_ane.audio import SAMPLE_RATE, WINDOW_SAMPLES
from whisper_ane.audio.sample import SAMPLE_TEXT, sample_audio
from whisper_ane.bundle.description import AUDIO_POSITIONS
from whisper_ane.cli.flags import add_runtime_flags, open_model
from whisper_ane.common import machine
from whisper_ane.common.control import Control
from whisper_ane.decoder.decoding import BatchDecoder, Request
from whisper_ane.decoder.options import SearchOptions, require_number
from whisper_ane.model import Model

_TOKENS = 100  # about a window of speech


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", default="base")
    parser.add_argument("--runs", type=int, default=5, help="the median is shown (5)")
    parser.add_argument("--json", action="store_true")
    add_runtime_flags(parser, with_model=False)


def execute(arguments: argparse.Namespace) -> None:
    require_number("runs", arguments.runs, 1, whole=True)
    with open_model(arguments) as model:  # generates it if need be, outside the timing
        about = {**machine.describe(), "model": model.name, "kernels": model.kernels}
        every_unit = model.encoder == "coreml" and arguments.compute_units == "auto"
        about["threads"] = str(model.threads or "BLAS's")
    rows = []
    for units in ("ane", "gpu", "cpu") if every_unit else [arguments.compute_units]:
        arguments.compute_units = units
        began = time.perf_counter()
        with open_model(arguments, warm=True) as model:
            rows.append(_measure(model, time.perf_counter() - began, arguments.runs))
    if arguments.json:
        print(json.dumps({**about, "results": rows}, indent=1))
        return
    print("; ".join(f"{key}: {value}" for key, value in about.items()) + "\n")
    keys = list(sorted(rows, key=len)[-1])
    header = [key.replace("_ms", ", ms").replace("_", " ") for key in keys]
    for cells in (header, ["---"] * len(keys), *([row.get(k, "") for k in keys] for row in rows)):
        print("| " + " | ".join(map(str, cells)) + " |")


def _measure(model: Model, load: float, runs: int) -> dict[str, Any]:
    """Load includes a first window. The prompt is the longest that fits."""
    audio, engine = np.resize(sample_audio(), WINDOW_SAMPLES), model.engine
    tokenizer = engine.decoder.tokenizer
    options = SearchOptions(
        sample_len=_TOKENS, suppress_tokens=[tokenizer.special.end], without_timestamps=True
    )
    language, prompt = model.languages[0], tokenizer.encode_phrase(SAMPLE_TEXT) * 20
    to_merge = {seconds: engine.mel(audio[: seconds * SAMPLE_RATE]) for seconds in (15, 30)}
    samples, frames = [], {}
    for _ in range(runs):
        plain, prompted, sentence = Control(), Control(), Control()
        window = engine.submit(audio, plain)()
        (result,) = BatchDecoder(engine.decoder, options, plain).run([Request(window, language)])
        BatchDecoder(engine.decoder, options, prompted).run([Request(window, language, prompt)])
        engine.submit(sample_audio(), sentence, short=True)()
        t = plain.timings
        stages = {"load": load, "mel": t.mel, "encode": t.encode}
        if t.core_ml:
            stages |= {"inside_core_ml": t.core_ml, "in_coremltools": t.encode - t.core_ml}
        stages |= {"pack": t.pack, "encode_5_s": sentence.timings.encode}
        stages |= {"prompt": prompted.timings.prompt, "per_token": t.decode / len(result.tokens)}
        for seconds, mel in to_merge.items():
            merged = Control()
            sizes = engine.encoder.submit(mel, merged, merge=True)().sizes
            stages[f"merged_{seconds}_s"] = merged.timings.encode
            frames[f"merged_{seconds}_s_frames"] = AUDIO_POSITIONS if sizes is None else len(sizes)
        samples.append(stages)
    medians = {name: statistics.median(s.get(name, 0) for s in samples) for name in samples[0]}
    times = {f"{name}_ms": round(1000 * seconds, 2) for name, seconds in medians.items()}
    return {
        "encoder": " ".join(filter(None, [model.encoder, window.compute_units])),
        **times,
        **frames,
    }
