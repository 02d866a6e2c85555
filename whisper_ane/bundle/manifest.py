"""manifest.json: what a bundle holds and how it was made."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from whisper_ane.bundle.description import AUDIO_POSITIONS, Description
from whisper_ane.common.errors import FormatError, ModelError
from whisper_ane.common.files import digest_of, files_under

FORMAT_VERSION = 3  # each has only added fields, whose defaults suit the earlier ones
GRAPH_VERSION = 3  # raise it with any change to the traced graph: `generate` then rebuilds
MANIFEST, DECODER_FILE, ENCODER_FILE = "manifest.json", "decoder.ggml", "encoder.ggml"
WEIGHTS_FILE = "weight.bin"  # in a package. Those of the same layers have the same one.
NO_PACKAGES = "none"  # the `encoder_weights` of a CPU-only bundle

_DIGEST = re.compile(r"[0-9a-f]{64}")
_RELATIVE_PATH = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)


@dataclass(frozen=True)
class FileRecord:
    size: int
    sha256: str


def record_files(folder: Path, item: str) -> dict[str, FileRecord]:
    """For a file of a bundle, or for every file of a package."""
    return {
        path.relative_to(folder).as_posix(): FileRecord(path.stat().st_size, digest_of(path))
        for path in files_under(folder / item)
        if not path.name.startswith(".")  # the Finder leaves .DS_Store wherever it looks
    }


def joint_digest(files: dict[str, FileRecord]) -> str:
    digests = " ".join(files[name].sha256 for name in sorted(files))
    return hashlib.sha256(digests.encode()).hexdigest()


@dataclass(frozen=True)
class ShortEncoder:
    """Packages for a window with little audio. The rest of its padding is stored inside them."""

    frames: int  # the most encoder frames of audio that it takes
    mel_frames: int  # its input is that many frames of the levelled mel
    positions: list[int]  # which of the window's 1500 frames it gives keys and values for
    packages: list[str]

    @property
    def name(self) -> str:
        return f"short windows of up to {self.frames / 50:.1f} s"

    def is_sound(self, manifest: "Manifest") -> bool:
        return (
            len(self.packages) == len(manifest.packages) > 0
            and 0 < 2 * self.frames <= self.mel_frames <= 2 * AUDIO_POSITIONS
            and self.positions == sorted(set(self.positions))
            and self.frames <= len(self.positions)
            and 0 <= self.positions[0] <= self.positions[-1] < AUDIO_POSITIONS
        )


@dataclass(frozen=True)
class MergedEncoder:
    """Packages that take the place of the last full ones, for a window whose frames are merged."""

    layer: int  # the first block that gets merged frames
    cost: float  # of the dearest join
    gain: tuple[float, ...] | None  # through which frames are compared
    frames: int  # the most that may be left
    encoder_packages: list[str]  # these take the frames' sizes too
    cross_packages: list[str]

    @property
    def packages(self) -> list[str]:
        return self.encoder_packages + self.cross_packages

    @property
    def reach(self) -> int:
        """A window that `cost` leaves up to so many frames is merged on, until it fits.

        That harms little, and else a frame too many would cost a whole larger package.
        """
        return self.frames + self.frames // 10

    @property
    def name(self) -> str:
        return f"windows merged to {self.frames} frames"

    def is_sound(self, manifest: "Manifest") -> bool:
        return (
            0 < len(self.encoder_packages) < len(self.packages) < len(manifest.packages)
            and 0 < self.frames < AUDIO_POSITIONS
            and self.cost >= 0
            and (not self.gain or len(self.gain) == manifest.description.dimensions.n_audio_state)
        )


OptionalEncoder = ShortEncoder | MergedEncoder  # a model works without them


@dataclass(frozen=True)
class Manifest:
    description: Description
    fingerprint: str  # of the source's weights and vocabulary
    source: dict[str, Any]  # location, revision, and for local files a stamp
    options: dict[str, Any]
    packages: list[str]  # in the order in which they run; none in a CPU-only bundle
    files: dict[str, FileRecord]
    graph_version: int = GRAPH_VERSION
    short_encoders: list[ShortEncoder] = field(default_factory=list)  # shortest first
    merged_encoders: list[MergedEncoder] = field(default_factory=list)  # fewest frames first
    divergences: dict[str, float] = field(default_factory=dict)  # the self-check's KL, by encoder
    wrong_units: list[str] = field(default_factory=list)  # that failed the self-check by their KL

    @property
    def optional_encoders(self) -> list[OptionalEncoder]:
        return [*self.short_encoders, *self.merged_encoders]

    @property
    def all_packages(self) -> list[str]:
        return self.packages + [name for each in self.optional_encoders for name in each.packages]

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=1) + "\n"

    def files_of(self, package: str) -> dict[str, FileRecord]:
        return {name: file for name, file in self.files.items() if name.startswith(f"{package}/")}

    def twins_of(self, name: str) -> list[str]:
        """The files that stand for one another, this one among them, in the manifest's order."""
        if not name.endswith(f"/{WEIGHTS_FILE}"):
            return [name]
        return [other for other, file in self.files.items() if file == self.files[name]]


def parse_manifest(text: bytes) -> Manifest:
    try:
        fields = json.loads(text)
        version = fields.pop("format_version")
        if version > FORMAT_VERSION:
            raise ModelError(
                f"This bundle has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade whisper-ane, or generate the bundle again."
            )
        manifest = msgspec.convert(fields, Manifest)
        sound = version >= 1 and _is_sound(manifest)
    except (
        msgspec.ValidationError,
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        RecursionError,
    ):
        sound = False
    if not sound:
        raise FormatError(f"its {MANIFEST} is damaged")
    return manifest


def _is_sound(manifest: Manifest) -> bool:
    return bool(
        _DIGEST.fullmatch(manifest.fingerprint)
        and isinstance(manifest.source["location"], str)
        and all(each.is_sound(manifest) for each in manifest.optional_encoders)
        and len({(each.cost, each.gain, len(each.packages)) for each in manifest.merged_encoders})
        <= 1
        and all(name.endswith(".mlpackage") and "/" not in name for name in manifest.all_packages)
        and all(map(manifest.files_of, manifest.all_packages))
        and (manifest.packages or ENCODER_FILE in manifest.files)
        and DECODER_FILE in manifest.files
        and all(
            _RELATIVE_PATH.fullmatch(name) and _DIGEST.fullmatch(file.sha256) and file.size >= 0
            for name, file in manifest.files.items()
        )
    )
