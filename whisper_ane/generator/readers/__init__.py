"""Every kind of source, read into one Checkpoint."""

from pathlib import Path

from whisper_ane.bundle.bundle import WhisperCppFile
from whisper_ane.bundle.ggml import MAGIC, Tensor
from whisper_ane.common.control import Control
from whisper_ane.common.errors import ModelError
from whisper_ane.generator.checkpoint import Checkpoint, LazyTensor
from whisper_ane.generator.readers.huggingface import read_huggingface
from whisper_ane.generator.readers.openai import read_openai
from whisper_ane.generator.sources import Source


def read_checkpoint(source: Source, control: Control) -> Checkpoint:
    path = Path(source.location)
    if not (source.is_local and path.is_file()):
        return read_huggingface(source, control)
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == MAGIC:
        opened = WhisperCppFile(path)
        vocabulary = opened.file.vocabulary[: opened.description.special_tokens.end]
        return Checkpoint(opened.description, lazy_ggml(opened.file.tensors), vocabulary)
    if magic == b"GGUF":
        raise ModelError(f"{path} is a GGUF file. Pass whisper.cpp's ggml-NAME.bin instead.")
    if path.suffix in (".safetensors", ".json") or path.name.startswith("pytorch_model"):
        raise ModelError(f"{path} is one file of a Hugging Face model. Pass its folder instead.")
    return read_openai(path)


def lazy_ggml(tensors: dict[str, Tensor]) -> dict[str, LazyTensor]:
    return {name: LazyTensor(tensor.shape, tensor.floats) for name, tensor in tensors.items()}
