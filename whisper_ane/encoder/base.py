"""What the pipeline asks of an encoder."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from whisper_ane.common.control import Control
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.kernels.operands import Floats

Pending = Callable[[], EncodedWindow]


@dataclass(frozen=True)
class Underway:
    """A pending window that can say whether a call would have to wait."""

    finish: Pending
    is_done: Callable[[], bool]

    def __call__(self) -> EncodedWindow:
        return self.finish()


class Encoder(ABC):
    name: str
    works_ahead = False  # whether a submitted window progresses while the caller decodes

    @abstractmethod
    def submit(
        self, mel: Floats, control: Control, frames: int | None = None, merge: bool = False
    ) -> Pending:
        """Takes a [3000, mels] window. Calling the result waits for it; dropping it cancels it.

        `frames` says how many of the 1500 encoder frames hold audio, the rest being silence. The
        encoder may then compute a short window. With `merge`, it may join frames that repeat
        their neighbours. With neither, the computation is exact.
        """

    def extend(
        self, shorter: EncodedWindow | None, mel: Floats, control: Control, frames: int
    ) -> Pending:
        """`submit` for live audio. `shorter` is what this gave for the beginning of that audio.

        An encoder may keep the older frames of it, and compute only the newest.
        """
        return self.submit(mel, control, frames)

    def close(self) -> None:  # noqa: B027
        """Frees what garbage collection cannot."""
