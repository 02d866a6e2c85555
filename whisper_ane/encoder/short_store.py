"""A model's stored padding, kept on disk so that it is computed and checked only once."""

import json
import logging
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from whisper_ane.bundle.home import padding_folder
from whisper_ane.common.errors import StorageError
from whisper_ane.common.files import replacing
from whisper_ane.encoder.short import Plan
from whisper_ane.kernels.operands import Array

VERSION = 1  # raise it with any change to the stored clip, the check or the packed layout
_RECORD, _ARRAYS = "check.json", ("self_attention.npy", "cross_attention.npy")

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Padding:
    """The stored clip's packed keys and values, a row for each layer, and how to use them."""

    plan: Plan
    self_attention: Array
    cross_attention: Array | tuple[Array, ...]


@dataclass(frozen=True)
class CheckResult:
    divergence: float  # of the last plan that was tried
    padding: Padding | None  # None when the model needs full windows


def folder_for(identity: str, kernels: str) -> Path:
    """Each form of the kernels packs keys and values in its own way."""
    return padding_folder(identity) / f"{kernels}-{VERSION}"


def save(folder: Path, result: CheckResult) -> None:
    record: dict[str, object] = {"divergence": result.divergence, "plan": None}
    try:
        with replacing(folder) as draft:
            draft.mkdir()
            if padding := result.padding:
                arrays = padding.self_attention, padding.cross_attention
                for name, values in zip(_ARRAYS, arrays, strict=True):
                    np.save(draft / name, values)
                record["plan"] = {"margin": padding.plan.margin, "sinks": padding.plan.sinks}
                record["checksum"] = _checksum(padding)
            (draft / _RECORD).write_text(json.dumps(record) + "\n")
    except StorageError as error:
        log.warning("Short windows will be prepared again at the next start. %s", error)


def load(folder: Path) -> CheckResult | None:
    """None when nothing is saved, or it is damaged: either way it is computed afresh."""
    try:
        record = json.loads((folder / _RECORD).read_bytes())
        if record["plan"] is None:
            return CheckResult(record["divergence"], None)
        plan = Plan(record["plan"]["margin"], tuple(record["plan"]["sinks"]))
        arrays = (np.asarray(np.load(folder / name, mmap_mode="r")) for name in _ARRAYS)
        padding = Padding(plan, *arrays)
        if _checksum(padding) == record["checksum"]:
            return CheckResult(record["divergence"], padding)
    except (OSError, EOFError, ValueError, KeyError, TypeError):
        pass
    return None


def _checksum(padding: Padding) -> int:
    checksum = zlib.crc32(repr(padding.plan).encode())
    for values in (padding.self_attention, padding.cross_attention):
        checksum = zlib.crc32(np.asarray(values).data, checksum)
    return checksum
