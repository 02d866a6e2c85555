"""The process that owns Core ML, whose calls hold the GIL and can crash."""

import os
import time
from typing import Any

import numpy as np

from whisper_ane.bundle.description import Dimensions
from whisper_ane.common.processes import Channel
from whisper_ane.encoder.coreml import COMPUTE_UNITS
from whisper_ane.encoder.coreml.cache import Stage
from whisper_ane.encoder.coreml.exchange import Exchange, pack_outputs, require_numbers
from whisper_ane.encoder.coreml.runtime import import_coremltools
from whisper_ane.kernels import load_kernels
from whisper_ane.kernels.operands import Floats

# Every package of ours takes INPUT. An encoder stage gives OUTPUT; a cross K/V stage gives
# key_N and value_N for some layers. All are (1, channels, 1, positions).
INPUT, OUTPUT = "input", "output"
WHISPER_CPP_INPUT = "logmel_data"


class LoadedStage:
    def __init__(self, model: Any, input_name: str = INPUT) -> None:
        self._model, self._input_name = model, input_name
        self._input: Floats | None = None

    def __call__(self, x: Floats) -> dict[str, Floats]:
        # Core ML lets go of an input about a second later, without the GIL. One buffer that is
        # never freed makes that harmless.
        if self._input is None:
            self._input = np.empty(x.shape, np.float32)
        self._input[...] = x
        return self._model.predict({self._input_name: self._input})


def serve(
    channel: Channel,
    stages: list[list[Any]],
    units: str,
    dimensions: dict[str, int],
    kernels: str,
    packed: bool,
    memory: int,
) -> None:
    entries = [Stage.from_message(stage) for stage in stages]
    coremltools = import_coremltools(entries[0].simulated)
    loaded: list[LoadedStage] = []
    for stage in entries:
        channel.send(loading=len(loaded))
        model = stage.load(coremltools, COMPUTE_UNITS[units])
        loaded.append(LoadedStage(model, INPUT if packed else WHISPER_CPP_INPUT))
    dims = Dimensions(**dimensions)
    packer = load_kernels(kernels, None if kernels == "numpy" else 1)  # the cores are the decoder's
    exchange = Exchange(dims, packer, packed, os.fdopen(memory, "r+b"))
    channel.send(ready=True)
    while request := channel.receive():
        mel, answer = exchange.mels[request["slot"]], exchange.answers[request["slot"]]
        began, packing = time.perf_counter(), 0.0
        x = mel[None, :, None] if packed else mel[None]
        for run in loaded:
            outputs = run(x)
            x = outputs.pop(OUTPUT, x)
            packing -= time.perf_counter()
            pack_outputs(outputs, packer, dims.text_heads, answer)
            packing += time.perf_counter()
        if not packed:
            require_numbers(x)
            answer[:] = x.reshape(answer.shape)
        channel.send(encode=time.perf_counter() - began - packing, pack=packing)


def probe(channel: Channel, simulated: bool) -> None:
    """For the self-check: runs one package at a time, between files, on the Neural Engine."""
    coremltools = import_coremltools(simulated)
    inputs = []  # see LoadedStage
    while request := channel.receive():
        stage = Stage.from_message(request["stage"])
        model = stage.load(coremltools, COMPUTE_UNITS["ane"])
        if not simulated:
            stage.mark_warm(True)
        inputs.append(np.load(request["source"]))
        np.savez(request["target"], **model.predict({request["input_name"]: inputs[-1]}))
        del model
        channel.send(done=True)
