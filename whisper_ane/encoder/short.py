"""Short windows: computing only the frames that hold audio.

Whisper pads every window to 30 s, and the speech frames attend to that padding, so it cannot be
cut off. What they find there hardly depends on the speech, though. So one fixed clip is encoded
once, and its keys and values stand in for the padding of every short window. They are stored
merged, which also spares attention most of its positions.
"""

from array import array
from dataclasses import dataclass, replace

import numpy as np

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.mel import Mel, encoder_frames
from whisper_ane.audio.sample import sample_audio
from whisper_ane.bundle.description import AUDIO_POSITIONS
from whisper_ane.common.control import Control
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.encoder.network import AudioNetwork, Merging
from whisper_ane.kernels.operands import Array, Floats, Heads, Sizes

PADDING_LEVEL = -0.75  # the mel value of the padding after speech at a usual volume
STORED_SECONDS = 3
STORED_FRAMES = encoder_frames(STORED_SECONDS * SAMPLE_RATE)
MAX_SHORT_FRAMES = 1200  # beyond this the saving is small, so the exact computation runs
STORED_RUNS, _LONGEST_STORED_RUN = 256, 32  # into which the stored padding is merged


@dataclass(frozen=True)
class ExtraFrames:
    """The frames that a model must compute besides those that hold audio."""

    margin: int  # how many after the audio
    sinks: tuple[int, ...]  # attention sinks: the padding frames that speech attends to most

    def leading(self, frames: int) -> int:
        """Where the margin ends, when the first `frames` hold audio."""
        # Even for less audio, the stored clip's own speech is replaced, or it would be heard.
        return min(max(frames, STORED_FRAMES) + self.margin, AUDIO_POSITIONS)

    def positions(self, frames: int) -> "array[int]":
        """The frames to compute, in order."""
        leading = self.leading(frames)
        later_sinks = sorted(sink for sink in self.sinks if sink >= leading)
        return array("i", [*range(leading), *later_sinks])


@dataclass(frozen=True, eq=False)
class StoredWindow:
    """What stands in for the frames that are not computed. Each array has a row for each layer."""

    extra: ExtraFrames
    self_attention: Array  # packed keys and values
    cross_attention: Array
    run_starts: Sizes  # each position's first frame; the cross-attention's layers come last


def level(mel: Floats) -> Floats:
    """Changes a padded window's volume, so that its padding equals the stored padding.

    Whisper sets silence to the window's loudest value less 80 dB, so padding follows the volume.
    """
    return mel + (PADDING_LEVEL - mel[-1, 0])


def stored_mel(mel: Mel) -> Floats:
    """The window whose padding is stored."""
    return level(mel(sample_audio()[: STORED_SECONDS * SAMPLE_RATE]))


def stem_rows(positions: "array[int]", frames: int) -> tuple[int, list[int]]:
    """How many mel frames the convolutions need, and which of their rows each position takes.

    The convolutions reach two frames past the audio. All later padding comes out the same, except
    for the window's last frame, which also sees the zeros that a convolution pads with.
    """
    padding, last = frames + 2, frames + 3
    rows = [last if at == AUDIO_POSITIONS - 1 else min(at, padding) for at in positions]
    return 2 * (last + 1), rows


def check_audio() -> Floats:
    """The sample sentence, unlike the stored clip: in a deeper voice, and hard to hear.

    Where the decoder is sure of every word, an error in the features would not show.
    """
    sample = sample_audio()
    slowed = np.interp(np.arange(0, len(sample), 0.85), np.arange(len(sample)), sample)
    noise = np.random.default_rng(0).standard_normal(len(slowed))
    return (slowed + 0.5 * slowed.std() * noise).astype(np.float32)


def encode_stored(
    network: AudioNetwork, mel: Floats, control: Control
) -> tuple[tuple[Array, Array, Sizes], Floats, list[Floats]]:
    """Encodes the stored clip.

    Returns the arrays of a `StoredWindow`, how much attention each frame draws from the speech,
    and the speech's frames as each layer gets them.
    """
    k, heads = network.kernels, network.dims.audio_heads
    attention, ones = np.zeros(AUDIO_POSITIONS, np.float32), np.ones(AUDIO_POSITIONS, np.int32)
    windows: list[Array] = []
    run_starts, speech = [], []

    def pack_padding(keys: Floats, values: Floats, heads: Heads) -> Array:
        padding = np.hstack([keys, values])[STORED_FRAMES:]
        padding[~np.isfinite(padding)] = 0  # such frames would never merge; the check refuses them
        mean = padding.mean(0)
        runs, sizes = k.merge_frames(padding - mean, np.inf, STORED_RUNS, None, _LONGEST_STORED_RUN)
        run_starts.append(STORED_FRAMES + np.cumsum(sizes) - sizes)
        keys, values = np.hsplit(runs + mean, 2)
        return k.pack_window(keys, values, heads, _empty_window(network, heads, STORED_RUNS))

    def pack_self(layer: int, keys: Floats, values: Floats) -> Array:
        speech.append(x[:STORED_FRAMES].copy())
        windows.append(pack_padding(keys, values, heads))
        return k.pack_window(keys, values, heads, _empty_window(network, heads, AUDIO_POSITIONS))

    def add_attention(queries: Floats, window: Array) -> None:
        queries = np.ascontiguousarray(queries[:STORED_FRAMES:3])  # a third is plenty
        weights = np.zeros((len(queries), AUDIO_POSITIONS), np.float32)
        for head in range(heads.number):
            k.add_attention(queries, window, heads, head, ones, 0, weights)
        attention[:] += weights.sum(0)

    x = network.stem(mel) + network.positional_embedding
    network.run_blocks(x, network.layers, pack_self, control, add_attention)
    cross = network.cross.project(
        network.norm(x),
        lambda _, keys, values: pack_padding(keys, values, network.dims.text_heads),
        control,
    )
    arrays = np.stack(windows), np.stack(cross), np.array(run_starts, np.int32)
    return arrays, attention, speech


