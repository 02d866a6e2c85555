"""A torch module to an fp16 .mlpackage, and one weights file for packages of the same layers."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
import torch
from coremltools.libmilstoragepython import _BlobStorageWriter
from coremltools.optimize import coreml as optimize

from whisper_ane.bundle.bundle import FINGERPRINT_PREFIX
from whisper_ane.bundle.description import Shape
from whisper_ane.bundle.manifest import WEIGHTS_FILE
from whisper_ane.encoder.coreml.program import Program, blob_kind
from whisper_ane.kernels.operands import Array

_SMALLEST_COMPRESSED = 8192  # elements; above the longest bias


def convert(
    module: torch.nn.Module,
    path: Path,
    inputs: dict[str, Shape],
    output_names: Sequence[str],
    fingerprint: str,
    weights: str = "f16",
    output_type: type = np.float16,
) -> None:
    with torch.no_grad():
        examples = tuple(map(torch.zeros, inputs.values()))
        traced = torch.jit.trace(module.eval(), examples, check_trace=False)
    model = ct.convert(
        traced,
        # Python's float32 inputs are used in place, where fp16 ones would be copied.
        inputs=[ct.TensorType(name, shape, np.float32) for name, shape in inputs.items()],
        outputs=[ct.TensorType(name, dtype=output_type) for name in output_names],
        convert_to="mlprogram",
        compute_precision=ct.precision.FLOAT16,
        minimum_deployment_target=ct.target.macOS14,
        skip_model_load=True,
    )
    model = compress(model, weights)
    model.user_defined_metadata["fingerprint"] = FINGERPRINT_PREFIX + fingerprint
    model.save(str(path))


def compress(model: Any, weights: str) -> Any:
    if weights == "f16":
        return model
    if weights == "int8":
        how = optimize.OpLinearQuantizerConfig(
            "linear_symmetric", weight_threshold=_SMALLEST_COMPRESSED
        )
        apply = optimize.linear_quantize_weights
    else:
        bits = int(weights.removesuffix("bit"))
        how = optimize.OpPalettizerConfig("kmeans", bits, weight_threshold=_SMALLEST_COMPRESSED)
        apply = optimize.palettize_weights
    return apply(model, optimize.OptimizationConfig(op_type_configs={"conv": how}))


def move_weights(source: Path, target: Path) -> tuple[Path, Path]:
    """Adds the weights that only `source` has to `target`'s file, and points `source` at them.

    Returns both packages' weights files. The caller puts the second in the first one's place.
    Core ML's own way to share weights, a package with several functions, needs macOS 15.
    """
    program, host = Program(source), Program(target)
    offsets = {_key(kind, data): blob.offset for blob, kind, data in _blobs(host)}
    (own_file,), (host_file,) = source.rglob(WEIGHTS_FILE), target.rglob(WEIGHTS_FILE)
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
