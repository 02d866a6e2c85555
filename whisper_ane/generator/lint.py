"""Checks that a saved program keeps the Neural Engine's published rules."""

from pathlib import Path

from whisper_ane.encoder.coreml.program import Program

# What Apple's reference transformer for the ANE, and its compressed weights, convert to.
KNOWN_OPERATIONS = frozenset(
    {"add", "batch_norm", "concat", "conv", "einsum", "gelu", "layer_norm", "mul", "softmax"}
    | {"reduce_mean", "rsqrt", "sub", "split", "tanh", "transpose", "expand_dims", "squeeze"}
    | {"constexpr_affine_dequantize", "constexpr_lut_to_dense"}
)
MAX_SPATIAL_SIZE, MAX_CHANNELS = 16_384, 65_536


def lint(package: Path) -> list[str]:
    program = Program(package)
    inputs = {item.name for item in program.inputs}
    problems = [f"the input {i.name} has no fixed shape" for i in program.inputs if None in i.shape]
    for op in program.operations:
        if op.kind == "const":
            continue
        name = op.outputs[0].name
        at_edge = op.kind == "cast" and (op.inputs["x"][0] in inputs or name in program.outputs)
        if not at_edge and op.kind not in KNOWN_OPERATIONS:
            problems.append(f"{name} is a {op.kind}, which is not known to run there")
        for output in op.outputs:
            if not at_edge and output.dtype != "FLOAT16":
                problems.append(f"{output.name} is {output.dtype}, not fp16")
            sizes = [size for size in output.shape if size is not None]
            if len(sizes) != len(output.shape):
                problems.append(f"{output.name} has no fixed shape")
            elif (
                len(sizes) > 4
                or max(sizes[-2:], default=0) > MAX_SPATIAL_SIZE
                or max(sizes, default=0) > MAX_CHANNELS
            ):
                problems.append(f"{output.name} has the shape {output.shape}, beyond the limits")
    return problems
