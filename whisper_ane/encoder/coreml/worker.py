"""The process that owns Core ML, whose calls hold the GIL, and can crash or hang."""

import ctypes
import mmap
import os
import tempfile
import time
from array import array
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, BinaryIO

import numpy as np

from whisper_ane.audio.mel import FRAMES
from whisper_ane.bundle.description import Dimensions
from whisper_ane.common.control import Timings
from whisper_ane.common.errors import CoreMLError
from whisper_ane.common.files import writing
from whisper_ane.common.processes import Channel, Message
from whisper_ane.encoder.coreml import COMPUTE_UNITS, placement
from whisper_ane.encoder.coreml.cache import Stage
from whisper_ane.encoder.coreml.runtime import import_coremltools
from whisper_ane.kernels import Kernels, load_kernels
from whisper_ane.kernels.operands import Array, Floats, Heads

# Every package of ours takes INPUT. An encoder stage gives OUTPUT; a cross K/V stage gives
# key_N and value_N for some layers. All are (1, channels, 1, positions).
INPUT, OUTPUT = "input", "output"
WHISPER_CPP_INPUT = "logmel_data"

StageMessage = list[Any]


class Exchange:
    """Shared memory for a mel window and its answer: packed keys and values, or else features.

    It is an unlinked file. `multiprocessing.shared_memory` would start a tracker process, and is
    restricted in the App Sandbox.
    """

    def __init__(
        self, dims: Dimensions, kernels: Kernels, packed: bool, file: BinaryIO | None = None
    ) -> None:
        fields: list[Any] = [("mel", np.float32, (dims.n_mels, FRAMES))]
        if packed:
            layer_bytes = kernels.window_bytes(dims.text_heads, dims.n_audio_ctx)
            fields.append(("answer", np.uint8, (dims.n_text_layer, layer_bytes)))
        else:
            fields.append(("answer", np.float32, (dims.n_audio_ctx, dims.n_audio_state)))
        layout = np.dtype(fields)
        with writing(tempfile.gettempdir()):
            self.file = file or tempfile.TemporaryFile()  # noqa: SIM115
            self.file.truncate(layout.itemsize)
            memory = np.frombuffer(mmap.mmap(self.file.fileno(), 0), layout)
        self.mel: Floats = memory["mel"][0]
        self.answer: Array = memory["answer"][0]


def require_numbers(values: Array) -> None:
    # The sum is one quick pass, and fp16 values cannot overflow it.
    if not np.isfinite(values.sum(dtype=np.float32)):
        raise CoreMLError("the encoder returned NaN or infinite values")


def keys_and_values(outputs: dict[str, Floats]) -> Iterator[tuple[int, Floats, Floats]]:
    """Each layer N that a stage gave key_N and value_N for, with both as [positions, width]."""
    for name in outputs:
        if name.startswith("key_"):
            layer = int(name.removeprefix("key_"))
            keys, values = outputs[name][0, :, 0].T, outputs[f"value_{layer}"][0, :, 0].T
            require_numbers(keys)
            require_numbers(values)
            yield layer, keys, values


def pack_outputs(outputs: dict[str, Floats], kernels: Kernels, heads: Heads, layers: Array) -> None:
    for layer, keys, values in keys_and_values(outputs):
        kernels.pack_window(keys, values, heads, layers[layer])


