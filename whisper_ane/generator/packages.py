"""Converts a bundle's Core ML packages one stage at a time, then checks them in a chain."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from torch import nn

from whisper_ane.audio.mel import FRAMES
from whisper_ane.bundle.bundle import Package
from whisper_ane.bundle.description import AUDIO_POSITIONS, Shape
from whisper_ane.bundle.manifest import MergedEncoder, ShortEncoder
from whisper_ane.common.errors import Cancelled
from whisper_ane.common.files import remove
from whisper_ane.decoder.sample_text import divergence
from whisper_ane.encoder.coreml.worker import INPUT, LOG_SIZES, OUTPUT, merged_inputs
from whisper_ane.encoder.network import Merging
from whisper_ane.encoder.shortcuts import Shortcuts
from whisper_ane.generator import check
from whisper_ane.generator.convert import convert, move_weights
from whisper_ane.generator.probe import Probe, require_lint
from whisper_ane.generator.reference import KeysAndValues, Reference, to_ane_layout
from whisper_ane.generator.stages import (
    MERGED_COUNTS,
    CrossStage,
    MergedStage,
    ShortShape,
    cross_outputs,
    encoder_stage,
    plan_stages,
)
from whisper_ane.generator.writer import BundleWriter
from whisper_ane.kernels import Kernels
from whisper_ane.kernels.operands import Floats, Sizes

_FILLER_FRAMES = 64  # in a merged window of the check

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Part:
    """A stage of the encoder, or of the decoder's cross-attention keys and values."""

    name: str
    layers: range
    is_cross: bool


@dataclass(frozen=True, eq=False)
class _Chain:
    """The packages for one kind of window."""

    prefix: str
    parts: list[_Part]
    frames: int = AUDIO_POSITIONS
    short: ShortShape | None = None
    merging: Merging | None = None

    def file(self, part: _Part) -> str:
        return f"{self.prefix}{part.name}.mlpackage"

    @property
    def files(self) -> list[str]:
        return [*map(self.file, self.parts)]


