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
from whisper_ane.encoder.coreml.cache import Stage, StageMessage
from whisper_ane.encoder.coreml.runtime import import_coremltools
from whisper_ane.kernels import Kernels, load_kernels
from whisper_ane.kernels.operands import Array, Floats, Sizes

# Every package of ours takes INPUT. An encoder stage gives OUTPUT; a cross K/V stage gives
# key_N and value_N for some layers. All are (1, channels, 1, positions). An encoder stage for
# merged frames also takes LOG_SIZES, as (1, positions, 1, 1).
INPUT, LOG_SIZES, OUTPUT = "input", "log_sizes", "output"
WHISPER_CPP_INPUT = "logmel_data"
_IGNORED = -1e4  # added to a score in fp16, it leaves that frame no weight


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


def merged_inputs(frames: Floats, sizes: Sizes, count: int) -> tuple[Floats, Floats]:
    """INPUT and LOG_SIZES for [frame, channel], filled up to `count` frames that weigh nothing.

    The filler repeats the last frame: zeros would have a layer norm divide by almost nothing.
    """
    filler = count - len(frames)
    log_sizes = np.pad(np.log(sizes, dtype=np.float32), (0, filler), constant_values=_IGNORED)
    x = np.pad(frames, [(0, filler), (0, 0)], "edge")
    return x.T[None, :, None], log_sizes[None, :, None, None]


class Worker:
    """`Session.call` runs the public methods. What they return is the reply."""

    def start(self, units: str, simulated: bool) -> Message:
        self._coremltools = import_coremltools(simulated)
        has_ane = units in ("ane", "all") and placement.has_neural_engine(self._coremltools)
        self._units = COMPUTE_UNITS["gpu" if units == "all" and not has_ane else units]
        self._models: dict[Stage, Any] = {}
        self._buffers: dict[tuple[Stage, str], Floats] = {}
        return {"has_ane": has_ane}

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

    def predict(self, stage: StageMessage, source: str, target: str) -> None:
        """From one .npz file to another."""
        outputs = self._predict(stage, dict(np.load(source)), Timings())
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
            self._encode_and_pack(stages, mel[None, :, None], None, timings)
        else:
            features = self._predict(stages[0], {WHISPER_CPP_INPUT: mel[None]}, timings)[OUTPUT]
            require_numbers(features)
            answer[:] = features.reshape(answer.shape)
        return {"timings": asdict(timings)}

    def encode_merged(
        self,
        stages: list[StageMessage],
        first: int,
        cost: float,
        gain: list[float] | None,
        choices: list[Message],
    ) -> Message:
        """Merges before the stage `first`, and goes on with the first choice within reach.

        A window that fits none goes on unmerged.
        """
        x, timings = self._exchange.mel[None, :, None], Timings()
        for stage in stages[:first]:
            x = self._predict(stage, {INPUT: x}, timings)[OUTPUT]
        with timings.measure("pack"):
            require_numbers(x)
            unmerged = np.ascontiguousarray(x[0, :, 0].T)
            frames, sizes = self._kernels.merge_frames(unmerged, cost, gain=gain)
            choice = next((each for each in choices if len(sizes) <= each["reach"]), None)
            if choice and len(sizes) > choice["frames"]:
                frames, sizes = self._kernels.merge_frames(unmerged, np.inf, choice["frames"], gain)
        if choice is None:
            self._encode_and_pack(stages[first:], x, None, timings)
            return {"timings": asdict(timings)}
        x, log_sizes = merged_inputs(frames, sizes, choice["frames"])
        for stage in choice["encoder"]:
            x = self._predict(stage, {INPUT: x, LOG_SIZES: log_sizes}, timings)[OUTPUT]
        self._encode_and_pack(choice["cross"], x, sizes, timings)
        return {"timings": asdict(timings), "sizes": sizes.tolist()}

    def keep_as_padding(self) -> None:
        """The last answer supplies the positions that short windows do not compute."""
        self._padding = self._exchange.answer.copy()

    def encode_short(
        self, stages: list[StageMessage], mel_frames: int, positions: list[int]
    ) -> Message:
        mel, answer, timings = self._exchange.mel, self._exchange.answer, Timings()
        computed, heads = array("i", positions), self._dims.text_heads
        sizes = np.ones(self._dims.n_audio_ctx, np.int32)
        for outputs in self._run_stages(stages, mel[None, :, None, :mel_frames], timings):
            with timings.measure("pack"):
                for layer, keys, values in keys_and_values(outputs):
                    self._kernels.update_window(
                        self._padding[layer], keys, values, computed, heads, answer[layer], sizes
                    )
        return {"timings": asdict(timings)}

    def _encode_and_pack(
        self, stages: list[StageMessage], x: Floats, sizes: Sizes | None, timings: Timings
    ) -> None:
        count = self._dims.n_audio_ctx if sizes is None else len(sizes)
        heads = self._dims.text_heads
        answer = self._exchange.answer[:, : self._kernels.window_bytes(heads, count)]
        for outputs in self._run_stages(stages, x, timings):
            with timings.measure("pack"):
                for layer, keys, values in keys_and_values(outputs):
                    self._kernels.pack_window(
                        keys[:count], values[:count], heads, answer[layer], sizes
                    )

    def _run_stages(
        self, stages: list[StageMessage], x: Floats, timings: Timings
    ) -> Iterator[dict[str, Floats]]:
        """Yields each stage's outputs, but for the one that goes to the next stage."""
        for stage in stages:
            outputs = self._predict(stage, {INPUT: x}, timings)
            x = outputs.pop(OUTPUT, x)
            yield outputs

    def _predict(
        self, stage: StageMessage, inputs: dict[str, Floats], timings: Timings
    ) -> dict[str, Floats]:
        entry = Stage.from_message(stage)
        model = self._models[entry]
        with timings.measure("encode"):
            outputs = model.predict(
                {name: self._held(entry, name, x) for name, x in inputs.items()}
            )
        timings.core_ml += _seconds_inside_core_ml(model)
        return outputs

    def _held(self, stage: Stage, name: str, x: Floats) -> Floats:
        """A copy in memory that is never freed.

        Core ML lets go of an input about a second later, without the GIL, which can crash Python.
        """
        if (stage, name) not in self._buffers:
            self._buffers[stage, name] = np.empty(x.shape, np.float32)
        self._buffers[stage, name][...] = x
        return self._buffers[stage, name]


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
