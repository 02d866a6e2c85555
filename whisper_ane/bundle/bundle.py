"""An opened model: a generated bundle, or one of whisper.cpp's files."""

import hashlib
import importlib.util
import json
import logging
import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from whisper_ane.bundle.containers import Container, Folder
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
from whisper_ane.bundle.home import cache_folder, models_folder, store_once, verified_mark
from whisper_ane.bundle.manifest import (
    DECODER_FILE,
    ENCODER_FILE,
    MANIFEST,
    WEIGHTS_FILE,
    OptionalEncoder,
    joint_digest,
    parse_manifest,
    record_files,
)
from whisper_ane.bundle.stock import default_alignment_heads, stock_name_of_hub_id
from whisper_ane.bundle.weights import Weights
from whisper_ane.common.control import Control
from whisper_ane.common.errors import FormatError, ModelError, StorageError, reading
from whisper_ane.common.files import locked, replacing, stamp_of
from whisper_ane.kernels import Kernels

FINGERPRINT_PREFIX = "whisper-ane:"  # in a package's metadata
REGENERATE = "Make it again with `whisper-ane generate --force`."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Package:
    """One stage of the Core ML encoder: an .mlpackage, or someone else's .mlmodelc."""

    path: Path
    digest: str

    def is_unchanged(self) -> bool:
        """Reads every file. False after damage, or once the model has been generated again."""
        with suppress(OSError):
            if self.digest == _identity_of(self.path):
                return True
            return self.digest == joint_digest(record_files(self.path.parent, self.path.name))
        return False


def _identity_of(path: Path) -> str:
    """For files that have no manifest, and are too large to read through at every start."""
    stamp = [entry for entry in stamp_of(path) if Path(str(entry[0])).name != ".DS_Store"]
    return hashlib.sha256(json.dumps([str(path), stamp]).encode()).hexdigest()


class Bundle(ABC):
    name: str
    path: Path | None  # None when it came from memory
    description: Description
    identity: str  # changes whenever the weights may have
    has_cpu_encoder: bool
    has_core_ml: bool
    has_cross_packages: bool  # else Core ML gives features only
    wrong_units: Sequence[str] = ()  # the compute units on which its packages gave wrong numbers

    @abstractmethod
    def decoder_weights(self, kernels: Kernels) -> Weights: ...

    @abstractmethod
    def encoder_weights(self, kernels: Kernels) -> Weights: ...

    @abstractmethod
    def packages(self) -> list[Package]: ...

    def optional_encoders(self) -> list[tuple[OptionalEncoder, list[Package]]]:
        """One whose files are damaged is left out, with a warning."""
        return []


