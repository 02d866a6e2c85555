"""Short windows: computing only the frames that hold audio.

Whisper pads every window to 30 s, and the speech frames attend to that padding, so it cannot be
cut off. What they find there hardly depends on the speech, though. So one fixed clip is encoded
once, and its keys and values stand in for the padding of every short window.
"""

from array import array
from dataclasses import dataclass

import numpy as np

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.mel import Mel, encoder_frames
from whisper_ane.audio.sample import sample_audio
from whisper_ane.bundle.description import AUDIO_POSITIONS
from whisper_ane.common.control import Control
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.encoder.network import AudioNetwork
from whisper_ane.kernels.operands import Array, Floats

PADDING_LEVEL = -0.75  # the mel value of the padding after speech at a usual volume
STORED_SECONDS = 3
STORED_FRAMES = encoder_frames(STORED_SECONDS * SAMPLE_RATE)
MAX_SHORT_FRAMES = 1200  # beyond this the saving is small, so the exact computation runs


@dataclass(frozen=True)
class ExtraFrames:
    """The frames that a model must compute besides those that hold audio."""

    margin: int  # how many after the audio
    sinks: tuple[int, ...]  # attention sinks: the padding frames that speech attends to most

    def positions(self, frames: int) -> "array[int]":
        """The frames to compute, in order, when the first `frames` hold audio."""
        # Even for less audio, the stored clip's own speech is replaced, or it would be heard.
        leading = min(max(frames, STORED_FRAMES) + self.margin, AUDIO_POSITIONS)
        later_sinks = sorted(sink for sink in self.sinks if sink >= leading)
        return array("i", [*range(leading), *later_sinks])


@dataclass(frozen=True, eq=False)
class StoredWindow:
    """Packed keys and values, a row for each layer, that stand in for the frames not computed."""

    extra: ExtraFrames
    self_attention: Array
    cross_attention: Array | tuple[Array, ...]

    @property
    def plan(self) -> ExtraFrames:
        return self.extra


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
) -> tuple[Array, Array, Floats]:
    """Encodes the stored clip.

    Returns each layer's packed self-attention and cross-attention window, and how much attention
    each frame draws from the speech.
    """
    k, heads = network.kernels, network.dims.audio_heads
    windows = np.empty((len(network.layers), k.window_bytes(heads, AUDIO_POSITIONS)), np.uint8)
    attention, sizes = np.zeros(AUDIO_POSITIONS, np.float32), np.ones(AUDIO_POSITIONS, np.int32)

    def pack(layer: int, keys: Floats, values: Floats) -> Array:
        return k.pack_window(keys, values, heads, windows[layer])

    def add_attention(queries: Floats, window: Array) -> None:
        speech = np.ascontiguousarray(queries[:STORED_FRAMES:3])  # a third is plenty
        weights = np.zeros((len(speech), AUDIO_POSITIONS), np.float32)
        for head in range(heads.number):
            k.add_attention(speech, window, heads, head, sizes, 0, weights)
        attention[:] += weights.sum(0)

    x = network.stem(mel) + network.positional_embedding
    network.run_blocks(x, network.layers, pack, control, add_attention)
    return windows, np.stack(network.cross(network.norm(x), control).layers), attention


def encode(
    network: AudioNetwork,
    mel: Floats,
    frames: int,
    stored: StoredWindow,
    control: Control,
    first: int = 0,
    kept: Array | None = None,
) -> EncodedWindow:
    """Computes the audio's and the extra frames from `first` on. `kept` gets the self-attention."""
    k, dims, sizes = network.kernels, network.dims, np.ones(AUDIO_POSITIONS, np.int32)
    positions = stored.extra.positions(frames)[max(0, first) :]

    def pack_self(layer: int, keys: Floats, values: Floats) -> Array:
        old = stored.self_attention[layer]
        new = np.empty_like(old) if kept is None else kept[layer]
        return k.update_window(old, keys, values, positions, dims.audio_heads, new, sizes)

    def pack_cross(layer: int, keys: Floats, values: Floats) -> Array:
        old = stored.cross_attention[layer]
        return k.update_window(
            old, keys, values, positions, dims.text_heads, np.empty_like(old), sizes
        )

    with control.timings.measure("encode"):
        mel_frames, rows = stem_rows(positions, frames)
        x = (
            network.stem(level(mel)[:mel_frames])[rows]
            + network.positional_embedding[positions.tolist()]
        )
        features = network.norm(network.run_blocks(x, network.layers, pack_self, control))
    packed = network.cross.project(features, pack_cross, control)
    return EncodedWindow(packed, k.name, is_short=True)


Plan = ExtraFrames
