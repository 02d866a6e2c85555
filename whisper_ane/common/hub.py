"""Fetching a file from Hugging Face, with the user's own token and cache."""

import io
from pathlib import Path
from typing import Any

import huggingface_hub
from tqdm import tqdm

from whisper_ane.common.control import Control


def download(repository: str, name: str, revision: str | None, control: Control) -> Path:
    """The file's place in the cache. The hub's errors are left for the caller to explain."""
    furthest, size = 0, None

    # A Xet download has two bars: for the bytes that are written, whose total is the file's size,
    # and then for those that are received. Either may be ahead.
    class Reporter(tqdm):
        def __init__(self, *arguments: Any, **settings: Any) -> None:
            kept = {key: settings[key] for key in ("total", "initial") if key in settings}
            super().__init__(file=io.StringIO(), **kept)

        def display(self, *_: Any, **__: Any) -> None:
            nonlocal furthest, size
            size = size or self.total
            furthest = max(furthest, min(self.n, size or self.n))
            control.report("download", furthest, size, name)

    return Path(
        huggingface_hub.hf_hub_download(repository, name, revision=revision, tqdm_class=Reporter)
    )
