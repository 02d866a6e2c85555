"""One weights file for a full package and its short twin, so that the disk holds it once.

Core ML's own way to share weights, a package with several functions, needs macOS 15.
"""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from coremltools.libmilstoragepython import _BlobStorageWriter

from whisper_ane.encoder.coreml.program import Program, blob_kind
from whisper_ane.kernels.operands import Array


def move_weights(source: Path, target: Path) -> tuple[Path, Path]:
    """Adds the weights that only `source` has to `target`'s file, and points `source` at them.

    Returns both packages' weights files. The caller puts the second in the first one's place.
    """
    program, host = Program(source), Program(target)
    offsets = {_key(kind, data): blob.offset for blob, kind, data in _blobs(host)}
    (own_file,), (host_file,) = source.rglob("weight.bin"), target.rglob("weight.bin")
    writer = _BlobStorageWriter(str(host_file), truncate_file=False)
    for blob, kind, data in _blobs(program):
        key = _key(kind, data)
        if key not in offsets:
            offsets[key] = getattr(writer, f"write_{kind}_data")(data)
        blob.offset = offsets[key]
    del writer  # which closes the file
    program.save()
    return own_file, host_file


def _blobs(program: Program) -> Iterator[tuple[Any, str, Array]]:
    for operation in program.operations:
        for stored in operation.attributes.values():
            if stored.HasField("blobFileValue"):
                yield stored.blobFileValue, blob_kind(stored), program.read_blob(stored)


def _key(kind: str, data: Array) -> tuple[str, bytes]:
    return kind, hashlib.sha256(data.data).digest()
