"""The microphone, through sounddevice."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from whisper_ane.common import machine
from whisper_ane.common.errors import AudioError
from whisper_ane.kernels.operands import Floats

PERMISSION_CURE = (
    "On macOS, allow this app (or your terminal) under System Settings > Privacy & Security > "
    "Microphone, then start it again."
)
_SILENT_SECONDS = 3

log = logging.getLogger(__name__)


class Microphone:
    def __init__(self, device: int | str | None = None) -> None:
        try:
            import sounddevice
        except ImportError:
            raise AudioError(
                "The microphone needs sounddevice: `pip install sounddevice`."
            ) from None
        except OSError:
            raise AudioError("The microphone needs PortAudio: install libportaudio2.") from None
        self._library, self._device = sounddevice, device
        try:
            self.sample_rate = int(sounddevice.query_devices(device, "input")["default_samplerate"])
        except (sounddevice.PortAudioError, ValueError):
            names = [
                item["name"] for item in sounddevice.query_devices() if item["max_input_channels"]
            ]
            which = "" if device is None else f" {device!r}"
            cure = f"Choose one of: {', '.join(names)}." if names else "Connect one."
            raise AudioError(f"There is no microphone{which}. {cure}") from None

    @contextmanager
    def recording(self, feed: Callable[[Floats], object]) -> Iterator[None]:
        silent: int | None = 0  # frames so far, until there is any sound or a warning

        def deliver(frames: Floats, count: int, time: Any, status: Any) -> None:
            nonlocal silent
            feed(frames[:, 0])
            if silent is not None:
                silent = None if frames.any() else silent + count
            if silent and silent > _SILENT_SECONDS * self.sample_rate:
                silent = None  # macOS gives zeros, not an error, to an app without permission
                log.warning("The microphone gives pure silence. Is it muted? %s", PERMISSION_CURE)

        try:
            stream = self._library.InputStream(
                self.sample_rate, device=self._device, channels=1, dtype="float32", callback=deliver
            )
            stream.start()
        except self._library.PortAudioError as error:
            cure = PERMISSION_CURE if machine.is_mac() else "Close other programs that use it."
            raise AudioError(f"Cannot open the microphone: {error}. {cure}") from None
        try:
            yield
        finally:
            stream.close()
