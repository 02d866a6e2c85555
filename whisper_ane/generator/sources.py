"""What the user named as a source, worked out without opening it."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whisper_ane.bundle.stock import (
    STOCK_MODELS,
    hub_id,
    original_name,
    stock_name,
    stock_name_of_hub_id,
)
from whisper_ane.common.errors import Keyword, ModelError, OptionError, reading
from whisper_ane.common.files import StrPath
from whisper_ane.common.options import FilePath, Text

WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth")
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


@dataclass(frozen=True)
class Source:
    location: str  # an absolute path, or a hub id
    revision: str | None = None

    @classmethod
    def parse(cls, source: StrPath, revision: str | None = None) -> "Source":
        text = FilePath().parse("source", source)
        if revision is not None:
            revision = Text().parse("revision", revision)
        path = os.path.expanduser(text)
        is_name = isinstance(source, str)
        if is_name and (stock := stock_name(text)):
            return cls(hub_id(stock), revision)
        if os.path.exists(path):
            if revision:
                message = "%s is for hub ids, and %s is local. Leave it out."
                raise OptionError(message, Keyword("revision"), text)
            return cls(os.path.abspath(path))
        if is_name and original_name(text) != text:
            return cls.parse(original_name(text), revision)
        if is_name and _HUB_ID.fullmatch(text) and not text.endswith(WEIGHT_SUFFIXES):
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
        return stock_name_of_hub_id(self.location)

    def default_name(self) -> str:
        path = Path(self.location)
        name = path.stem if self.is_local and path.is_file() else path.name
        return re.sub(r"[^\w.+@-]+", "-", name).lstrip(".+@-")[:100] or "model"

    def to_record(self) -> dict[str, Any]:
        """Equal records mean an unchanged source. Asking the hub is left to `force`."""
        record: dict[str, Any] = {"location": self.location, "revision": self.revision}
        if self.is_local:
            with reading(self.location, "Check its permissions."):
                found = [(file.name, file.stat()) for file in self._files()]
            record["stamp"] = [[name, each.st_size, each.st_mtime_ns] for name, each in found]
        return record

    def _files(self) -> list[Path]:
        path = Path(self.location)
        if not path.is_dir():
            return [path]
        # Hidden files, such as the Finder's .DS_Store, are no part of a checkpoint.
        return sorted(p for p in path.iterdir() if p.is_file() and not p.name.startswith("."))