class GeneratedBundle(Bundle):
    has_cross_packages = True

    def __init__(self, container: Container, name: str, path: Path | None) -> None:
        self.container, self.name, self.path = container, name, path
        with reading(path or name, REGENERATE):
            self.manifest = parse_manifest(bytes(container.read(MANIFEST)))
        self.description = self.manifest.description
        self.identity = joint_digest(self.manifest.files)
        self.has_cpu_encoder = ENCODER_FILE in self.manifest.files
        self.has_core_ml = bool(self.manifest.packages)
        self.wrong_units = self.manifest.wrong_units

    def decoder_weights(self, kernels: Kernels) -> Weights:
        return Weights(self._read_half(DECODER_FILE), kernels)

    def encoder_weights(self, kernels: Kernels) -> Weights:
        if not self.has_cpu_encoder:
            raise ModelError(
                f"{self.name} was made by `whisper-ane generate --no-cpu-encoder`, so it needs "
                "Core ML. Generate it again without that flag to run its encoder on the CPU."
            )
        return Weights(self._read_half(ENCODER_FILE), kernels)

    def packages(self) -> list[Package]:
        if not self.has_core_ml:
            raise ModelError(f"{self.name} was built for the CPU only. {self.how_to_complete()}")
        return self._packages(self.manifest.packages)

    def optional_encoders(self) -> list[tuple[OptionalEncoder, list[Package]]]:
        found = []
        for encoder in self.manifest.optional_encoders:
            try:
                found.append((encoder, self._packages(encoder.packages)))
            except (ModelError, StorageError) as error:
                log.warning("The packages for %s are left out. %s", encoder.name, error)
        return found

    def how_to_complete(self) -> str:
        """A sentence that tells the owner of a CPU-only bundle how to get the Neural Engine."""
        location = self.manifest.source["location"]
        source = stock_name_of_hub_id(location) or location
        command = ["whisper-ane", "generate", source]
        if source != self.name and self.path and self.path.parent == models_folder():
            command += ["--name", self.name]
        if revision := self.manifest.source.get("revision"):
            command += ["--revision", str(revision)]
        if self.manifest.options.get("decoder_weights") == "f16":
            command += ["--decoder-weights", "f16"]
        install = "" if importlib.util.find_spec("torch") else "install the [generate] extra and "
        return f"To use the Neural Engine of a Mac, {install}run `{shlex.join(command)}`."

    def package_digest(self, package: str) -> str:
        return joint_digest(self.manifest.files_of(package))

    def stored_as(self, name: str) -> str:
        """An export holds the weights that packages share only once, under the first name."""
        names = (name, *self.manifest.twins_of(name))
        return next((each for each in names if self.container.size(each) is not None), name)

    def damaged_files(self, control: Control | None = None) -> list[str]:
        """Reads every file, whether or not it has been written to since it was last verified."""
        damaged = []
        for name, record in self.manifest.files.items():
            if control:
                control.check()
            with suppress(FormatError, OSError):
                stored = self.stored_as(name)
                has_size = self.container.size(stored) == record.size
                if has_size and self.container.matches(stored, self.container.read(stored), record):
                    continue
            damaged.append(name)
        return damaged

    def is_intact(self) -> bool:
        """Quick, once each file has been verified."""
        try:
            for name in map(self.stored_as, self.manifest.files):
                self._require_size(name)
                self._require_digest(name, self.container.read(name))
        except (FormatError, OSError):
            return False
        return True

    def _require_size(self, name: str) -> None:
        found, recorded = self.container.size(name), self.manifest.files[name].size
        if found != recorded:
            state = "missing" if found is None else f"{found} bytes long, not {recorded}"
            raise FormatError(f"{name} is {state}")

    def _require_digest(self, name: str, data: memoryview) -> None:
        """Hashing would slow every start, so it is done again only after a write to the file."""
        record, stamp = self.manifest.files[name], self.container.stamp(name)
        mark = verified_mark(record.sha256)
        with suppress(OSError):
            if stamp and mark.read_bytes() == stamp.encode():
                return
        if not self.container.matches(name, data, record):
            raise FormatError(f"{name} is damaged, or has been replaced")
        if stamp:
            with suppress(OSError):  # the home may be read-only
                mark.parent.mkdir(parents=True, exist_ok=True)
                mark.write_text(stamp)

    def _read_half(self, name: str) -> GgmlFile:
        with reading(self.path or self.name, REGENERATE):
            self._require_size(name)
            data = self.container.read(name)
            file = read_ggml(data)
            dims = self.description.dimensions
            if file.fingerprint != self.manifest.fingerprint or file.dimensions != dims:
                raise FormatError(f"{name} comes from another checkpoint than the other files")
            self._require_digest(name, data)
            check_tensors(file, encoder=name == ENCODER_FILE)
            return file

    def _packages(self, names: list[str]) -> list[Package]:
        with reading(self.path or self.name, REGENERATE):
            return [self._package(name) for name in names]

    def _package(self, name: str) -> Package:
        files, digest = self.manifest.files_of(name), self.package_digest(name)
        mark = (FINGERPRINT_PREFIX + self.manifest.fingerprint).encode()
        for file in files:
            is_program = file.endswith(".mlmodel") and self.container.size(file)
            if is_program and mark not in bytes(self.container.read(file)):
                raise FormatError(f"{name} comes from another checkpoint than the other files")
        for file in files:
            self._require_size(self.stored_as(file))
        if isinstance(self.container, Folder) and all(self.stored_as(f) == f for f in files):
            return Package(self.container.path / name, digest)
        return Package(self._unpack(name, cache_folder(digest)), digest)

    def _unpack(self, package: str, cache: Path) -> Path:
        files, unpacked = self.manifest.files_of(package), Folder(cache)
        with locked(cache / "unpack.lock"):
            if all(unpacked.size(name) == record.size for name, record in files.items()):
                return cache / package
            with replacing(cache / package) as draft:
                for name, record in files.items():
                    stored = self.stored_as(name)
                    data = self.container.read(stored)
                    if not self.container.matches(stored, data, record):
                        raise FormatError(f"{stored} is damaged")
                    path = draft / name.removeprefix(f"{package}/")
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(data)
                    if path.name == WEIGHTS_FILE:
                        store_once(path, f"*.mlpackage/**/{WEIGHTS_FILE}")
        return cache / package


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
        self.has_core_ml = self._encoder_beside() is not None

    def decoder_weights(self, kernels: Kernels) -> Weights:
        return Weights(self.file, kernels, foreign=str(self.path))

    encoder_weights = decoder_weights

    def packages(self) -> list[Package]:
        if path := self._encoder_beside():
            return [Package(path, _identity_of(path))]
        raise ModelError(
            f"There is no {self._encoder_name}.mlmodelc beside {self.path}. Put whisper.cpp's "
            f"Core ML encoder there, or run `whisper-ane generate {self.path}`."
        )

    @property
    def _encoder_name(self) -> str:
        unquantized = re.sub(r"-q\d_\w$", "", self.path.stem)
        return f"{unquantized}-encoder"

    def _encoder_beside(self) -> Path | None:
        for suffix in (".mlmodelc", ".mlpackage"):
            if (path := self.path.with_name(self._encoder_name + suffix)).is_dir():
                return path
        return None


def check_tensors(file: GgmlFile, encoder: bool) -> None:
    shapes = tensor_shapes(file.dimensions)
    if OUTPUT_PROJECTION in file.tensors:
        shapes[OUTPUT_PROJECTION] = shapes[TOKEN_EMBEDDING]
    half = {name: shape for name, shape in shapes.items() if runs_once_per_window(name) == encoder}
    check_shapes({name: tensor.shape for name, tensor in file.tensors.items()}, half)
