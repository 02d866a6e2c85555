"""Builds the C kernels and fetches Silero's weights. Everything else is in pyproject.toml."""

import subprocess
import sys
from glob import glob

from setuptools import Extension, setup

# -P keeps the script's own folder off the import path, where it could hide other modules.
if subprocess.run([sys.executable, "-P", "whisper_ane/audio/silero_weights.py"]).returncode:
    sys.exit(1)

setup(
    ext_modules=[
        Extension(
            "whisper_ane.kernels._native",
            sources=sorted(glob("whisper_ane/kernels/c/*.c")),
            depends=sorted(glob("whisper_ane/kernels/c/*.h")),
            # Contraction would let a token's result depend on the size of its batch.
            extra_compile_args=["-O3", "-g0", "-std=gnu11", "-ffp-contract=off", "-pthread"],
            libraries=["m"],
            py_limited_api=True,
            optional=True,  # without a compiler the NumPy kernels take over
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
