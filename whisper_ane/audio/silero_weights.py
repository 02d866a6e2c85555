"""Silero VAD's weights, taken from their makers' release when this package is built.

They then travel as package data, so speech detection works offline with any model, and in a
frozen app. The release cannot be a dependency, because it requires torch.

setup.py runs this file as a script, so it imports nothing from the package.
"""

import hashlib
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from urllib.parse import quote

RELEASE = "silero-vad==6.2.3"
RELEASE_SHA256 = "7b7f5436cfcb02fae583a05b512ea96467fd449fe54cb49a5e4f06c51a1e43b8"
# The release also has a safetensors file, but that holds other weights than its runtimes use.
NETWORK_FILE = "silero_vad/data/silero_vad_16k_op15.onnx"

_ASSETS = Path(__file__).parents[1] / "assets"
WEIGHTS = _ASSETS / "silero-vad-6.2.npz"
LICENSE = _ASSETS / "silero-vad-LICENSE.txt"


def index_url(uv_index: str) -> str:
    """An index as uv takes it, `url` or `name=url`, in pip's form. A name may have a password."""
    named = re.fullmatch(r"([\w.-]+)=(.+)", uv_index)
    if not named:
        return uv_index
    name, url = re.sub(r"\W", "_", named[1]).upper(), named[2]
    login = [os.environ.get(f"UV_INDEX_{name}_{part}", "") for part in ("USERNAME", "PASSWORD")]
    if not any(login):
        return url
    return url.replace("://", f"://{':'.join(quote(part, safe='') for part in login)}@", 1)


def pip_environment() -> dict[str, str]:
    """uv's indexes, for the pip that runs inside its build. A command line would show passwords."""
    variables = dict(os.environ)
    if default := variables.get("UV_DEFAULT_INDEX") or variables.get("UV_INDEX_URL"):
        variables["PIP_INDEX_URL"] = index_url(default)
    if others := variables.get("UV_INDEX") or variables.get("UV_EXTRA_INDEX_URL"):
        variables["PIP_EXTRA_INDEX_URL"] = " ".join(map(index_url, others.split()))
    return variables


def download_release(folder: Path) -> Path:
    """The makers' wheel. pip fetches it, so that the user's mirror and certificates apply."""
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary", ":all:"]
    command += ["--dest", str(folder), RELEASE]
    pip = subprocess.run(command, capture_output=True, text=True, env=pip_environment())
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
