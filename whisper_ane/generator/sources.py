"""What the user named as a source, worked out without opening it."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whisper_ane.bundle.stock import STOCK_MODELS, hub_id, stock_name
from whisper_ane.common.errors import ModelError, OptionError
from whisper_ane.common.files import StrPath

WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth")
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


@dataclass(frozen=True)
class Source:
    location: str  # an absolute path, or a hub id
    revision: str | None = None

    @classmethod
    def parse(cls, source: StrPath, revision: str | None = None) -> "Source":
        text, path = os.fspath(source), Path(source).expanduser()
        if isinstance(source, str) and (stock := stock_name(source)):
            return cls(hub_id(stock), revision)
        if text and path.exists():
            if revision:
                raise OptionError(f"revision is for hub ids, and {text} is local. Leave it out.")
            return cls(os.path.abspath(path))
        if (
            isinstance(source, str)
            and _HUB_ID.fullmatch(text)
            and path.suffix not in WEIGHT_SUFFIXES
        ):
            return cls(text, revision)
        raise ModelError(
            f"{text!r} is not a file, a folder, a hub id (owner/name) or a stock model. "
            f"The stock models are {', '.join(STOCK_MODELS)} and turbo."
        )

    @property
    def is_local(self) -> bool:
        return os.path.isabs(self.location)

    @property
    def stock(self) -> str | None:
        return next((name for name in STOCK_MODELS if hub_id(name) == self.location), None)

    def default_name(self) -> str:
        path = Path(self.location)
        name = path.stem if self.is_local and path.is_file() else path.name
        return re.sub(r"[^\w.+@-]+", "-", name).lstrip(".+@-")[:100] or "model"

    def to_record(self) -> dict[str, Any]:
        """Equal records mean an unchanged source. Asking the hub is left to `force`."""
        record: dict[str, Any] = {"location": self.location, "revision": self.revision}
        if self.is_local:
            path = Path(self.location)
            files = sorted(p for p in path.iterdir() if p.is_file()) if path.is_dir() else [path]
            record["stamp"] = [[p.name, p.stat().st_size, p.stat().st_mtime_ns] for p in files]
        return record
