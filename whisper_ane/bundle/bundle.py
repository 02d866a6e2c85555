"""An opened model: a generated bundle, or one of whisper.cpp's files."""

import hashlib
import json
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from whisper_ane.bundle.containers import Container, is_intact
from whisper_ane.bundle.description import (
    OUTPUT_PROJECTION,
    TOKEN_EMBEDDING,
    Description,
    SpecialTokens,
    check_shapes,
    runs_once_per_window,
    tensor_shapes,
)
from whisper_ane.bundle.ggml import GgmlFile, map_file, read_ggml
from whisper_ane.bundle.home import cache_folder
from whisper_ane.bundle.manifest import (
    DECODER_FILE,
    ENCODER_FILE,
    MANIFEST,
    joint_digest,
    parse_manifest,
)
from whisper_ane.bundle.stock import default_alignment_heads
from whisper_ane.bundle.weights import Weights
from whisper_ane.common.errors import FormatError, ModelError, reading
from whisper_ane.common.files import stamp_of
from whisper_ane.kernels import Kernels

FINGERPRINT_PREFIX = "whisper-ane:"  # in a package's metadata
_REGENERATE = "Make it again with `whisper-ane generate --force`."


@dataclass(frozen=True)
class Package:
    """One stage of the Core ML encoder: an .mlpackage, or someone else's .mlmodelc."""

    path: Path
    digest: str


def _identity_of(path: Path) -> str:
    """For files that have no manifest, and are too large to read through at every start."""
    return hashlib.sha256(json.dumps([str(path), stamp_of(path)]).encode()).hexdigest()


class Bundle(ABC):
    name: str
    path: Path | None  # None when it came from memory
    description: Description
    identity: str  # changes whenever the weights may have
    has_cpu_encoder: bool
    has_cross_packages: bool  # else Core ML gives features only

    @abstractmethod
    def decoder_weights(self, kernels: Kernels) -> Weights: ...

    @abstractmethod
    def encoder_weights(self, kernels: Kernels) -> Weights: ...

    @abstractmethod
    def packages(self) -> list[Package]: ...


class GeneratedBundle(Bundle):
    has_cross_packages = True

    def __init__(self, container: Container, name: str, path: Path | None) -> None:
        self.container, self.name, self.path = container, name, path
        with reading(path or name, _REGENERATE):
            self.manifest = parse_manifest(bytes(container.read(MANIFEST)))
        self.description = self.manifest.description
        self.identity = joint_digest(self.manifest.files)
        self.has_cpu_encoder = ENCODER_FILE in self.manifest.files

    def decoder_weights(self, kernels: Kernels) -> Weights:
        return Weights(self._read_half(DECODER_FILE), kernels)

    def encoder_weights(self, kernels: Kernels) -> Weights:
        if not self.has_cpu_encoder:
            raise ModelError(
                f"{self.name} was generated with --no-cpu-encoder, so it needs Core ML. "
                "Generate it again without that flag to run its encoder on the CPU."
            )
        return Weights(self._read_half(ENCODER_FILE), kernels)

    def packages(self) -> list[Package]:
        with reading(self.path or self.name, _REGENERATE):
            return [self._package(name) for name in self.manifest.packages]

    def package_digest(self, package: str) -> str:
        return joint_digest(self.manifest.files_of(package))

    def damaged_files(self) -> list[str]:
        return [
            name
            for name, record in self.manifest.files.items()
            if self.container.size(name) != record.size
            or not is_intact(self.container.read(name), record)
        ]

    def has_all_files(self) -> bool:
        return all(self.container.size(n) == f.size for n, f in self.manifest.files.items())

    def _require_size(self, name: str) -> None:
        found, recorded = self.container.size(name), self.manifest.files[name].size
        if found != recorded:
            state = "missing" if found is None else f"{found} bytes long, not {recorded}"
            raise FormatError(f"{name} is {state}")

    def _read_half(self, name: str) -> GgmlFile:
        with reading(self.path or self.name, _REGENERATE):
            self._require_size(name)
            file = read_ggml(self.container.read(name))
            dims = self.description.dimensions
            if file.fingerprint != self.manifest.fingerprint or file.dimensions != dims:
                raise FormatError(f"{name} comes from another checkpoint than the other files")
            check_tensors(file, encoder=name == ENCODER_FILE)
            return file

    def _package(self, name: str) -> Package:
        files, digest = self.manifest.files_of(name), self.package_digest(name)
        mark = (FINGERPRINT_PREFIX + self.manifest.fingerprint).encode()
        for file in files:
            is_program = file.endswith(".mlmodel") and self.container.size(file)
            if is_program and mark not in bytes(self.container.read(file)):
                raise FormatError(f"{name} comes from another checkpoint than the other files")
        for file in files:
            self._require_size(file)
        return Package(self.container.on_disk(name, files, cache_folder(digest)), digest)


class WhisperCppFile(Bundle):
    has_cpu_encoder = True
    has_cross_packages = False
    path: Path

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.stem.removeprefix("ggml-")
        with reading(path):
            self.file = read_ggml(map_file(path))
            if self.file.fingerprint:
                raise ModelError(f"{path} is half of a bundle. Pass its folder, {path.parent}.")
            check_tensors(self.file, encoder=False)
            check_tensors(self.file, encoder=True)
            dims = self.file.dimensions
            heads = default_alignment_heads(dims, self.name)
            self.description = Description(dims, SpecialTokens.stock(dims.n_vocab), heads)
            self.identity = _identity_of(path)

    def decoder_weights(self, kernels: Kernels) -> Weights:
        return Weights(self.file, kernels, foreign=str(self.path))

    encoder_weights = decoder_weights

    def packages(self) -> list[Package]:
        stem = re.sub(r"-q\d_\w$", "", self.path.stem)
        for suffix in (".mlmodelc", ".mlpackage"):
            if (path := self.path.with_name(f"{stem}-encoder{suffix}")).is_dir():
                return [Package(path, _identity_of(path))]
        raise ModelError(
            f"There is no {stem}-encoder.mlmodelc beside {self.path}. Put whisper.cpp's Core ML "
            f"encoder there, or run `whisper-ane generate {self.path}`."
        )


def check_tensors(file: GgmlFile, encoder: bool) -> None:
    shapes = tensor_shapes(file.dimensions)
    if OUTPUT_PROJECTION in file.tensors:
        shapes[OUTPUT_PROJECTION] = shapes[TOKEN_EMBEDDING]
    half = {name: shape for name, shape in shapes.items() if runs_once_per_window(name) == encoder}
    check_shapes({name: tensor.shape for name, tensor in file.tensors.items()}, half)
