"""The microphone, through sounddevice."""

import logging
import threading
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
_CHECK_SECONDS = 0.25
_STALLED_CHECKS = 20  # counted, not timed, so that a computer's sleep is no failure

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
    def recording(
        self, feed: Callable[[Floats], object], on_failure: Callable[[], object] | None = None
    ) -> Iterator[None]:
        """Calls `feed` with the sound, from another thread, for the length of the block.

        If the microphone fails, `on_failure` is called, and the block ends in an AudioError.
        """
        monitor = _Monitor(feed, on_failure, self.sample_rate)
        try:
            stream = self._library.InputStream(
                self.sample_rate,
                device=self._device,
                channels=1,
                dtype="float32",
                callback=monitor.deliver,
            )
            stream.start()
        except self._library.PortAudioError as error:
            cure = PERMISSION_CURE if machine.is_mac() else "Close other programs that use it."
            raise AudioError(f"Cannot open the microphone: {error}. {cure}") from None
        watcher = threading.Thread(target=monitor.watch, name="whisper-ane microphone", daemon=True)
        watcher.start()
        try:
            yield
        finally:
            monitor.stopping.set()
            watcher.join()
            stream.close()
        if monitor.failure:
            raise monitor.failure


class _Monitor:
    """The audio callback must not wait, so it only counts. A thread reports what it counted."""

    def __init__(
        self, feed: Callable[[Floats], object], on_failure: Callable[[], object] | None, rate: int
    ) -> None:
        self._feed, self._on_failure, self._rate = feed, on_failure, rate
        self._frames = self._overflows = self._reported_overflows = 0
        self._might_be_muted = True
        self.stopping = threading.Event()
        self.failure: Exception | None = None

    def deliver(self, frames: Floats, count: int, time: Any, status: Any) -> None:
        if self.failure:
            return
        try:
            self._feed(frames[:, 0])
        except Exception as error:  # sounddevice would only print it, and stop
            self.failure = error
        if self._might_be_muted and frames.any():
            self._might_be_muted = False
        if status and status.input_overflow:
            self._overflows += 1
        self._frames += count

    def watch(self) -> None:
        frames_seen = stalled_checks = 0
        while not self.failure and not self.stopping.wait(_CHECK_SECONDS):
            self._warn()
            # An unplugged device may report nothing: its sound just stops coming.
            stalled_checks = stalled_checks + 1 if self._frames == frames_seen else 0
            frames_seen = self._frames
            if stalled_checks >= _STALLED_CHECKS:
                self.failure = AudioError(
                    "The microphone stopped giving sound. Connect it again, or choose another."
                )
        self._warn()
        if self.failure and self._on_failure:
            self._on_failure()
        elif self.failure and not self.stopping.is_set():
            log.warning("%s", self.failure)  # the block may go on for a long time

    def _warn(self) -> None:
        # macOS gives zeros, not an error, to an app without permission.
        if self._might_be_muted and self._frames > _SILENT_SECONDS * self._rate:
            self._might_be_muted = False
            log.warning("The microphone gives pure silence. Is it muted? %s", PERMISSION_CURE)
        # Each warning waits for ten times as many, so that a busy computer is not flooded.
        if self._overflows > 10 * self._reported_overflows:
            self._reported_overflows = self._overflows
            log.warning(
                "The microphone's buffer overflowed (%d so far), so some sound was lost. Close "
                "busy programs, or use a smaller model.",
                self._overflows,
            )
