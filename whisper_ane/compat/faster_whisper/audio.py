"""`faster_whisper.audio`."""

from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.convert import NOTHING
from whisper_ane.audio.mel import FRAMES
from whisper_ane.audio.source import Source, load_audio
from whisper_ane.common.files import StrPath
from whisper_ane.compat.adapting import at_rate, with_length


def decode_audio(
    input_file: StrPath | BinaryIO, sampling_rate: int = SAMPLE_RATE, split_stereo: bool = False
) -> Any:
    """Mono float32 samples, or with `split_stereo` the left channel's and the right's."""
    if not split_stereo:
        return at_rate(load_audio(input_file), sampling_rate)
    with Source(input_file) as source:
        left = np.concatenate([NOTHING, *source.blocks(0)])
        right = np.concatenate([NOTHING, *source.blocks(min(1, source.channels - 1))])
    return at_rate(left, sampling_rate), at_rate(right, sampling_rate)


def pad_or_trim(array: ArrayLike, length: int = FRAMES, *, axis: int = -1) -> NDArray[Any]:
    return with_length(array, length, axis)
