"""A bundle's model as whisper.cpp's files."""

import logging
from contextlib import suppress
from pathlib import Path

import numpy as np

from whisper_ane.audio.mel import Mel
from whisper_ane.bundle.bundle import GeneratedBundle
from whisper_ane.bundle.description import OUTPUT_PROJECTION, SpecialTokens
from whisper_ane.bundle.ggml import FINGERPRINT
from whisper_ane.bundle.store import open_generated
from whisper_ane.common.control import Control
from whisper_ane.common.errors import FormatError, ModelError, reading
from whisper_ane.decoder.sample_text import SampleText, divergence
from whisper_ane.decoder.tokenizer import Tokenizer
from whisper_ane.encoder.coreml.cache import Stage
from whisper_ane.encoder.coreml.worker import OUTPUT, WHISPER_CPP_INPUT
from whisper_ane.generator import check
from whisper_ane.generator.checkpoint import Checkpoint
from whisper_ane.generator.convert import convert
from whisper_ane.generator.probe import Probe, require_lint
from whisper_ane.generator.readers import lazy_ggml, read_checkpoint
from whisper_ane.generator.reference import Reference, to_ane_layout
from whisper_ane.generator.sources import Source
from whisper_ane.generator.stages import WhisperCppEncoder
from whisper_ane.kernels import Kernels
from whisper_ane.kernels.operands import Floats

log = logging.getLogger(__name__)


def write(folder: Path, control: Control, model: str) -> None:
    """Leaves the files in `folder`/export."""
    bundle, out = open_generated(model), folder / "export"
    out.mkdir()
    control.report("generate", 0, 3, "writing the ggml file")
    checkpoint = _best_weights(bundle, control)
    dims, special = bundle.description.dimensions, bundle.description.special_tokens
    with reading(f"{bundle.name} with whisper.cpp", "Export it as a zip instead."):
        if special != SpecialTokens.stock(dims.n_vocab) or OUTPUT_PROJECTION in checkpoint.tensors:
            raise FormatError("it has its own special tokens or output projection")
    checkpoint.write_ggml(out / f"ggml-{bundle.name}.bin")

    control.report("generate", 1, 3, "converting the encoder")
    mels = check.check_mels(Mel(checkpoint.mel_filters(), Kernels()))
    reference = Reference(checkpoint, mels)
    package = out / f"ggml-{bundle.name}-encoder.mlpackage"
    module, fingerprint = WhisperCppEncoder(checkpoint, reference), bundle.manifest.fingerprint
    inputs = [{WHISPER_CPP_INPUT: np.ascontiguousarray(mel.T)[None]} for mel in mels]
    shapes = {name: x.shape for name, x in inputs[0].items()}
    convert(module, package, shapes, [OUTPUT], fingerprint, "f16", np.float32)

    control.report("generate", 2, 3, "checking the encoder")
    require_lint(package)
    with Probe(folder) as probe:
        stage = Stage(package, folder / "compiled", probe.simulated)

        def check_encoder() -> None:
            features = [found[OUTPUT][0] for found in probe.run(stage, inputs)]
            _check(package.name, features, reference, checkpoint)

        probe.check_on_any_units(check_encoder)
    if probe.simulated:
        log.warning(
            "whisper.cpp loads the encoder compiled. On a Mac, run `xcrun coremlc compile %s .`",
            package.name,
        )
    else:
        stage.compiled.rename(package.with_suffix(".mlmodelc"))
    control.report("generate", 3, 3, "done")


def _check(name: str, features: list[Floats], reference: Reference, weights: Checkpoint) -> None:
    dims, special = weights.description.dimensions, weights.description.special_tokens
    text = SampleText(Tokenizer(weights.vocabulary, special), dims.n_text_ctx)
    expected = reference.logprobs(text.tokens)
    found = reference.logprobs(text.tokens, [reference.cross_attention(x) for x in features])
    states = [to_ane_layout(x) for x in features]
    cosines = {name: check.worst_frame(states, reference.states[dims.n_audio_layer])}
    kl = divergence(expected[:, text.predicting], found[:, text.predicting])
    check.check_packages(kl, "f16", cosines)


def _best_weights(bundle: GeneratedBundle, control: Control) -> Checkpoint:
    """The bundle's own if they are whole and f16, else the source's if it is unchanged."""
    manifest = bundle.manifest
    is_quantized = manifest.options.get("decoder_weights") != "f16"
    if is_quantized or not bundle.has_cpu_encoder:
        with suppress(ModelError, OSError):
            source = Source(manifest.source["location"], manifest.source.get("revision"))
            if (original := read_checkpoint(source, control)).fingerprint() == manifest.fingerprint:
                return original
    decoder, encoder = (
        bundle.decoder_weights(Kernels()).file,
        bundle.encoder_weights(Kernels()).file,
    )
    if is_quantized:
        log.warning("The source is gone or has changed, so the bundle's q8_0 weights are exported.")
    tensors = lazy_ggml(decoder.tensors | encoder.tensors)
    del tensors[FINGERPRINT]
    return Checkpoint(bundle.description, tensors, decoder.vocabulary)