def _empty_window(network: AudioNetwork, heads: Heads, positions: int) -> Array:
    return np.empty(network.kernels.window_bytes(heads, positions), np.uint8)


def encode(
    network: AudioNetwork,
    mel: Floats,
    frames: int,
    stored: StoredWindow,
    control: Control,
    merging: Merging | None = None,
    spared: int = 0,
) -> EncodedWindow:
    """Computes the audio's and the extra frames. `merging` spares the first `spared`, and sinks."""
    rough, layers = merging is not None and not spared, network.layers
    window = _ShortWindow(network, stored, frames, rough)
    first = merging.layer if merging else len(layers)
    with control.timings.measure("encode"):
        x = window.stem(mel)
        network.run_blocks(x, layers[:first], window.pack_self, control, rough=rough)
        if merging:
            before, between, sinks = np.split(x, [spared, stored.extra.leading(frames)])
            runs, sizes = network.kernels.merge_frames(between, merging.cost, gain=merging.gain)
            window.sizes = np.pad(sizes, (len(before), len(sinks)), constant_values=1)
            x = np.vstack([before, runs, sinks])
            network.run_blocks(x, layers[first:], window.pack_self, control, rough=rough)
    return window.finish(x, control)


def extend(
    network: AudioNetwork,
    mel: Floats,
    frames: int,
    stored: StoredWindow,
    control: Control,
    shorter: EncodedWindow | None,
    settled: range,
) -> EncodedWindow:
    """Takes the `settled` frames from `shorter`, which this gave for the audio's start."""
    window, kept = _ShortWindow(network, stored, frames), []
    if shorter is not None and shorter.self_attention is not None:
        window.sources, window.settled = [*shorter.self_attention, *shorter.layers], settled

    def pack(layer: int, keys: Floats, values: Floats) -> Array:
        kept.append(window.pack_self(layer, keys, values))
        return kept[-1]

    with control.timings.measure("encode"):
        x = network.run_blocks(window.stem(mel), network.layers, pack, control)
    return replace(window.finish(x, control), self_attention=tuple(kept))


class _ShortWindow:
    """Its positions are the stored runs, then the computed frames in order of time."""

    def __init__(
        self, network: AudioNetwork, stored: StoredWindow, frames: int, rough: bool = False
    ) -> None:
        self._network, self._frames, self._rough = network, frames, rough
        self._positions = stored.extra.positions(frames)
        is_stored = np.ones(AUDIO_POSITIONS, np.int32)
        is_stored[self._positions] = 0
        self._stored_sizes = [
            np.add.reduceat(is_stored, starts, dtype=np.int32) for starts in stored.run_starts
        ]
        self.sizes = np.ones(len(self._positions), np.int32)  # of the computed frames
        self.sources = [*stored.self_attention, *stored.cross_attention]
        self.settled = range(0)  # the frames that `sources` holds already

    def stem(self, mel: Floats) -> Floats:
        positions = self._unsettled(self._positions)
        mel_frames, rows = stem_rows(positions, self._frames)
        x = self._network.stem(level(mel)[:mel_frames], self._rough)[rows]
        return x + self._network.positional_embedding[positions.tolist()]

    def pack_self(self, layer: int, keys: Floats, values: Floats) -> Array:
        return self._pack(layer, keys, values, self._network.dims.audio_heads)

    def finish(self, x: Floats, control: Control) -> EncodedWindow:
        network = self._network

        def pack(layer: int, keys: Floats, values: Floats) -> Array:
            return self._pack(len(network.layers) + layer, keys, values, network.dims.text_heads)

        layers = network.cross.project(network.norm(x), pack, control, self._rough)
        on_the_clock = np.r_[np.zeros(STORED_RUNS, np.int32), self.sizes]
        return EncodedWindow(layers, network.kernels.name, is_short=True, sizes=on_the_clock)

    def _unsettled(self, items: "array[int]") -> "array[int]":
        return items[: self.settled.start] + items[self.settled.start + len(self.settled) :]

    def _pack(self, row: int, keys: Floats, values: Floats, heads: Heads) -> Array:
        sizes = np.concatenate([self._stored_sizes[row], self.sizes])
        positions = self._unsettled(array("i", range(STORED_RUNS, len(sizes))))
        out = _empty_window(self._network, heads, len(sizes))
        return self._network.kernels.update_window(
            self.sources[row], keys, values, positions, heads, out, sizes
        )
