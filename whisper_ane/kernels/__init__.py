"""A few array operations, each in NumPy and in C."""

import logging

from whisper_ane.common.errors import Keyword, OptionError, require_choice
from whisper_ane.common.machine import performance_cores
from whisper_ane.kernels.c_form import CKernels, supports
from whisper_ane.kernels.numpy_form import Kernels
from whisper_ane.kernels.operands import Heads

__all__ = ["KERNEL_CHOICES", "MISSING_CURE", "Kernels", "instruction_sets", "load_kernels"]

KERNEL_CHOICES = ("auto", "numpy", "neon", "avx2", "avx512")
MISSING_CURE = (
    "They need an Arm processor with dot products or an x86 one with AVX2, and a C compiler at "
    "install time: run `xcode-select --install`, then install whisper-ane again."
)
_MAX_THREADS = 64

log = logging.getLogger(__name__)


def instruction_sets() -> list[str]:
    """The C forms that can run here, best first."""
    try:
        from whisper_ane.kernels import _native
    except ImportError:
        return []
    return _native.instruction_sets()


def load_kernels(name: str = "auto", threads: int | None = None, *heads: Heads) -> Kernels:
    """The named kernels, or the best that can run attention with these `heads`."""
    require_choice("kernels", name, KERNEL_CHOICES)
    if threads is not None and not (isinstance(threads, int) and 1 <= threads <= _MAX_THREADS):
        raise OptionError(
            f"%s must be a whole number from 1 to {_MAX_THREADS}.", Keyword("threads")
        )
    available = instruction_sets()
    if name not in ("auto", "numpy", *available):
        choices = ", ".join(["auto", "numpy", *available])
        raise OptionError(f"The {name} kernels cannot run here. Use one of: {choices}.")
    if name == "numpy":
        if threads:
            log.warning("The NumPy kernels run on BLAS's threads: set OMP_NUM_THREADS instead.")
    elif not available:
        log.warning("The C kernels are missing, so the slower NumPy ones run. %s", MISSING_CURE)
    elif not all(map(supports, heads)):
        log.warning("The C kernels take head sizes of 32, 64, 96 or 128, so the NumPy ones run.")
    else:
        from whisper_ane.kernels import _native

        name = available[0] if name == "auto" else name
        threads = threads or min(performance_cores(), 8)  # more only wait for memory
        return CKernels(name, threads, _native.bind(name, threads))
    return Kernels()
