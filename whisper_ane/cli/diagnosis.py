"""What `doctor` finds."""

import importlib.metadata
import shutil
import subprocess
from typing import Any

from whisper_ane import __version__
from whisper_ane.bundle import store
from whisper_ane.bundle.bundle import Package
from whisper_ane.bundle.home import home
from whisper_ane.common import machine
from whisper_ane.common.errors import ModelError, WhisperAneError
from whisper_ane.encoder import NOT_APPLE_SILICON
from whisper_ane.encoder.coreml.cache import Stage, xcrun_path
from whisper_ane.encoder.coreml.placement import placement
from whisper_ane.encoder.coreml.runtime import runtime_problem
from whisper_ane.encoder.coreml.warmup import WarmUp
from whisper_ane.generator.isolation import require_generator
from whisper_ane.kernels import MISSING_CURE, Kernels, instruction_sets

_GOOD_SHARE = 0.9
_LOW_DISK_BYTES = 2e9


def diagnose(model: str | None = None) -> dict[str, Any]:
    """`problems` break or slow something, and `notes` only inform. Each names its cure."""
    problems: list[str] = []
    notes: list[str] = []
    if not machine.is_mac():
        notes.append("This is not a Mac, so the encoder runs on the CPU.")
    elif problem := runtime_problem(False) if machine.is_apple_silicon() else NOT_APPLE_SILICON:
        problems.append(problem)
    if not instruction_sets():
        problems.append(f"The C kernels are missing. {MISSING_CURE}")
    try:
        require_generator()
    except WhisperAneError as error:
        notes.append(str(error))
    if home().exists() and shutil.disk_usage(home()).free < _LOW_DISK_BYTES:
        problems.append("The disk is nearly full, so macOS may drop its Core ML cache. Free 2 GB.")
    names = [model] if model else [folder.name for folder in store.installed()]
    if not names:
        notes.append("There are no models yet. Make one with `whisper-ane generate base`.")
    return {
        "whisper-ane": __version__,
        **machine.describe(),
        **{package: _version(package) for package in ("coremltools", "numpy", "torch")},
        "compiler": _compiler(),
        "kernels": (instruction_sets() or ["numpy"])[0],
        "home": str(home()),
        "models": {name: _examine(name, problems, notes) for name in names},
        "problems": problems,
        "notes": notes,
    }


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _compiler() -> str:
    xcrun = xcrun_path()
    if xcrun and subprocess.run([xcrun, "--find", "coremlc"], capture_output=True).returncode == 0:
        return "xcrun coremlc"
    return "coremltools (no Xcode needed)" if machine.is_mac() else "none (it comes with macOS)"


def _examine(name: str, problems: list[str], notes: list[str]) -> dict[str, Any]:
    try:
        bundle = store.open_bundle(name)
        if bundle.has_cross_packages:
            bundle.decoder_weights(Kernels())
        packages = bundle.packages() if bundle.has_cross_packages or machine.is_mac() else []
    except ModelError as error:
        problems.append(str(error))
        return {"state": "unusable"}
    report: dict[str, Any] = {"path": str(bundle.path), "cpu encoder": bundle.has_cpu_encoder}
    for label, simulated in (("cache", False), ("simulator's cache", True)):
        stages = [Stage.of(package, simulated) for package in packages]
        if stages and (not simulated or stages[0].folder.exists()):
            report[label] = _cache_state(stages)
            if failure := WarmUp(stages).failure():
                cure = "It is tried again at the next load; --compute-units gpu avoids it."
                problems.append(f"{name} could not be prepared for the ANE: {failure}. {cure}")
    if machine.is_apple_silicon() and not runtime_problem(False):
        report |= _placement(name, packages, problems, notes)
    return report


def _cache_state(stages: list[Stage]) -> str:
    warm_up = WarmUp(stages)
    if warm_up.is_running():
        return f"being prepared for the ANE ({warm_up.stages_done()} of {len(stages)} stages done)"
    if warm_up.is_done():
        return "compiled and prepared for the ANE"
    if all(stage.is_compiled() for stage in stages):
        return "compiled; it is prepared for the ANE at its next load"
    return "not compiled; that happens at its first load on a Mac"


def _placement(
    name: str, packages: list[Package], problems: list[str], notes: list[str]
) -> dict[str, Any]:
    stages = [Stage.of(package, simulated=False) for package in packages]
    if machine.macos_version() < (14, 4):
        notes.append("Core ML reports where operations run from macOS 14.4 on. Update to see it.")
        return {}
    if not WarmUp(stages).is_done():  # asking would take as long as preparing
        notes.append(f"To see where {name} runs, run it once and let its preparation finish.")
        return {}
    try:
        counts = placement(stages)
    except WhisperAneError as error:
        problems.append(
            f"Core ML gave no plan for {name}: {error}. Generate it again with --force."
        )
        return {}
    share = counts.get("ane", 0) / max(1, sum(counts.values()))
    if share < _GOOD_SHARE:
        problems.append(
            f"Only {share:.0%} of {name}'s operations are planned for the Neural Engine. A virtual "
            "machine has none. Otherwise compare the units with `whisper-ane bench`."
        )
    return {"operations": counts, "share on the ANE": round(share, 3)}
