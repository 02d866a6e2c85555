"""A model's weights, wherever they came from."""

import base64
import hashlib
import importlib.util
import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from whisper_ane.bundle.description import (
    ENGLISH_ONLY_SIZE,
    OUTPUT_PROJECTION,
    TOKEN_EMBEDDING,
    Description,
    Shape,
    check_shapes,
    tensor_shapes,
)
from whisper_ane.bundle.ggml import write_ggml
from whisper_ane.bundle.mel_filters import mel_filters
from whisper_ane.bundle.weights import require_finite
from whisper_ane.common.errors import FormatError, ModelError
from whisper_ane.kernels.operands import Floats

_FP16_MAX = 65504


@dataclass(frozen=True)
class LazyTensor:
    """Read on each use, so that a large model is never in memory at once."""

    shape: Shape
    load: Callable[[], Floats]


@dataclass
class Checkpoint:
    description: Description
    tensors: dict[str, LazyTensor]  # under OpenAI's names
    vocabulary: list[bytes]

    def __post_init__(self) -> None:
        expected = tensor_shapes(self.description.dimensions)
        if OUTPUT_PROJECTION in self.tensors:
            expected[OUTPUT_PROJECTION] = expected[TOKEN_EMBEDDING]
        check_shapes({name: tensor.shape for name, tensor in self.tensors.items()}, expected)
        if unknown := sorted(self.tensors.keys() - expected.keys()):
            raise FormatError(f"it has the tensor {unknown[0]}, which Whisper has no place for")
        if OUTPUT_PROJECTION in expected and np.array_equal(
            self[OUTPUT_PROJECTION], self[TOKEN_EMBEDDING]
        ):
            del expected[OUTPUT_PROJECTION]
        self.tensors = {name: self.tensors[name] for name in expected}

    def __getitem__(self, name: str) -> Floats:
        return self.tensors[name].load()

    def items(self) -> Iterator[tuple[str, Floats]]:
        return ((name, self[name]) for name in self.tensors)

    def fingerprint(self) -> str:
        """Reads every weight, and refuses those that fp16 cannot hold."""
        digest = hashlib.sha256(json.dumps(asdict(self.description.dimensions)).encode())
        digest.update(b"\0".join(self.vocabulary))
        for name, values in self.items():
            require_finite(name, values)
            if max(values.max(), -values.min()) > _FP16_MAX:
                raise FormatError(f"the tensor {name} holds values too large for fp16")
            digest.update(np.ascontiguousarray(values).data)
        return digest.hexdigest()

    def mel_filters(self) -> Floats:
        return mel_filters(self.description.dimensions.n_mels)

    def write_ggml(self, path: Path) -> None:
        """Writes the whole model in f16, as whisper.cpp's own converter does."""
        dims = self.description.dimensions
        write_ggml(path, dims, self.mel_filters(), self.vocabulary, self.items(), "f16")


def stock_vocabulary(n_vocab: int) -> list[bytes]:
    """For a checkpoint that brings none. Importing openai-whisper to find it would import torch."""
    package = importlib.util.find_spec("whisper")
    if package is None or package.origin is None:
        raise ModelError(
            "This checkpoint has no tokenizer, and the stock one comes with the [generate] extra. "
            "Install that, or put the model's tokenizer.json in its folder."
        )
    name = "gpt2" if n_vocab == ENGLISH_ONLY_SIZE else "multilingual"
    lines = Path(package.origin).with_name("assets").joinpath(f"{name}.tiktoken").read_text()
    return [base64.b64decode(line.split()[0]) for line in lines.splitlines()]