class PackageBuilder:
    def __init__(self, writer: BundleWriter, folder: Path, shortcuts: Shortcuts) -> None:
        self._writer, self._folder, self._checkpoint = writer, folder, writer.checkpoint
        self._dims = dims = writer.checkpoint.description.dimensions
        self._weights: str = writer.options["encoder_weights"]
        merging = shortcuts.merging if writer.options["merge_frames"] else None
        self._merging = merging if merging and 0 < merging.layer < dims.n_audio_layer else None

        blocks = range(dims.n_audio_layer)
        cut = self._merging.layer if self._merging else 0
        early, late = plan_stages(blocks[:cut]), plan_stages(blocks[cut:])
        cross = plan_stages(range(dims.n_text_layer))
        parts = [_Part(f"encoder-{n}", layers, False) for n, layers in enumerate(early + late)]
        parts += [_Part(f"cross-kv-{n}", layers, True) for n, layers in enumerate(cross)]
        self._full, self._short = _Chain("", parts), self._plan_short(parts, shortcuts)
        self._merged = [
            _Chain(f"merged-{count}-", parts[len(early) :], count, merging=self._merging)
            for count in (MERGED_COUNTS if self._merging else ())
        ]
        self._optional = [*self._short, *self._merged]
        self._sizes: list[Sizes] = []  # of the window with which each merged chain is checked
        self._cache_entries: dict[str, Path] = {}
        packages = sum(len(chain.parts) for chain in (self._full, *self._optional))
        writer.total_steps = writer.steps_begun + 2 * packages + 2

    def _plan_short(self, parts: list[_Part], shortcuts: Shortcuts) -> list[_Chain]:
        if not self._writer.options["short_windows"]:
            return []
        if shortcuts.stored is None:
            message = "Short windows change this model's output (KL %.3f), so it gets full ones."
            log.warning(message, shortcuts.divergence)
            return []
        shape = ShortShape.of(shortcuts.stored.extra)
        return [_Chain("short-", parts, len(shape.positions), short=shape)]

    def run(self) -> None:
        self._run_reference()
        self._convert(self._full)
        for chain in list(self._optional):
            self._attempt(chain, partial(self._convert, chain))
        with Probe(self._folder) as self._probe:
            try:
                self._writer.wrong_units = self._probe.check_on_any_units(self._check_full)
            except Exception:
                self._discard(self._full)
                raise
            self._writer.packages = self._full.files
            for chain in list(self._optional):
                judge = partial(self._check_short if chain.short else self._check_merged, chain)
                if self._attempt(chain, partial(self._probe.check, judge)):
                    self._enter(chain)

    def _attempt(self, chain: _Chain, step: Callable[[], None]) -> bool:
        """The model works without an optional chain, so one that fails in any way is left out."""
        try:
            step()
        except (Cancelled, OSError):
            raise
        except Exception as error:
            reason = error.reason if isinstance(error, check.CheckFailed) else error
            log.warning("The packages %s* are left out: %s.", chain.prefix, reason)
            self._optional.remove(chain)
            self._discard(chain)
            return False
        return True

    def _discard(self, chain: _Chain) -> None:
        for file in chain.files:
            self._writer.discard(file)
            if file in self._cache_entries:
                remove(self._cache_entries[file])

    def _enter(self, chain: _Chain) -> None:
        if short := chain.short:
            self._writer.short_encoders.append(
                ShortEncoder(short.frames, short.mel_frames, short.positions, chain.files)
            )
        elif merging := chain.merging:
            cut = sum(not part.is_cross for part in chain.parts)
            files = chain.files[:cut], chain.files[cut:]
            self._writer.merged_encoders.append(
                MergedEncoder(merging.layer, merging.cost, merging.gain, chain.frames, *files)
            )

    def _run_reference(self) -> None:
        writer = self._writer
        writer.report("running the reference model")
        cpu = check.CpuModel(writer.save())
        mels, self._text = check.check_mels(cpu.mel), cpu.text
        keep = {part.layers.stop for part in self._full.parts if not part.is_cross}
        merge = (self._merging.layer, partial(self._merge, cpu.kernels)) if self._merging else None
        self._reference = Reference(self._checkpoint, mels, keep, merge)
        expected = self._reference.logprobs(cpu.text.tokens)[:, cpu.text.predicting]
        self._expected, self._expected_merged = np.split(expected, [len(mels)])
        self._mels = [to_ane_layout(mel) for mel in mels]
        writer.divergences["cpu"] = divergence(self._expected, np.stack([*map(cpu.logprobs, mels)]))
        check.check_cpu_encoder(writer.divergences["cpu"])

    def _merge(self, kernels: Kernels, windows: Floats) -> Floats:
        """A window for each merged chain. Repeating a frame gives it its size's weight."""
        merged = []
        for chain, x in zip(self._merged, windows[1:], strict=False):
            frames, sizes = kernels.merge_frames(x, math.inf, chain.frames - _FILLER_FRAMES)
            merged.append(np.repeat(frames, sizes, 0))
            self._sizes.append(sizes)
        return np.stack(merged)

    def _convert(self, chain: _Chain) -> None:
        writer = self._writer
        for part in chain.parts:
            path = writer.folder / chain.file(part)
            writer.report(f"converting {path.stem}")
            module, inputs = self._module(chain, part)
            outputs = cross_outputs(part.layers) if part.is_cross else [OUTPUT]
            convert(module, path, inputs, outputs, writer.fingerprint, self._weights)
            require_lint(path)
            if chain is not self._full:
                own, shared = move_weights(path, writer.folder / self._full.file(part))
                writer.share(shared, str(own.relative_to(writer.folder)))

    def _module(self, chain: _Chain, part: _Part) -> tuple[nn.Module, dict[str, Shape]]:
        """With the shapes of its inputs."""
        shape = (1, self._dims.n_audio_state, 1, chain.frames)
        if part.is_cross:
            return CrossStage(self._checkpoint, part.layers), {INPUT: shape}
        stage = encoder_stage(self._checkpoint, part.layers, self._reference, chain.short)
        if chain.merging:
            return MergedStage(stage), {INPUT: shape, LOG_SIZES: (1, chain.frames, 1, 1)}
        if part.layers.start == 0:
            shape = (1, self._dims.n_mels, 1, chain.short.mel_frames if chain.short else FRAMES)
        return stage, {INPUT: shape}

    def _check_full(self) -> None:
        windows, states = self._run_chain(self._full, self._mels)
        cosines = {
            part.name: check.worst_frame(x, self._reference.states[part.layers.stop][: len(x)])
            for part, x in states.items()
        }
        self._judge("core_ml", self._expected, windows, cosines)
        # What the optional chains start from.
        self._stored = windows[0]
        self._states = {part.layers.stop: x for part, x in states.items()}

    def _check_short(self, chain: _Chain) -> None:
        assert chain.short
        inputs = [mel[..., : chain.short.mel_frames] for mel in self._mels[:-1]]
        windows, _ = self._run_chain(chain, inputs)
        for window in windows:
            for name, computed in window.items():
                window[name] = self._stored[name].copy()
                window[name][..., chain.short.positions] = computed
        self._judge("core_ml_short", self._expected[:-1], windows, {})

    def _check_merged(self, chain: _Chain) -> None:
        """Against the reference with the same frames merged, so that only arithmetic differs."""
        assert chain.merging
        index = self._merged.index(chain)
        x, sizes = self._states[chain.merging.layer][1 + index][0, :, 0].T, self._sizes[index]
        frames = (np.add.reduceat(x, np.cumsum(sizes) - sizes) / sizes[:, None]).astype(np.float32)
        x, log_sizes = merged_inputs(frames, sizes, chain.frames)
        (window,), _ = self._run_chain(chain, [x], {LOG_SIZES: log_sizes})
        window = {name: np.repeat(y[..., : len(sizes)], sizes, 3) for name, y in window.items()}
        self._judge(f"core_ml_{chain.frames}", self._expected_merged[[index]], [window], {})

    def _run_chain(
        self, chain: _Chain, inputs: list[Floats], for_encoder: dict[str, Floats] | None = None
    ) -> tuple[list[KeysAndValues], dict[_Part, list[Floats]]]:
        """Each stage takes what the one before it gave, so errors add up as they do in use.

        Returns each window's keys and values, and what each encoder stage gave.
        """
        writer, states = self._writer, {}
        windows: list[KeysAndValues] = [{} for _ in inputs]
        for part in chain.parts:
            file = chain.file(part)
            name = Path(file).stem
            stage = self._probe.stage(Package(writer.folder / file, writer.record(file)))
            self._cache_entries[file] = stage.folder
            on_mac = f"compiling {name} and preparing the Neural Engine"
            writer.report(f"checking {name} in the simulator" if stage.simulated else on_mac)
            others = {} if part.is_cross else for_encoder or {}
            results = self._probe.run(stage, [{INPUT: x, **others} for x in inputs])
            if part.is_cross:
                for window, outputs in zip(windows, results, strict=True):
                    window.update((key, x.astype(np.float16)) for key, x in outputs.items())
            else:
                states[part] = inputs = [outputs[OUTPUT] for outputs in results]
        return windows, states

    def _judge(
        self,
        name: str,
        expected: Floats,
        windows: Sequence[KeysAndValues],
        cosines: dict[str, float],
    ) -> None:
        found = self._reference.logprobs(self._text.tokens, windows)[:, self._text.predicting]
        kl = divergence(expected, found)
        check.check_packages(kl, self._weights, cosines)
        self._writer.divergences[name] = kl
