"""`whisper.decoding`: one attempt at one window, or at each of a batch."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from whisper_ane.common.errors import OptionError
from whisper_ane.compat.adapting import usable_options, warn_if_set, warn_unused
from whisper_ane.compat.whisper.audio import Tensor
from whisper_ane.decoder.cache import EncodedWindow

if TYPE_CHECKING:
    from whisper_ane.compat.whisper.model import Whisper


@dataclass(frozen=True)
class DecodingOptions:
    task: str = "transcribe"
    language: str | None = None
    temperature: float = 0.0
    sample_len: int | None = None
    best_of: int | None = None
    beam_size: int | None = None
    patience: float | None = None
    length_penalty: float | None = None
    prompt: str | list[int] | None = None
    prefix: str | list[int] | None = None
    suppress_tokens: str | Iterable[int] | None = "-1"
    suppress_blank: bool = True
    without_timestamps: bool = False
    max_initial_timestamp: float | None = 1.0
    fp16: bool = True


@dataclass(frozen=True)
class DecodingResult:
    audio_features: EncodedWindow  # opaque, but `decode` and `detect_language` take it as a mel
    language: str
    language_probs: dict[str, float] | None = None
    tokens: list[int] = field(default_factory=list)
    text: str = ""
    avg_logprob: float = math.nan
    no_speech_prob: float = math.nan
    temperature: float = math.nan
    compression_ratio: float = math.nan


def detect_language(
    model: "Whisper", mel: ArrayLike | EncodedWindow, tokenizer: object = None
) -> tuple[Any, Any]:
    """The likeliest language's token, and each language's probability. A batch gives many."""
    warn_if_set(tokenizer=tokenizer)
    if not model.is_multilingual:
        raise OptionError("This model knows only English. Use a model without `.en`.")
    tokens, probabilities = [], []
    for window in _windows(model, mel):
        language, its_probabilities = model.native.detect_language(window)
        tokens.append(model.native.tokenizer.language_token(language))
        probabilities.append(its_probabilities)
    if _is_batch(mel):
        return np.array(tokens).view(Tensor), probabilities
    return np.array(tokens[0]).view(Tensor), probabilities[0]


def decode(
    model: "Whisper",
    mel: ArrayLike | EncodedWindow,
    options: DecodingOptions = DecodingOptions(),  # noqa: B008, RUF100 (it is frozen)
    **kwargs: Any,
) -> Any:
    """A DecodingResult, or a list of them for a batch."""
    given = dict(vars(replace(options, **kwargs)))
    if not given.pop("fp16"):
        warn_unused("fp16")
    given = usable_options(model.native, given)
    results = [_decode_window(model, window, given) for window in _windows(model, mel)]
    return results if _is_batch(mel) else results[0]


def _decode_window(
    model: "Whisper", window: EncodedWindow, options: dict[str, Any]
) -> DecodingResult:
    if options.get("task") == "lang_id":
        return DecodingResult(window, *model.native.detect_language(window))
    result = model.native.decode(window, **options)
    return DecodingResult(
        audio_features=window,
        language=result.language,
        tokens=result.tokens,
        text=result.text,
        avg_logprob=result.avg_logprob,
        no_speech_prob=result.no_speech_prob,
        temperature=result.temperature,
        compression_ratio=result.compression_ratio,
    )


def _is_batch(mel: Any) -> bool:
    return not isinstance(mel, EncodedWindow) and np.asarray(mel).ndim == 3


def _windows(model: "Whisper", mel: Any) -> list[EncodedWindow]:
    if isinstance(mel, EncodedWindow):
        return [mel]
    spectrograms = mel if _is_batch(mel) else [mel]
    return [model._encode(np.asarray(each)) for each in spectrograms]
