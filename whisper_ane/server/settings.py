"""Where the server listens, who may call it, and its limits."""

import ipaddress
import socket
from collections.abc import Sequence
from dataclasses import dataclass

from whisper_ane.common.errors import OptionError, WhisperAneError
from whisper_ane.decoder.options import require_number


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 8000
    api_key: str | None = None
    allow_origin: Sequence[str] = ()
    max_upload_mb: float = 200
    max_audio_seconds: float = 4 * 3600
    max_queue: int = 16
    workers: int = 2

    def __post_init__(self) -> None:
        require_number("port", self.port, 0, 65535, whole=True)
        require_number("max_upload_mb", self.max_upload_mb, 0.001)
        require_number("max_audio_seconds", self.max_audio_seconds, 0.1)
        require_number("max_queue", self.max_queue, 0, whole=True)
        require_number("workers", self.workers, 1, 64, whole=True)
        if not (self.api_key or is_loopback(self.host)):
            raise OptionError(
                f"Other machines could reach {self.host!r}, so it needs a key. "
                "Pass --api-key, or set WHISPER_ANE_API_KEY."
            )

    def listen(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            return socket.create_server((self.host, self.port), family=family)
        except OSError as error:
            raise WhisperAneError(
                f"Cannot listen on {self.host}:{self.port}: {error.strerror}. "
                "Choose another --host or --port."
            ) from None
