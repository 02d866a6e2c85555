"""Where the server listens, who may call it, and its limits."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from whisper_ane.common.errors import Keyword, OptionError
from whisper_ane.common.loopback import host_name, is_loopback
from whisper_ane.common.options import require_number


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
                message = "%s cannot be %r. Give it with its scheme, as in https://%s, or '*'."
                raise OptionError(message, Keyword("allow_origin"), origin, origin)
        if not (self.api_key or is_loopback(self.host)):
            raise OptionError(
                "Other machines could reach %r, so it needs a key. Pass %s, or set "
                "WHISPER_ANE_API_KEY.",
                self.host,
                Keyword("api_key"),
            )

    @property
    def origins(self) -> list[str]:
        """`allow_origin`, spelled as a browser sends it."""
        return [re.sub(r"(://[^/]*)/.*", r"\1", entry) for entry in _entries(self.allow_origin)]

    @property
    def hosts(self) -> list[str]:
        """The names in `allow_host`."""
        return [host_name(entry) or entry for entry in _entries(self.allow_host)]
