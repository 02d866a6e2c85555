"""Converts and checks a draft's Core ML packages, one stage at a time."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
from torch import nn

from whisper_ane.bundle.bundle import Package
from whisper_ane.common.files import remove
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.encoder.coreml.exchange import pack_outputs
from whisper_ane.encoder.coreml.worker import INPUT, OUTPUT
from whisper_ane.generator.check import CpuModel, Prober, check_decoder, check_output
from whisper_ane.generator.convert import convert
from whisper_ane.generator.draft import Draft
from whisper_ane.generator.reference import SPEECH, Reference
from whisper_ane.generator.stages import CrossStage, encoder_stage, plan_stages
from whisper_ane.kernels.operands import Floats


class PackageBuilder:
    def __init__(self, draft: Draft, folder: Path) -> None:
        self._draft, self._folder, self._checkpoint = draft, folder, draft.checkpoint
        self._dims = dims = draft.checkpoint.description.dimensions
        self._stages = plan_stages(dims.n_audio_layer)
        self._cross_stages = plan_stages(dims.n_text_layer)
        weights = draft.options["encoder_weights"]
        self._compression: str | None = None if weights == "f16" else weights
        self.steps = 2 + 2 * (len(self._stages) + len(self._cross_stages))

    def run(self) -> None:
        self._draft.report("running the reference model")
        reference = Reference(self._checkpoint, {layers.stop for layers in self._stages})
        cpu = CpuModel(self._draft.save())
        self._kernels = cpu.network.kernels
        expected = reference.logprobs(cpu.text.tokens)[SPEECH, cpu.text.predicting]
        with Prober(self._folder) as self._prober, ExitStack() as self._on_failure:
            window = self._write_packages(reference)
            self._draft.report("checking the decoder")
            mel = np.ascontiguousarray(reference.states[0][0, :, 0].T)
            check_decoder(cpu.logprobs(cpu.encode(mel)), expected, "the cpu encoder")
            check_decoder(cpu.logprobs(window), expected, "the Core ML encoder", self._compression)
            self._on_failure.pop_all()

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
        draft = self._draft
        draft.report(f"converting {name}")
        path, weights = draft.folder / f"{name}.mlpackage", draft.options["encoder_weights"]
        convert(module, path, INPUT, x.shape, outputs, draft.fingerprint, weights)
        draft.packages.append(path.name)
        stage = self._prober.stage(Package(path, draft.record(path.name)))
        self._on_failure.callback(remove, stage.folder)
        on_mac = f"compiling {name} and preparing the Neural Engine"
        draft.report(f"checking {name} in the simulator" if stage.simulated else on_mac)
        return self._prober.run(stage, x)
