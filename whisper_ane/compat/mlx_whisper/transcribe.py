"""`mlx_whisper.transcribe`."""

from collections.abc import Sequence
from typing import Any

from whisper_ane.audio.source import Audio
from whisper_ane.common.files import StrPath
from whisper_ane.compat.mlx_whisper.load_models import Whisper, load_model
from whisper_ane.compat.whisper.transcribe import transcribe_to_dict


class ModelHolder:
    """Keeps the last model. Programs call `get_model` to load it ahead of the first recording."""

    model: Whisper | None = None
    model_path: StrPath | None = None

    @classmethod
    def get_model(cls, model_path: StrPath, dtype: object = None) -> Whisper:
        if cls.model is None or cls.model_path != model_path:
            cls.model, cls.model_path = load_model(model_path, dtype), model_path
        return cls.model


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
    model = ModelHolder.get_model(path_or_hf_repo).native
    return transcribe_to_dict(model, **named, **decode_options)
