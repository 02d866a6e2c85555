"""Converts a bundle's Core ML packages one stage at a time, then checks them in a chain."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from torch import nn

from whisper_ane.audio.mel import FRAMES
from whisper_ane.bundle.bundle import Package
from whisper_ane.bundle.manifest import ShortRecord
from whisper_ane.common.files import remove
from whisper_ane.decoder.sample_text import divergence
from whisper_ane.encoder.coreml.worker import INPUT, OUTPUT
from whisper_ane.generator import check
from whisper_ane.generator.convert import convert, move_weights
from whisper_ane.generator.probe import Prober
from whisper_ane.generator.reference import KeysAndValues, Reference, to_ane_layout
from whisper_ane.generator.stages import (
    CrossStage,
    ShortShape,
    cross_outputs,
    encoder_stage,
    plan_stages,
)
from whisper_ane.generator.writer import BundleWriter
from whisper_ane.kernels.operands import Floats

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Part:
    """A stage of the encoder, or of the decoder's cross-attention keys and values."""

    name: str
    layers: range
    is_cross: bool

    def file(self, is_short: bool) -> str:
        return f"short-{self.name}.mlpackage" if is_short else f"{self.name}.mlpackage"


class PackageBuilder:
    def __init__(self, writer: BundleWriter, folder: Path) -> None:
        self._writer, self._folder, self._checkpoint = writer, folder, writer.checkpoint
        self._dims = dims = writer.checkpoint.description.dimensions
        self._weights: str = writer.options["encoder_weights"]
        halves = (("encoder", dims.n_audio_layer, False), ("cross-kv", dims.n_text_layer, True))
        self._parts = [
            _Part(f"{name}-{index}", layers, is_cross)
            for name, count, is_cross in halves
            for index, layers in enumerate(plan_stages(count))
        ]
        self._cosines: dict[str, float] = {}
        self.steps = 1 + 2 * len(self._parts) * (2 if writer.options["short_windows"] else 1)

    def run(self) -> None:
        writer = self._writer
        writer.report("running the reference model")
        cpu = check.CpuModel(writer.save())
        mels, self._text = check.check_mels(cpu.mel), cpu.text
        keep = {part.layers.stop for part in self._parts if not part.is_cross}
        self._reference = Reference(self._checkpoint, mels, keep)
        self._expected = self._reference.logprobs(cpu.text.tokens)[:, cpu.text.predicting]
        writer.divergences["cpu"] = divergence(self._expected, np.stack([*map(cpu.logprobs, mels)]))
        check.check_cpu_encoder(writer.divergences["cpu"])
        short = self._short_shape(cpu)
        del cpu  # its weights are not needed while torch holds the stages

        for part in self._parts:
            self._convert(part, None)
            if short:
                self._convert(part, short)
                own, shared = move_weights(*(writer.folder / part.file(x) for x in (True, False)))
                writer.share(shared, str(own.relative_to(writer.folder)))
        with Prober(self._folder) as self._prober:
            windows = [to_ane_layout(mel) for mel in mels]
            stored = self._check_full_packages(windows)
            if short:
                self._check_short_packages(windows[:-1], short, stored)

    def _short_shape(self, cpu: check.CpuModel) -> ShortShape | None:
        if not self._writer.options["short_windows"]:
            return None
        result = cpu.encoder.check(self._writer.control)
        if result.stored:
            return ShortShape.of(result.stored.extra)
        self._writer.total_steps -= 2 * len(self._parts)
        _warn_of_full_windows(result.divergence)
        return None

    def _convert(self, part: _Part, short: ShortShape | None) -> None:
        writer, dims, file = self._writer, self._dims, part.file(short is not None)
        writer.report(f"converting {Path(file).stem}")
        shape = (1, dims.n_audio_state, 1, len(short.positions) if short else dims.n_audio_ctx)
        module: nn.Module
        if part.is_cross:
            module, outputs = CrossStage(self._checkpoint, part.layers), cross_outputs(part.layers)
        else:
            module = encoder_stage(self._checkpoint, part.layers, self._reference, short)
            outputs = [OUTPUT]
            if part.layers.start == 0:
                shape = (1, dims.n_mels, 1, short.mel_frames if short else FRAMES)
        path = writer.folder / file
        convert(module, path, INPUT, shape, outputs, writer.fingerprint, self._weights)

    def _check_full_packages(self, mels: Sequence[Floats]) -> KeysAndValues:
        """Returns what they give for the window whose padding is stored."""
        with ExitStack() as unless_passed:
            windows = self._run_chain(mels, False, unless_passed.callback)
            self._writer.divergences["core_ml"] = found = self._divergence(windows)
            check.check_packages(found, self._weights, self._cosines)
            unless_passed.pop_all()
        self._writer.packages += [part.file(False) for part in self._parts]
        return windows[0]

    def _check_short_packages(
        self, mels: Sequence[Floats], short: ShortShape, stored: KeysAndValues
    ) -> None:
        """The model works without them, so if they fail, they are left out."""
        writer, files = self._writer, [part.file(True) for part in self._parts]
        with ExitStack() as unless_passed:
            for file in files:
                unless_passed.callback(writer.discard, file)
            inputs = [mel[..., : short.mel_frames] for mel in mels]
            windows = self._run_chain(inputs, True, unless_passed.callback)
            for window in windows:
                for name, computed in window.items():
                    window[name] = stored[name].copy()
                    window[name][..., short.positions] = computed
            writer.divergences["core_ml_short"] = found = self._divergence(windows)
            if not found <= check.limit_for(self._weights):
                _warn_of_full_windows(found)
                return
            unless_passed.pop_all()
        record = ShortRecord(short.frames, short.mel_frames, short.positions, files)
        writer.short_encoders.append(record)

    def _run_chain(
        self, inputs: Sequence[Floats], is_short: bool, on_failure: Callable[..., object]
    ) -> list[KeysAndValues]:
        """Each stage takes what the one before it gave, so errors add up as they do in use."""
        writer = self._writer
        windows: list[KeysAndValues] = [{} for _ in inputs]
        for part in self._parts:
            file = part.file(is_short)
            name = Path(file).stem
            stage = self._prober.stage(Package(writer.folder / file, writer.record(file)))
            on_failure(partial(remove, stage.folder))
            on_mac = f"compiling {name} and preparing the Neural Engine"
            writer.report(f"checking {name} in the simulator" if stage.simulated else on_mac)
            results = self._prober.run(stage, inputs)
            if part.is_cross:
                for window, outputs in zip(windows, results, strict=True):
                    window.update((key, x.astype(np.float16)) for key, x in outputs.items())
                continue
            inputs = [outputs[OUTPUT] for outputs in results]
            if not is_short:
                expected = self._reference.states[part.layers.stop]
                self._cosines[name] = check.worst_frame(inputs, expected)
        return windows

    def _divergence(self, windows: Sequence[KeysAndValues]) -> float:
        found = self._reference.logprobs(self._text.tokens, windows)[:, self._text.predicting]
        return divergence(self._expected[: len(windows)], found)


def _warn_of_full_windows(found: float) -> None:
    log.warning("Short windows change this model's output (KL %.3f), so it gets full ones.", found)
