"""The memory that the worker and its parent share."""

import mmap
import tempfile
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from whisper_ane.audio.mel import FRAMES
from whisper_ane.bundle.description import Dimensions
from whisper_ane.common.errors import CoreMLError
from whisper_ane.common.files import writing
from whisper_ane.kernels import Kernels
from whisper_ane.kernels.operands import Array, Floats, Heads


class Exchange:
    """A mel window and its answer: packed keys and values, or else features.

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
