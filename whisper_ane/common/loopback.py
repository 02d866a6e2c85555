"""Listening on this machine, and telling its own pages from foreign ones."""

import ipaddress
import socket
from urllib.parse import urlsplit

from whisper_ane.common.errors import Keyword, WhisperAneError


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


def is_foreign_origin(origin: str | None, host: str) -> bool:
    """Takes a request's two headers."""
    return origin not in (None, f"http://{host}", f"https://{host}")


def is_foreign_host(host: str) -> bool:
    """A foreign page can point its own name at this machine, and then sends no foreign origin."""
    return not is_loopback(host_name(host))


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        message = "Cannot listen on %s:%s: %s. Choose another address, or another %s."
        raise WhisperAneError(message, host, port, error.strerror, Keyword("port")) from None
