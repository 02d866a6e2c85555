"""Silero VAD's weights, taken from their makers' release when this package is built.

They then travel as package data, so speech detection works offline with any model, and in a
frozen app. The release cannot be a dependency, because it requires torch.

setup.py runs this file as a script, so it imports nothing from the package.
"""

import hashlib
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

RELEASE = "silero-vad==6.2.3"
RELEASE_SHA256 = "7b7f5436cfcb02fae583a05b512ea96467fd449fe54cb49a5e4f06c51a1e43b8"
# The release also has a safetensors file, but that holds other weights than its runtimes use.
NETWORK_FILE = "silero_vad/data/silero_vad_16k_op15.onnx"

_ASSETS = Path(__file__).parents[1] / "assets"
WEIGHTS = _ASSETS / "silero-vad-6.2.npz"
LICENSE = _ASSETS / "silero-vad-LICENSE.txt"


def download_release(folder: Path) -> Path:
    """The makers' wheel. pip fetches it, so that the user's mirror and certificates apply."""
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary", ":all:"]
    if uv_mirror := os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL"):
        command += ["--index-url", uv_mirror]
    pip = subprocess.run([*command, "--dest", folder, RELEASE], capture_output=True, text=True)
    if pip.returncode:
        reason = pip.stderr.strip().rpartition("\n")[2]
        raise OSError(f"pip cannot download {RELEASE}: {reason}")
    (wheel,) = folder.glob("*.whl")
    if hashlib.sha256(wheel.read_bytes()).hexdigest() != RELEASE_SHA256:
        raise OSError(f"{wheel.name} does not have the checksum of Silero's release")
    return wheel


def extract(wheel: Path, weights: Path = WEIGHTS, license: Path = LICENSE) -> None:
    """Saves the network's tensors under their own names, and its licence beside them."""
    import numpy as np
    import onnx

    with zipfile.ZipFile(wheel) as release:
        graph = onnx.load_from_string(release.read(NETWORK_FILE)).graph
        (notice,) = [name for name in release.namelist() if name.endswith("/LICENSE")]
        license.write_bytes(release.read(notice))
    tensors = {
        tensor.name.removeprefix("model."): onnx.numpy_helper.to_array(tensor)
        for tensor in graph.initializer
    }
    draft = weights.with_suffix(f".{os.getpid()}.npz")
    np.savez(draft, **tensors)  # type: ignore[arg-type]
    draft.replace(weights)


def main() -> None:
    """Puts the weights among the package's assets. A source distribution has them already."""
    if WEIGHTS.exists():
        return
    try:
        with tempfile.TemporaryDirectory() as folder:
            extract(download_release(Path(folder)))
    except (OSError, ImportError) as error:
        sys.exit(
            f"Cannot get Silero VAD's weights: {error}\n"
            "The build needs pip, numpy, onnx and a package index. Without an index, set "
            f"PIP_NO_INDEX=1, and PIP_FIND_LINKS to a folder with the wheel of {RELEASE}."
        )


if __name__ == "__main__":
    main()
