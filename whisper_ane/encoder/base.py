"""What the pipeline asks of an encoder."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from whisper_ane.common.control import Control
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.kernels.operands import Floats

Pending = Callable[[], EncodedWindow]


class Encoder(ABC):
    name: str
    works_ahead = False  # whether a submitted window progresses while the caller decodes

    @abstractmethod
    def submit(self, mel: Floats, control: Control) -> Pending:
        """Takes a [3000, mels] window. Calling the result waits for it; dropping it cancels it."""

    def close(self) -> None:  # noqa: B027
        """Frees what garbage collection cannot."""
