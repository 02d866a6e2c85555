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
from whisper_ane.kernels.operands import Floats

PADDING_LEVEL = -0.75  # the mel value of the padding after speech at a usual volume
STORED_SECONDS = 3
STORED_FRAMES = encoder_frames(STORED_SECONDS * SAMPLE_RATE)
MAX_SHORT_FRAMES = 1200  # beyond this the saving is small, so the exact computation runs


@dataclass(frozen=True)
class Plan:
    """The frames that a model must compute besides those that hold audio."""

    margin: int  # how many after the audio
    sinks: tuple[int, ...]  # attention sinks: the padding frames that speech attends to most

    def positions(self, frames: int) -> "array[int]":
        """The frames to compute, in order, when the first `frames` hold audio."""
        # Even for less audio, the stored clip's own speech is replaced, or it would be heard.
        leading = min(max(frames, STORED_FRAMES) + self.margin, AUDIO_POSITIONS)
        later_sinks = sorted(sink for sink in self.sinks if sink >= leading)
        return array("i", [*range(leading), *later_sinks])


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
