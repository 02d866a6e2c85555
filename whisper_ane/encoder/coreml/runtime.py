"""Getting hold of coremltools, real or simulated."""

import importlib.util
import sys
from pathlib import Path
from typing import Any

from whisper_ane.common import machine
from whisper_ane.common.errors import CoreMLError

# coremltools imports these when it finds them, which costs seconds and hundreds of megabytes.
_UNNEEDED = ("torch", "torchvision", "torchaudio", "transformers", "tensorflow", "sklearn", "scipy")


def coremltools_problem(native_module: str) -> str | None:
    """Looks without importing, so that it is quick and can come before any download."""
    spec = importlib.util.find_spec("coremltools")
    if spec is None or spec.origin is None:
        return "coremltools is not installed. Run `pip install coremltools`."
    if not any(Path(spec.origin).parent.glob(f"{native_module}*")):
        if sys.version_info >= (3, 14):
            cure = "This Python needs a later one: run `pip install 'coremltools>=9.1.dev1'`."
        else:
            cure = "They exist only for macOS and x86-64 Linux: generate the model there."
        return f"coremltools is installed without its native modules. {cure}"
    return None


def runtime_problem(simulated: bool) -> str | None:
    if simulated:
        return coremltools_problem("libmilstoragepython")
    if not machine.is_mac():
        return "Core ML exists only on macOS. Use the cpu encoder, or the simulator."
    if machine.macos_version() < (14,):
        return "The Core ML encoder needs macOS 14 or later. Update macOS, or use the cpu encoder."
    return coremltools_problem("libcoremlpython")


def neural_engine_problem() -> str | None:
    """Why this Mac cannot use the Neural Engine, and the cure. None off a Mac. It is quick."""
    if not machine.is_mac():
        return None
    if machine.is_under_rosetta():
        return (
            "This is an Intel Python under Rosetta, which cannot reach the Neural Engine. Install "
            "an arm64 Python (python.org's, or Homebrew's in /opt/homebrew), and install "
            "whisper-ane with it from a terminal in which `uname -m` prints arm64."
        )
    if not machine.is_apple_silicon():
        return "This Mac has an Intel processor, and only Apple Silicon has a Neural Engine."
    return runtime_problem(simulated=False)


def require_runtime(simulated: bool) -> None:
    if problem := runtime_problem(simulated):
        raise CoreMLError(problem)


def import_coremltools(simulated: bool) -> Any:
    """For child processes only: it changes what the process can import."""
    for name in _UNNEEDED:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    if simulated:
        from whisper_ane.encoder.coreml import simulator

        return simulator.install()
    import coremltools

    return coremltools
