"""Mel frames to the keys and values that the decoder attends to."""

import logging

from whisper_ane.bundle.bundle import Bundle
from whisper_ane.common import machine
from whisper_ane.common.errors import (
    CoreMLError,
    Keyword,
    ModelError,
    OptionError,
    StorageError,
    require_choice,
)
from whisper_ane.encoder.base import Encoder
from whisper_ane.encoder.coreml import BOTH_ENGINES, COMPUTE_UNITS
from whisper_ane.encoder.coreml.runtime import neural_engine_problem, require_runtime
from whisper_ane.encoder.cpu import CpuEncoder
from whisper_ane.kernels import Kernels

ENCODER_CHOICES = ("auto", "coreml", "cpu", "simulator")
UNIT_CHOICES = ("auto", *COMPUTE_UNITS, BOTH_ENGINES)

log = logging.getLogger(__name__)


def check_choice(name: str, units: str) -> None:
    """Fails or warns before a model is downloaded for an encoder that cannot run."""
    require_choice("encoder", name, ENCODER_CHOICES)
    require_choice("compute_units", units, UNIT_CHOICES)
    if units != "auto" and (name == "cpu" or (name == "auto" and not machine.is_mac())):
        raise OptionError(
            "%s is for the coreml and simulator encoders. Leave it out.", Keyword("compute_units")
        )
    if name in ("coreml", "simulator"):
        require_runtime(simulated=name == "simulator")
    elif name == "auto" and (problem := neural_engine_problem()):
        log.warning("The slower cpu encoder will be used. %s", problem)


def open_encoder(bundle: Bundle, kernels: Kernels, name: str, units: str) -> Encoder:
    has_neural_engine = machine.is_mac() and not neural_engine_problem()
    if name == "cpu" or (name == "auto" and not has_neural_engine):
        return CpuEncoder(bundle, kernels)
    from whisper_ane.encoder.coreml.encoder import CoreMLEncoder

    try:
        return CoreMLEncoder(
            bundle, kernels, units, simulated=name == "simulator", may_use_cpu=name == "auto"
        )
    except (CoreMLError, ModelError, StorageError) as error:
        if name != "auto" or not bundle.has_cpu_encoder:
            raise
        log.warning("Using the slower cpu encoder. %s", error)
    return CpuEncoder(bundle, kernels)
