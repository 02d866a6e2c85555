"""Gives the simulator of each worker process a set speed, and no use for the CPU. See busy.py."""

import ctypes
import fcntl
import hashlib
import os
import sys
import time
from pathlib import Path
from typing import Any

FOLDER = Path(os.environ["STAND_IN"])
_CROSS_SHARE = 0.1  # of a window's time, for the stage that gives keys and values


def install() -> None:
    import numpy as np

    from whisper_ane.encoder.coreml.simulator import ModelProxy

    simulate, engine = ModelProxy.predict, (FOLDER / "engine").open("a")
    milliseconds = float((FOLDER / "milliseconds").read_text())

    def predict(self: Any, inputs: dict[str, Any], state: None) -> dict[str, Any]:
        (x,) = inputs.values()
        stored = FOLDER / hashlib.sha256(x[..., ::97].tobytes()).hexdigest()
        if not stored.exists():
            outputs = simulate(self, inputs, state)
            layout = [(name, np.float16, value.shape) for name, value in outputs.items()]
            with stored.open("wb") as file:
                np.save(file, np.array(tuple(outputs.values()), layout))
        record = np.load(stored, mmap_mode="r")
        share = 1 - _CROSS_SHARE if "output" in record.dtype.names else _CROSS_SHARE
        asked = time.monotonic_ns()
        fcntl.flock(engine, fcntl.LOCK_EX)  # there is one engine for all workers
        began = time.monotonic()
        ctypes.PyDLL(None).usleep(round(1000 * share * milliseconds))  # it holds the GIL
        print(began, time.monotonic(), file=engine, flush=True)
        fcntl.flock(engine, fcntl.LOCK_UN)
        self.nanoseconds = time.monotonic_ns() - asked
        return {name: widen(record[name]) for name in record.dtype.names}

    def widen(halves: Any) -> Any:
        """As coremltools does. NumPy's own cast is many times slower than a Mac's."""
        bits = halves.view(np.int16).astype(np.int32)
        bits <<= 13
        bits &= ~0x70000000
        return bits.view(np.float32) * np.float32(2.0**112)

    ModelProxy.predict = predict
    ModelProxy.get_last_predict_duration_in_nano_seconds = lambda self: self.nanoseconds


if "whisper_ane" in " ".join(sys.orig_argv):
    install()
