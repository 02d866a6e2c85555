"""Short windows on the CPU, at any length, and the check that allows a model to use them."""

import logging
import threading
from array import array
from dataclasses import replace

import numpy as np

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.mel import Mel, encoder_frames
from whisper_ane.bundle.bundle import Bundle
from whisper_ane.common.control import POLL_SECONDS, Control
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.decoder.network import Network
from whisper_ane.decoder.sample_text import SampleText, divergence
from whisper_ane.decoder.tokenizer import Tokenizer
from whisper_ane.encoder import short, short_store
from whisper_ane.encoder.base import Pending
from whisper_ane.encoder.cpu import CpuEncoder
from whisper_ane.encoder.short import Plan
from whisper_ane.encoder.short_store import CheckResult, Padding
from whisper_ane.kernels import Kernels
from whisper_ane.kernels.numpy_form import softmax
from whisper_ane.kernels.operands import Array, Floats

# The margins and the numbers of sinks that the check tries, cheapest first.
CANDIDATES = ((50, 32), (50, 64), (100, 128), (200, 256))
UNSETTLED_FRAMES = 75  # the last 1.5 s of live audio, which what follows can still change
MAX_DIVERGENCE = 0.004  # the decoder's mean KL against the full window, in nats per token

log = logging.getLogger(__name__)


class ShortWindowEncoder(CpuEncoder):
    def __init__(self, bundle: Bundle, kernels: Kernels) -> None:
        super().__init__(bundle.encoder_weights(kernels))
        self._bundle = bundle
        self._folder = short_store.folder_for(bundle.identity, kernels.name)
        self._checked: CheckResult | None = None
        self._checking = threading.Lock()

    def submit(self, mel: Floats, control: Control, frames: int | None = None) -> Pending:
        full_window = super().submit(mel, control)
        if frames is None or frames >= short.MAX_SHORT_FRAMES:
            return full_window

        def encode() -> EncodedWindow:
            padding = self.padding(control)
            if padding is None or len(padding.plan.positions(frames)) > short.MAX_SHORT_FRAMES:
                return full_window()
            return self._encode_short(short.level(mel), frames, padding, control)

        return encode

    def extend(
        self, shorter: EncodedWindow | None, mel: Floats, control: Control, frames: int
    ) -> Pending:
        """The shorter window's keys and values stand in for the older speech, as for padding."""

        def encode() -> EncodedWindow:
            padding, first = self.padding(control), 0
            if padding is None:
                return self.submit(mel, control)()
            if shorter is not None and shorter.self_attention is not None:
                padding = Padding(padding.plan, shorter.self_attention, shorter.layers)
                first = encoder_frames(round(shorter.duration * SAMPLE_RATE)) - UNSETTLED_FRAMES
            kept = np.empty_like(padding.self_attention)
            window = self._encode_short(short.level(mel), frames, padding, control, first, kept)
            return replace(window, self_attention=kept)

        return encode

    def padding(self, control: Control) -> Padding | None:
        """The stored padding, or None when the model needs full windows.

        The first call for a model encodes two full windows. Later ones read the result from disk.
        """
        while self._checked is None:
            control.check()
            if self._checking.acquire(timeout=POLL_SECONDS):
                try:
                    self._checked = self._checked or self._load_or_check(control)
                finally:
                    self._checking.release()
        return self._checked.padding

    def _load_or_check(self, control: Control) -> CheckResult:
        result = short_store.load(self._folder)
        if result is None:
            log.debug("Preparing short windows for %s.", self._bundle.name)
            result = self.check(Control(cancel=control.cancel))  # no part of the call's timings
            short_store.save(self._folder, result)
        if result.padding is None:
            log.debug(
                "%s gets full windows: short ones change its output (KL %.3f).",
                self._bundle.name, result.divergence,
            )  # fmt: skip
        return result

    def _encode_short(
        self,
        mel: Floats,
        frames: int,
        padding: Padding,
        control: Control,
        first: int = 0,
        kept: Array | None = None,
    ) -> EncodedWindow:
        """Computes the plan's frames from `first` on. `kept` gets each layer's self-attention."""
        k, dims, layers = self._kernels, self._dims, self.cross.empty_layers()
        positions = padding.plan.positions(frames)[max(0, first) :]
        scratch = np.empty_like(padding.self_attention[0])

        def pack_self(layer: int, keys: Floats, values: Floats) -> Array:
            stored, window = padding.self_attention[layer], scratch if kept is None else kept[layer]
            return k.update_window(stored, keys, values, positions, dims.audio_heads, window)

        def pack_cross(layer: int, keys: Floats, values: Floats) -> Array:
            stored = padding.cross_attention[layer]
            return k.update_window(stored, keys, values, positions, dims.text_heads, layers[layer])

        with control.timings.measure("encode"):
            mel_frames, rows = short.stem_rows(positions, frames)
            x = self._stem(mel[:mel_frames])[rows] + self._positional_embedding[positions.tolist()]
            features = self._transform(x, pack_self, control)
        packed = self.cross.project(features, pack_cross, control)
        return EncodedWindow(packed, k.name, is_short=True)

    def check(self, control: Control) -> CheckResult:
        """Finds the cheapest plan with which the decoder reads a sentence as in a full window."""
        weights, description = self._bundle.decoder_weights(self._kernels), self._bundle.description
        to_mel, network = Mel(weights.file.mel_filters, self._kernels), Network(weights)
        tokenizer = Tokenizer(weights.file.vocabulary, description.special_tokens)
        text = SampleText(tokenizer, self._dims.n_text_ctx)
        self_attention, cross_attention, attention = self._store(short.stored_mel(to_mel), control)

        audio = short.check_audio()
        mel, frames = short.level(to_mel(audio)), encoder_frames(len(audio))
        exact = text.logprobs(network, self.submit(mel, control)())
        for margin, count in CANDIDATES:
            first = short.STORED_FRAMES + margin
            sinks = first + np.argsort(-attention[first:], kind="stable")[:count]
            plan = Plan(margin, tuple(sorted(sinks.tolist())))
            padding = Padding(plan, self_attention, cross_attention)
            window = self._encode_short(mel, frames, padding, control)
            found = divergence(exact, text.logprobs(network, window))
            log.debug("A margin of %d frames and %d sinks: KL %.4f.", margin, count, found)
            if found <= MAX_DIVERGENCE:
                return CheckResult(found, padding)
        return CheckResult(found, None)

    def _store(self, mel: Floats, control: Control) -> tuple[Array, Array, Floats]:
        """Encodes the stored clip.

        Returns each layer's packed self-attention and cross-attention window, and how much
        attention each frame draws from the speech.
        """
        k, heads, frames = self._kernels, self._dims.audio_heads, self._dims.n_audio_ctx
        windows = np.empty((len(self._blocks), k.window_bytes(heads, frames)), np.uint8)
        attention = np.zeros(frames, np.float32)

        def pack(layer: int, keys: Floats, values: Floats) -> Array:
            return k.pack_window(keys, values, heads, windows[layer])

        def add_attention(queries: Floats, window: Array) -> None:
            speech = np.ascontiguousarray(queries[: short.STORED_FRAMES : 3])  # a third is plenty
            scores = np.empty((len(speech), heads.number, frames), np.float32)
            counts, unused = array("i", [len(speech)]), np.empty_like(speech)
            k.attend_audio(speech, (window,), counts, heads, frames, unused, scores)
            attention[:] += softmax(scores).sum((0, 1))

        x = self._stem(mel) + self._positional_embedding
        features = self._transform(x, pack, control, add_attention)
        return windows, np.stack(self.cross(features, control).layers), attention
