"""Fetching a file from Hugging Face, with the user's own token and cache."""

import io
from pathlib import Path
from typing import Any

import huggingface_hub
from tqdm import tqdm

from whisper_ane.common.control import Control


def download(repository: str, name: str, revision: str | None, control: Control) -> Path:
    """The file's place in the cache. The hub's errors are left for the caller to explain."""

    class Reporter(tqdm):
        def __init__(self, *arguments: Any, **settings: Any) -> None:
            kept = {key: settings[key] for key in ("total", "initial") if key in settings}
            super().__init__(file=io.StringIO(), **kept)

        def display(self, *_: Any, **__: Any) -> None:
            control.report("download", self.n, self.total, name)

    return Path(
        huggingface_hub.hf_hub_download(repository, name, revision=revision, tqdm_class=Reporter)
    )
