"""Gives the simulator of each worker process a set speed, and no use for the CPU. See busy.py."""

import ctypes
import fcntl
import functools
import hashlib
import os
import sys
import time
from pathlib import Path
from typing import Any

FOLDER = Path(os.environ["STAND_IN"])


def install() -> None:
    import numpy as np

    from whisper_ane.bundle.store import open_bundle
    from whisper_ane.encoder.coreml.program import Program
    from whisper_ane.encoder.coreml.simulator import ModelProxy

    simulate, engine = ModelProxy.predict, (FOLDER / "engine").open("a")
    milliseconds = float((FOLDER / "milliseconds").read_text())

    @functools.cache
    def share_of(program: Program) -> float:
        """Of an exact window's multiply-adds, and so of its time."""
        exact = (Program(package.path) for package in open_bundle("base").packages())
        return program.multiply_adds() / sum(each.multiply_adds() for each in exact)

    def predict(self: Any, inputs: dict[str, Any], state: None) -> dict[str, Any]:
        key = os.fsencode(self.path) + inputs["input"][..., ::97].tobytes()
        stored = FOLDER / hashlib.sha256(key).hexdigest()
        if not stored.exists():
            outputs = simulate(self, inputs, state)
            layout = [(name, np.float16, value.shape) for name, value in outputs.items()]
            with stored.open("wb") as file:
                np.save(file, np.array(tuple(outputs.values()), layout))
        record = np.load(stored, mmap_mode="r")
        share = share_of(self.program)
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
