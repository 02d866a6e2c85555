"""What `doctor` finds."""

import importlib.metadata
import shutil
import subprocess
from typing import Any

from whisper_ane import __version__
from whisper_ane.bundle import store
from whisper_ane.bundle.bundle import REGENERATE, Bundle
from whisper_ane.bundle.home import home
from whisper_ane.common import machine
from whisper_ane.common.errors import ModelError, WhisperAneError
from whisper_ane.common.files import size_of
from whisper_ane.encoder.coreml import placement
from whisper_ane.encoder.coreml.cache import Packages, Stage, xcrun_path
from whisper_ane.encoder.coreml.fallback import NEVER_HITS, describe_wrong_units
from whisper_ane.encoder.coreml.runtime import neural_engine_problem
from whisper_ane.encoder.coreml.warmup import CacheMisses, WarmUp, system_cache_sizes
from whisper_ane.generator.isolation import require_generator
from whisper_ane.kernels import MISSING_CURE, Kernels, instruction_sets

_GOOD_SHARE_ON_ANE = 0.9
_LOW_DISK_BYTES = 2e9
# macOS's cache should hold about one copy of each compiled model, and other programs' models.
_CACHE_COPIES, _CACHE_ALLOWANCE_BYTES = 3, 2e9


def diagnose(model: str | None = None) -> dict[str, Any]:
    """`problems` break or slow something, and `notes` only inform. Each names its cure."""
    findings = _Findings()
    findings.check_machine()
    names = [model] if model else [folder.name for folder in store.installed()]
    if not names:
        findings.notes.append("There are no models yet. Make one with `whisper-ane generate base`.")
    return {
        "whisper-ane": __version__,
        **machine.describe(),
        **{package: _version(package) for package in ("coremltools", "numpy", "torch")},
        "compiler": _compiler(),
        "kernels": (instruction_sets() or ["numpy"])[0],
        "home": str(home()),
        **findings.check_system_cache(),
        "models": {name: findings.check_model(name) for name in names},
        "problems": findings.problems,
        "notes": findings.notes,
    }


