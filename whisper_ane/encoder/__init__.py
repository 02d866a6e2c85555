"""Mel frames to the keys and values that the decoder attends to."""

import logging

from whisper_ane.bundle.bundle import Bundle
from whisper_ane.common import machine
from whisper_ane.common.errors import (
    CoreMLError,
    ModelError,
    OptionError,
    StorageError,
    require_choice,
)
from whisper_ane.encoder.base import Encoder
from whisper_ane.encoder.coreml import COMPUTE_UNITS
from whisper_ane.encoder.short_cpu import ShortWindowEncoder
from whisper_ane.kernels import Kernels

ENCODER_CHOICES = ("auto", "coreml", "cpu", "simulator")
UNIT_CHOICES = ("auto", *COMPUTE_UNITS)
NOT_APPLE_SILICON = "The Neural Engine needs Apple Silicon and an arm64 Python, not Rosetta."

log = logging.getLogger(__name__)


def check_choice(name: str, units: str) -> None:
    """Fails early, before a model is downloaded for an encoder that cannot run."""
    require_choice("encoder", name, ENCODER_CHOICES)
    require_choice("compute_units", units, UNIT_CHOICES)
    if units != "auto" and (name == "cpu" or (name == "auto" and not machine.is_mac())):
        raise OptionError("compute_units is for the coreml and simulator encoders. Leave it out.")
    if name in ("coreml", "simulator"):
        from whisper_ane.encoder.coreml.runtime import require_runtime

        require_runtime(simulated=name == "simulator")


def open_encoder(bundle: Bundle, kernels: Kernels, name: str, units: str) -> Encoder:
    if name == "cpu" or (name == "auto" and not machine.is_mac()):
        return ShortWindowEncoder(bundle, kernels)
    from whisper_ane.encoder.coreml.encoder import CoreMLEncoder

    try:
        if name == "auto" and not machine.is_apple_silicon():
            raise CoreMLError(NOT_APPLE_SILICON)
        return CoreMLEncoder(bundle, kernels, units, name == "simulator", name == "auto")
    except (CoreMLError, ModelError, StorageError) as error:
        if name != "auto" or not bundle.has_cpu_encoder:
            raise
        log.warning("Using the slower cpu encoder. %s", error)
    return ShortWindowEncoder(bundle, kernels)
