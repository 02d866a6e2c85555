"""manifest.json: what a bundle holds and how it was made."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from whisper_ane.bundle.description import AUDIO_POSITIONS, Description, Dimensions, SpecialTokens
from whisper_ane.common.errors import FormatError, ModelError
from whisper_ane.common.files import digest_of, files_under

FORMAT_VERSION = 2  # 1 always has Core ML packages, and never short encoders
GRAPH_VERSION = 2  # raise it with any change to the traced graph: `generate` then rebuilds
MANIFEST, DECODER_FILE, ENCODER_FILE = "manifest.json", "decoder.ggml", "encoder.ggml"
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
class ShortRecord:
    """The packages that encode a short window. See `ShortEncoder`."""

    frames: int
    mel_frames: int
    positions: list[int]
    packages: list[str]


@dataclass(frozen=True)
class Manifest:
    description: Description
    fingerprint: str  # of the source's weights and vocabulary
    source: dict[str, Any]  # location, revision, and for local files a stamp
    options: dict[str, Any]
    packages: list[str]  # in the order in which they run; none in a CPU-only bundle
    files: dict[str, FileRecord]
    graph_version: int = GRAPH_VERSION
    short_encoders: list[ShortRecord] = field(default_factory=list)
    divergences: dict[str, float] = field(default_factory=dict)  # the self-check's KL, by encoder

    @property
    def all_packages(self) -> list[str]:
        return self.packages + [name for short in self.short_encoders for name in short.packages]

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=1) + "\n"

    def files_of(self, package: str) -> dict[str, FileRecord]:
        return {name: file for name, file in self.files.items() if name.startswith(f"{package}/")}


def parse_manifest(text: bytes) -> Manifest:
    try:
        fields = json.loads(text)
        version = fields.pop("format_version")
        if version > FORMAT_VERSION:
            raise ModelError(
                f"This bundle has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade whisper-ane, or generate the bundle again."
            )
        described = fields["description"]
        described["dimensions"] = Dimensions(**described["dimensions"])
        described["special_tokens"] = SpecialTokens(**described["special_tokens"])
        fields["description"] = Description(**described)
        fields["files"] = {name: FileRecord(**file) for name, file in fields["files"].items()}
        shorts = fields.get("short_encoders", ())
        fields["short_encoders"] = [ShortRecord(**short) for short in shorts]
        manifest = Manifest(**fields)
        sound = version in (1, 2) and _is_sound(manifest)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        sound = False
    if not sound:
        raise FormatError(f"its {MANIFEST} is damaged")
    return manifest


def _is_sound_short_record(short: ShortRecord) -> bool:
    return bool(
        isinstance(short.packages, list)
        and short.packages
        and all(type(number) is int for number in (short.frames, short.mel_frames))
        and all(type(position) is int for position in short.positions)
        and 0 < 2 * short.frames <= short.mel_frames <= 2 * AUDIO_POSITIONS
        and short.positions == sorted(set(short.positions))
        and short.frames <= len(short.positions)
        and 0 <= short.positions[0] <= short.positions[-1] < AUDIO_POSITIONS
    )


def _is_sound(manifest: Manifest) -> bool:
    return bool(
        _DIGEST.fullmatch(manifest.fingerprint)
        and isinstance(manifest.source["location"], str)
        and isinstance(manifest.options, dict)
        and isinstance(manifest.graph_version, int)
        and isinstance(manifest.packages, list)
        and all(isinstance(value, float) for value in manifest.divergences.values())
        and all(map(_is_sound_short_record, manifest.short_encoders))
        and all(name.endswith(".mlpackage") and "/" not in name for name in manifest.all_packages)
        and all(map(manifest.files_of, manifest.all_packages))
        and (manifest.packages or ENCODER_FILE in manifest.files)
        and DECODER_FILE in manifest.files
        and all(
            _RELATIVE_PATH.fullmatch(name) and _DIGEST.fullmatch(file.sha256) and file.size >= 0
            for name, file in manifest.files.items()
        )
    )
