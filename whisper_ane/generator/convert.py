"""A torch module to an fp16 .mlpackage."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
import torch
from coremltools.optimize import coreml as optimize

from whisper_ane.bundle.bundle import FINGERPRINT_PREFIX
from whisper_ane.bundle.description import Shape

_SMALLEST_COMPRESSED = 8192  # elements; above the longest bias


def convert(
    module: torch.nn.Module,
    path: Path,
    input_name: str,
    input_shape: Shape,
    output_names: Sequence[str],
    fingerprint: str,
    weights: str = "f16",
    output_type: type = np.float16,
) -> None:
    with torch.no_grad():
        traced = torch.jit.trace(module.eval(), torch.zeros(input_shape), check_trace=False)
    model = ct.convert(
        traced,
        # Python's float32 inputs are used in place, where fp16 ones would be copied.
        inputs=[ct.TensorType(input_name, input_shape, np.float32)],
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