class _Findings:
    def __init__(self) -> None:
        self.problems: list[str] = []
        self.notes: list[str] = []

    def check_machine(self) -> None:
        if not machine.is_mac():
            self.notes.append("This is not a Mac, so the encoder runs on the CPU.")
        elif problem := neural_engine_problem():
            self.problems.append(problem)
        elif machine.macos_version() < (14, 4):
            self.notes.append(
                "Core ML says where operations run from macOS 14.4 on. Update to see."
            )
        if not instruction_sets():
            self.problems.append(f"The C kernels are missing. {MISSING_CURE}")
        try:
            require_generator()
        except WhisperAneError as error:
            self.notes.append(str(error))
        if home().exists() and shutil.disk_usage(home()).free < _LOW_DISK_BYTES:
            self.problems.append(
                "The disk is nearly full, so macOS may drop its Core ML cache. Free 2 GB."
            )

    def check_system_cache(self) -> dict[str, str]:
        sizes = system_cache_sizes()
        if not sizes and not machine.is_mac():
            return {}
        total = sum(sizes.values())
        compiled = sum(size_of(folder) for folder in home().glob("compiled/*/"))
        if total > _CACHE_COPIES * compiled + _CACHE_ALLOWANCE_BYTES:
            self.problems.append(
                f"macOS's cache of prepared models has grown to {_megabytes(total)}, for "
                f"{_megabytes(compiled)} of compiled ones. Delete "
                f"{max(sizes, key=sizes.__getitem__)}: each model is then prepared once more."
            )
        return {"macOS's cache": _megabytes(total)}

    def check_model(self, name: str) -> dict[str, Any]:
        try:
            bundle = store.open_bundle(name)
            bundle.decoder_weights(Kernels())
            facts: dict[str, Any] = {
                "path": str(bundle.path),
                "cpu encoder": bundle.has_cpu_encoder,
            }
            return facts | self._check_core_ml(name, bundle)
        except ModelError as error:
            self.problems.append(str(error))
            return {"state": "unusable"}

    def _check_core_ml(self, name: str, bundle: Bundle) -> dict[str, Any]:
        try:
            bundle.packages()
        except ModelError as error:
            if bundle.has_core_ml:
                raise
            if machine.is_mac():
                self.notes.append(str(error))  # it says how to get one
            return {"Core ML encoder": "none"}
        facts: dict[str, Any] = {}
        for label, simulated in (("simulator's cache", True), ("cache", False)):
            packages = Packages.of(bundle, simulated)
            if packages.full[0].folder.exists() or not simulated:
                warm_up = WarmUp(packages.full, packages.optional_stages)
                facts[label] = _cache_state(warm_up)
                self._check_preparation(name, warm_up)
                facts |= self._check_placement(name, packages.full)
                self._check_optional_encoders(name, packages)
        if packages.wrong_units:
            self.problems.append(f"{name}: {describe_wrong_units(packages.wrong_units)}")
        names = [encoder.name for encoder, _ in packages.optional]
        facts["also packages for"] = "; ".join(names) or "nothing but full windows"
        return facts

    def _check_preparation(self, name: str, warm_up: WarmUp) -> None:
        if not warm_up.is_done() and (failure := warm_up.failure()):
            self.problems.append(
                f"{name} could not be prepared for the ANE: {failure}. It is tried again at the "
                "next load; --compute-units gpu avoids it."
            )
        if CacheMisses(warm_up.stages[0]).never_hits():
            self.problems.append(
                f"For {name}, the cache never hits: {NEVER_HITS}. Free some disk space, or try "
                "another build of Python."
            )

    def _check_optional_encoders(self, name: str, packages: Packages) -> None:
        for encoder, stages in packages.optional:
            found = placement.recall_all(stages)
            reason = placement.why_not_on_ane(found) if found else None
            if reason and reason != placement.NO_ANE:
                self.notes.append(
                    f"On the Neural Engine, {name} goes without its packages for {encoder.name}: "
                    f"{reason}."
                )

    def _check_placement(self, name: str, stages: list[Stage]) -> dict[str, Any]:
        found = placement.recall_all(stages)
        if found is None:
            if machine.is_apple_silicon() and not stages[0].simulated:
                self.notes.append(f"To see where {name} runs, run it and let its preparation end.")
            return {}
        share = placement.share_on_ane(found)
        if found.refusal == placement.NO_ANE:
            self.notes.append(f"{name} runs on the GPU. As for a Neural Engine, {found.refusal}.")
        elif found.refusal:
            self.problems.append(
                f"{name} cannot use the Neural Engine, and runs on the GPU: {found.refusal}. "
                f"{REGENERATE}"
            )
        elif share is not None and share < _GOOD_SHARE_ON_ANE:
            self.problems.append(
                f"For {name}, only {share:.0%} of operations are planned for the Neural Engine. "
                "Compare the units with `whisper-ane bench`."
            )
        if share is None:
            return {}
        return {"operations": found.operations, "share on the ANE": round(share, 3)}


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _compiler() -> str:
    """What turns Core ML packages into the form that runs."""
    xcrun = xcrun_path()
    if xcrun and subprocess.run([xcrun, "--find", "coremlc"], capture_output=True).returncode == 0:
        return "xcrun coremlc"
    if machine.is_mac():
        return "coremltools (no Xcode needed)"
    return "not needed: Core ML runs only on a Mac, which compiles the packages itself"


def _cache_state(warm_up: WarmUp) -> str:
    stages = warm_up.stages
    if warm_up.is_running():
        return f"being prepared for the ANE ({warm_up.stages_done()} of {len(stages)} stages done)"
    if warm_up.is_done():
        return "compiled and prepared for the ANE"
    if all(stage.is_compiled() for stage in stages):
        return "compiled; it is prepared for the ANE at its next load"
    return "not compiled; that happens at its first load on a Mac"
