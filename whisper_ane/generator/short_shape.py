"""The one fixed length at which Core ML encodes short windows."""

from dataclasses import dataclass
from itertools import count

from whisper_ane.encoder.short import ExtraFrames

# 8 s holds most dictated sentences. Each further length would be one more slow first load.
SHORT_FRAMES = 400
_ROW = 32  # the ANE pads the last axis to 64 bytes, so frames up to a multiple of this are free


@dataclass(frozen=True)
class ShortShape:
    frames: int  # the most that may hold audio
    leading: int  # those and the margin after them
    sinks: list[int]

    @classmethod
    def of(cls, extra: ExtraFrames) -> "ShortShape":
        frames = next(n for n in count(SHORT_FRAMES) if len(extra.positions(n)) % _ROW == 0)
        leading = frames + extra.margin
        return cls(frames, leading, extra.positions(frames)[leading:].tolist())

    @property
    def positions(self) -> list[int]:
        return [*range(self.leading), *self.sinks]

    @property
    def mel_frames(self) -> int:
        """The convolutions look one frame ahead."""
        return 2 * (self.leading + 1)
