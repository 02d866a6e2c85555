"""A model's weights, wherever they came from."""

import base64
import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from importlib import resources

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
from whisper_ane.bundle.weights import require_finite
from whisper_ane.common.errors import FormatError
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

    def items(self, wanted: Callable[[str], bool] = bool) -> Iterator[tuple[str, Floats]]:
        return ((name, self[name]) for name in self.tensors if wanted(name))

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
        mels = self.description.dimensions.n_mels
        with (resources.files("whisper") / "assets/mel_filters.npz").open("rb") as file:
            filters = np.load(file)
            if f"mel_{mels}" not in filters:
                raise FormatError(f"it takes {mels} mel bins, where Whisper has 80 or 128")
            return filters[f"mel_{mels}"]


def stock_vocabulary(n_vocab: int) -> list[bytes]:
    name = "gpt2" if n_vocab == ENGLISH_ONLY_SIZE else "multilingual"
    lines = (resources.files("whisper") / f"assets/{name}.tiktoken").read_text().splitlines()
    return [base64.b64decode(line.split()[0]) for line in lines]
