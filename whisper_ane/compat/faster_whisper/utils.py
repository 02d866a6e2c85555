"""`faster_whisper.utils`."""

import os
from typing import cast

from whisper_ane.bundle import store
from whisper_ane.bundle.stock import DISTILLED_MODELS
from whisper_ane.common.files import StrPath
from whisper_ane.compat import whisper
from whisper_ane.compat.adapting import familiar_errors, warn_if_set
from whisper_ane.compat.names import resolve_model
from whisper_ane.compat.whisper.utils import format_timestamp
from whisper_ane.loading import find_or_generate

__all__ = ["available_models", "download_model", "format_timestamp"]


def available_models() -> list[str]:
    return [*whisper.available_models(), *DISTILLED_MODELS]


def download_model(
    size_or_id: StrPath,
    output_dir: StrPath | None = None,
    local_files_only: bool = False,
    cache_dir: StrPath | None = None,
    revision: str | None = None,
    use_auth_token: str | bool | None = None,
) -> str:
    """Generates the model if it is missing, and returns a path that WhisperModel takes."""
    warn_if_set(
        output_dir=output_dir, cache_dir=cache_dir, revision=revision, use_auth_token=use_auth_token
    )
    with familiar_errors():
        model = resolve_model(size_or_id, may_download=not local_files_only)
        return os.fspath(store.locate(cast(StrPath, find_or_generate(model, None, None))))
