"""mlx-whisper's interface. Write `from whisper_ane.compat import mlx_whisper`."""

import functools
from collections.abc import Sequence
from typing import Any

from whisper_ane.audio.source import Audio
from whisper_ane.common.files import StrPath
from whisper_ane.compat.adapting import open_model
from whisper_ane.compat.whisper.transcribe import transcribe_to_dict

__version__ = "0.4.3"  # of the package whose interface this is

__all__ = ["transcribe"]

_last_model = functools.lru_cache(maxsize=1)(open_model)


def transcribe(
    audio: Audio,
    *,
    path_or_hf_repo: StrPath = "mlx-community/whisper-tiny",
    verbose: bool | None = None,
    temperature: float | Sequence[float] = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0),
    compression_ratio_threshold: float | None = 2.4,
    logprob_threshold: float | None = -1.0,
    no_speech_threshold: float | None = 0.6,
    condition_on_previous_text: bool = True,
    initial_prompt: str | None = None,
    word_timestamps: bool = False,
    prepend_punctuations: str = "\"'“¿([{-",
    append_punctuations: str = "\"'.。,，!！?？:：”)]}、",
    clip_timestamps: str | Sequence[float] = "0",
    hallucination_silence_threshold: float | None = None,
    **decode_options: Any,
) -> dict[str, Any]:
    """As mlx-whisper's, which keeps the last model loaded. whisper-ane's own options work too."""
    named = dict(locals())
    del named["path_or_hf_repo"], named["decode_options"]
    model = _last_model(path_or_hf_repo)  # type: ignore[arg-type]  # paths are hashable
    return transcribe_to_dict(model, **named, **decode_options)
