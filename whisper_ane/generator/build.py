"""Builds and checks a bundle, one stage at a time."""

from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from whisper_ane.bundle.bundle import GeneratedBundle, Package
from whisper_ane.bundle.description import runs_once_per_window
from whisper_ane.bundle.ggml import write_ggml
from whisper_ane.bundle.manifest import (
    DECODER_FILE,
    ENCODER_FILE,
    MANIFEST,
    FileRecord,
    Manifest,
    joint_digest,
    record_files,
)
from whisper_ane.bundle.store import open_folder
from whisper_ane.common.control import Control
from whisper_ane.common.errors import reading
from whisper_ane.common.files import remove
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.decoder.network import Network
from whisper_ane.encoder.coreml.exchange import pack_outputs
from whisper_ane.encoder.coreml.worker import INPUT, OUTPUT
from whisper_ane.encoder.cpu import CpuEncoder
from whisper_ane.generator.check import Prober, TextCheck, check_output
from whisper_ane.generator.checkpoint import Checkpoint
from whisper_ane.generator.convert import convert
from whisper_ane.generator.readers import read_checkpoint
from whisper_ane.generator.reference import Reference
from whisper_ane.generator.sources import Source
from whisper_ane.generator.stages import CrossStage, encoder_stage, plan_stages
from whisper_ane.kernels import load_kernels
from whisper_ane.kernels.operands import Floats


def build(
    folder: Path,
    control: Control,
    source: dict[str, Any],
    options: dict[str, Any],
    speech_check: bool,
) -> None:
    """Leaves a checked bundle in `folder`/bundle."""
    control.report("generate", 0, None, "reading the checkpoint")
    with reading(source["location"]):
        checkpoint = read_checkpoint(Source(source["location"], source["revision"]), control)
        fingerprint, filters = checkpoint.fingerprint(), checkpoint.mel_filters()
    with Prober(folder) as prober, ExitStack() as on_failure:
        builder = _Builder(
            checkpoint, fingerprint, folder / "bundle", options, control, prober, on_failure
        )
        builder.run(filters, source, speech_check)
        on_failure.pop_all()


class _Builder:
    def __init__(
        self,
        checkpoint: Checkpoint,
        fingerprint: str,
        folder: Path,
        options: dict[str, Any],
        control: Control,
        prober: Prober,
        on_failure: ExitStack,
    ) -> None:
        self._checkpoint, self._fingerprint, self._folder = checkpoint, fingerprint, folder
        self._options, self._control = options, control
        self._prober, self._on_failure = prober, on_failure
        self._dims = dims = checkpoint.description.dimensions
        self._kernels = load_kernels("auto", None, dims.audio_heads, dims.text_heads)
        self._stages = plan_stages(dims.n_audio_layer)
        self._cross_stages = plan_stages(dims.n_text_layer)
        weights = options["encoder_weights"]
        self._compression: str | None = None if weights == "f16" else weights
        self._packages: list[str] = []
        self._files: dict[str, FileRecord] = {}
        self._steps = count(1)

    def _report(self, detail: str) -> None:
        total = 4 + 2 * (len(self._stages) + len(self._cross_stages))
        self._control.report("generate", next(self._steps), total, detail)

    def run(self, filters: Floats, source: dict[str, Any], speech_check: bool) -> None:
        self._folder.mkdir()
        self._report("running the reference model")
        reference = Reference(self._checkpoint, {layers.stop for layers in self._stages})
        text = TextCheck(self._checkpoint, reference)
        if speech_check:
            text.check_speech()
        window = self._write_packages(reference)
        self._report("writing the decoder")
        bundle = self._write_rest(filters, source)
        self._report("checking the decoder")
        network = Network(bundle.decoder_weights(self._kernels))
        if bundle.has_cpu_encoder:
            mel = np.ascontiguousarray(reference.states[0][0, :, 0].T)
            encoder = CpuEncoder(bundle.encoder_weights(self._kernels))
            text.check_decoder(network, encoder.submit(mel, Control())(), "the cpu encoder")
        text.check_decoder(network, window, "the Core ML encoder", self._compression)
        self._report("done")

    def _write_packages(self, reference: Reference) -> EncodedWindow:
        """Returns the sample clip's window, as the packages computed it.

        An fp16 stage must match the reference, given the reference's input. Compressed stages
        differ frame by frame, so they run in a chain and the decoder judges the result.
        """
        x = reference.states[0]
        for index, layers in enumerate(self._stages):
            name, module = (
                f"encoder-{index}",
                encoder_stage(self._checkpoint, layers, reference.shrinks),
            )
            x = self._write_package(name, module, x, [OUTPUT])[OUTPUT]
            if not self._compression:
                check_output(name, x, reference.states[layers.stop])
                x = x if layers is self._stages[-1] else reference.states[layers.stop]
        heads = self._dims.text_heads
        size = self._kernels.window_bytes(heads, self._dims.n_audio_ctx)
        packed = np.empty((self._dims.n_text_layer, size), np.uint8)
        for index, layers in enumerate(self._cross_stages):
            cross = CrossStage(self._checkpoint, layers)
            outputs = self._write_package(f"cross-kv-{index}", cross, x, cross.output_names)
            for name in () if self._compression else outputs:
                check_output(name, outputs[name], reference.cross(name))
            pack_outputs(outputs, self._kernels, heads, packed)
        return EncodedWindow(tuple(packed), self._kernels.name)

    def _write_package(
        self, name: str, module: nn.Module, x: Floats, outputs: list[str]
    ) -> dict[str, Floats]:
        self._report(f"converting {name}")
        path, weights = self._folder / f"{name}.mlpackage", self._options["encoder_weights"]
        convert(module, path, INPUT, x.shape, outputs, self._fingerprint, weights)
        files = record_files(self._folder, path.name)
        self._packages.append(path.name)
        self._files |= files
        stage = self._prober.stage(Package(path, joint_digest(files)))
        self._on_failure.callback(remove, stage.folder)
        on_mac = f"compiling {name} and preparing the Neural Engine"
        self._report(f"checking {name} in the simulator" if stage.simulated else on_mac)
        return self._prober.run(stage, x)

    def _write_rest(self, filters: Floats, source: dict[str, Any]) -> GeneratedBundle:
        checkpoint, fingerprint, options = self._checkpoint, self._fingerprint, self._options
        halves = {DECODER_FILE: checkpoint.items(lambda name: not runs_once_per_window(name))}
        if options["cpu_encoder"]:
            halves[ENCODER_FILE] = checkpoint.items(runs_once_per_window)
        for name, tensors in halves.items():
            # The container needs a vocabulary, but only the decoder's is read.
            words = checkpoint.vocabulary[: None if name == DECODER_FILE else 256]
            weights = options["decoder_weights"]
            write_ggml(
                self._folder / name, self._dims, filters, words, tensors, weights, fingerprint
            )
            self._files |= record_files(self._folder, name)
        manifest = Manifest(
            checkpoint.description, fingerprint, source, options, self._packages, self._files
        )
        (self._folder / MANIFEST).write_text(manifest.to_json())
        return open_folder(self._folder)
