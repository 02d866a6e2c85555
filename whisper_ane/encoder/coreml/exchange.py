"""The memory that the worker and its parent share."""

import mmap
import tempfile
from typing import BinaryIO

import numpy as np

from whisper_ane.audio.mel import FRAMES
from whisper_ane.bundle.description import Dimensions
from whisper_ane.common.errors import CoreMLError
from whisper_ane.common.files import writing
from whisper_ane.kernels import Kernels
from whisper_ane.kernels.operands import Array, Floats, Heads

SLOTS = 2  # so that the worker always has its next window


class Exchange:
    """Each slot holds a mel window and its answer: packed keys and values, or else features.

    It is an unlinked file. `multiprocessing.shared_memory` would start a tracker process, and is
    restricted in the App Sandbox.
    """

    def __init__(
        self, dims: Dimensions, kernels: Kernels, packed: bool, file: BinaryIO | None = None
    ) -> None:
        frames = dims.n_audio_ctx
        layers = (dims.n_text_layer, kernels.window_bytes(dims.text_heads, frames))
        answer = (np.uint8, layers) if packed else (np.float32, (frames, dims.n_audio_state))
        slot = np.dtype([("mel", np.float32, (dims.n_mels, FRAMES)), ("answer", *answer)])
        with writing(tempfile.gettempdir()):
            self.file = file or tempfile.TemporaryFile()  # noqa: SIM115
            self.file.truncate(SLOTS * slot.itemsize)
            slots = np.frombuffer(mmap.mmap(self.file.fileno(), 0), slot)
        self.mels: list[Floats] = list(slots["mel"])
        self.answers: list[Array] = list(slots["answer"])


def require_numbers(values: Array) -> None:
    # The sum is one quick pass, and fp16 values cannot overflow it.
    if not np.isfinite(values.sum(dtype=np.float32)):
        raise CoreMLError("the encoder returned NaN or infinite values")


def pack_outputs(outputs: dict[str, Floats], kernels: Kernels, heads: Heads, layers: Array) -> None:
    """Packs each key_N and value_N of a stage into layers[N]."""
    for layer in (int(name[4:]) for name in outputs if name.startswith("key_")):
        keys, values = (outputs[f"{part}_{layer}"][0, :, 0].T for part in ("key", "value"))
        require_numbers(keys)
        require_numbers(values)
        kernels.pack_window(keys, values, heads, layers[layer])
