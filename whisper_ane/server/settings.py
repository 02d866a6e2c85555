"""Where the server listens, who may call it, and its limits."""

import ipaddress
import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from whisper_ane.common.errors import OptionError, WhisperAneError
from whisper_ane.common.options import require_number


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def host_name(host: str) -> str:
    """The name in `name:port` or in a URL. Empty if there is none."""
    try:
        return urlsplit(host if "://" in host else f"//{host}").hostname or ""
    except ValueError:
        return ""


def _entries(values: Sequence[str]) -> list[str]:
    """Each value may be several, with commas between them."""
    text = values if isinstance(values, str) else ",".join(values)
    return text.lower().replace(",", " ").split()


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
    allow_host: Sequence[str] = ()
    upload_timeout: float = 15
    max_sessions: int = 8

    def __post_init__(self) -> None:
        require_number("port", self.port, 0, 65535, whole=True)
        require_number("max_upload_mb", self.max_upload_mb, 0.001)
        require_number("max_audio_seconds", self.max_audio_seconds, 0.1)
        require_number("max_queue", self.max_queue, 0, whole=True)
        require_number("workers", self.workers, 1, 64, whole=True)
        require_number("upload_timeout", self.upload_timeout, 0.1)
        require_number("max_sessions", self.max_sessions, 1, 256, whole=True)
        for origin in self.origins:
            if origin not in ("*", "null") and "://" not in origin:
                raise OptionError(
                    f"allow_origin cannot be {origin!r}. Give it with its scheme, as in "
                    f"https://{origin}, or '*' for every page."
                )
        if not (self.api_key or is_loopback(self.host)):
            raise OptionError(
                f"Other machines could reach {self.host!r}, so it needs a key. "
                "Pass --api-key, or set WHISPER_ANE_API_KEY."
            )

    @property
    def origins(self) -> list[str]:
        """`allow_origin`, spelled as a browser sends it."""
        return [re.sub(r"(://[^/]*)/.*", r"\1", entry) for entry in _entries(self.allow_origin)]

    @property
    def hosts(self) -> list[str]:
        """The names in `allow_host`."""
        return [host_name(entry) or entry for entry in _entries(self.allow_host)]

    def listen(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            return socket.create_server((self.host, self.port), family=family)
        except OSError as error:
            raise WhisperAneError(
                f"Cannot listen on {self.host}:{self.port}: {error.strerror}. "
                "Choose another --host or --port."
            ) from None
