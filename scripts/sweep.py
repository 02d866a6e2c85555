"""Speed by threads and batch size, on AUDIO repeated. Usage: sweep.py MODEL AUDIO [MINUTES]"""

import sys

import numpy as np
from speech_set import print_table

import whisper_ane
from whisper_ane.common import machine

BATCH_SIZES = (1, 4, 8, 16)


def main(name: str, path: str, minutes: str = "8") -> None:
    clip = whisper_ane.load_audio(path)
    audio = np.resize(np.pad(clip, (0, 8000)), round(float(minutes) * 60 * 16_000))
    cores, rows = machine.performance_cores(), []
    for threads in sorted({min(count, cores) for count in (1, 2, 4, 8, cores)}):
        with whisper_ane.load_model(name, threads=threads) as model:
            model.warm_up()
            # A repeated clip must not be taken for a loop, and retried.
            options = {"temperature": 0, "compression_ratio_threshold": None}
            results = [model.transcribe(audio, batch_size=n, **options) for n in BATCH_SIZES]
            exact = model.transcribe(audio, batch_size=8, merge_frames=False, **options)
        speeds = (f"{result.duration / result.timings.total:.0f}" for result in (*results, exact))
        rows.append([threads, " ".join([results[-1].encoder, *results[-1].compute_units]), *speeds])
    print("Times real time:\n")
    batches = [f"Batch of {size}" for size in BATCH_SIZES]
    print_table(["Threads", "Encoder", *batches, "Of 8, frames not merged"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