class Worker:
    """`Session.call` runs the public methods. What they return is the reply."""

    def start(self, units: str, simulated: bool) -> None:
        self._units = COMPUTE_UNITS[units]
        self._coremltools = import_coremltools(simulated)
        self._models: dict[Stage, Any] = {}
        self._inputs: dict[Stage, Floats] = {}

    def compile(self, stage: StageMessage) -> None:
        Stage.from_message(stage).compile(self._coremltools)

    def load(self, stage: StageMessage) -> Message:
        entry, began = Stage.from_message(stage), time.monotonic()
        self._models[entry] = entry.load(self._coremltools, self._units)
        return {"seconds": time.monotonic() - began}

    def unload(self) -> None:
        self._models.clear()

    def inspect(self, stage: StageMessage) -> Message:
        self.unload()
        compiled = Stage.from_message(stage).compiled
        if placement.computes_in_float32(compiled):
            return {"refusal": "it computes in float32, and the Neural Engine only in fp16"}
        return {"operations": placement.count_operations(compiled, self._coremltools)}

    def predict(self, stage: StageMessage, input_name: str, source: str, target: str) -> None:
        """From an .npy file to an .npz file."""
        outputs = self._predict(stage, input_name, np.load(source), Timings())
        with writing(target):
            np.savez(target, **outputs)  # type: ignore[arg-type]

    def attach(self, descriptor: int, dimensions: Message, kernels: str, packed: bool) -> None:
        """Maps the memory through which `encode` takes and gives windows."""
        self._dims, self._packed = Dimensions(**dimensions), packed
        threads = None if kernels == "numpy" else 1  # the other cores are the decoder's
        self._kernels = load_kernels(kernels, threads)
        self._exchange = Exchange(self._dims, self._kernels, packed, os.fdopen(descriptor, "r+b"))

    def encode(self, stages: list[StageMessage]) -> Message:
        mel, answer, timings = self._exchange.mel, self._exchange.answer, Timings()
        if self._packed:
            for outputs in self._run_stages(stages, mel, timings):
                with timings.measure("pack"):
                    pack_outputs(outputs, self._kernels, self._dims.text_heads, answer)
        else:
            features = self._predict(stages[0], WHISPER_CPP_INPUT, mel[None], timings)[OUTPUT]
            require_numbers(features)
            answer[:] = features.reshape(answer.shape)
        return asdict(timings)

    def keep_as_padding(self) -> None:
        """The last answer supplies the positions that short windows do not compute."""
        self._padding = self._exchange.answer.copy()

    def encode_short(
        self, stages: list[StageMessage], mel_frames: int, positions: list[int]
    ) -> Message:
        mel, answer, timings = self._exchange.mel, self._exchange.answer, Timings()
        computed, heads = array("i", positions), self._dims.text_heads
        sizes = np.ones(self._dims.n_audio_ctx, np.int32)
        for outputs in self._run_stages(stages, mel[:, :mel_frames], timings):
            with timings.measure("pack"):
                for layer, keys, values in keys_and_values(outputs):
                    padding = self._padding[layer]
                    self._kernels.update_window(
                        padding, keys, values, computed, heads, answer[layer], sizes
                    )
        return asdict(timings)

    def _run_stages(
        self, stages: list[StageMessage], mel: Floats, timings: Timings
    ) -> Iterator[dict[str, Floats]]:
        """Yields each stage's outputs, but for the one that goes to the next stage."""
        x = mel[None, :, None]
        for stage in stages:
            outputs = self._predict(stage, INPUT, x, timings)
            x = outputs.pop(OUTPUT, x)
            yield outputs

    def _predict(
        self, stage: StageMessage, input_name: str, x: Floats, timings: Timings
    ) -> dict[str, Floats]:
        entry = Stage.from_message(stage)
        # Core ML lets go of an input about a second later, without the GIL. A buffer that is never
        # freed makes that harmless.
        if entry not in self._inputs:
            self._inputs[entry] = np.empty(x.shape, np.float32)
        model, buffer = self._models[entry], self._inputs[entry]
        with timings.measure("encode"):
            buffer[...] = x
            outputs = model.predict({input_name: buffer})
        timings.core_ml += _seconds_inside_core_ml(model)
        return outputs


def _seconds_inside_core_ml(model: Any) -> float:
    """Of the last prediction. CompiledMLModel has no public way to ask, so this may give 0."""
    try:
        return (model._proxy.get_last_predict_duration_in_nano_seconds() or 0) / 1e9
    except AttributeError:
        return 0.0


def serve(channel: Channel) -> None:
    worker, libc = Worker(), ctypes.CDLL(None)
    while request := channel.receive():
        reply = getattr(worker, request["method"])(**request["arguments"])
        libc.fflush(None)  # the parent reads what Core ML has printed
        channel.send(**(reply or {}))
