"""`whisper.transcribe`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from whisper_ane.audio.source import Audio
from whisper_ane.bundle.languages import LANGUAGES, language_code
from whisper_ane.compat.adapting import (
    PEER_DEFAULTS,
    familiar_errors,
    is_empty_array,
    is_multilingual,
    progress_bar,
    transcriptions,
    usable_options,
    warn_if_set,
)
from whisper_ane.compat.whisper.utils import format_timestamp, make_safe
from whisper_ane.model import Model
from whisper_ane.transcribe.results import Result, Segment

if TYPE_CHECKING:
    from whisper_ane.compat.whisper.model import Whisper


def transcribe(
    model: "Whisper",
    audio: Audio,
    *,
    verbose: bool | None = None,
    temperature: float | Sequence[float] = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0),
    compression_ratio_threshold: float | None = 2.4,
    logprob_threshold: float | None = -1.0,
    no_speech_threshold: float | None = 0.6,
    condition_on_previous_text: bool = True,
    initial_prompt: str | None = None,
    carry_initial_prompt: bool = False,
    word_timestamps: bool = False,
    prepend_punctuations: str = "\"'“¿([{-",
    append_punctuations: str = "\"'.。,，!！?？:：”)]}、",
    clip_timestamps: str | Sequence[float] = "0",
    hallucination_silence_threshold: float | None = None,
    **decode_options: Any,
) -> dict[str, Any]:
    """As openai-whisper's. whisper-ane's own options, such as `vad=True`, may be given too."""
    named = dict(locals())
    del named["model"], named["decode_options"]
    return transcribe_to_dict(model.native, **named, **decode_options)


def transcribe_to_dict(
    model: Model, audio: Audio, verbose: bool | None, **given: Any
) -> dict[str, Any]:
    """`verbose` True prints each segment, False shows a progress bar, and None shows nothing."""
    warn_if_set(prompt=given.pop("prompt", None))
    options = usable_options(model, PEER_DEFAULTS | given)
    results: list[Result] = []
    announces = verbose is not None and is_multilingual(model) and not options.get("language")
    with familiar_errors(), progress_bar(verbose is False) as show:
        options.setdefault("on_progress", show)
        for transcription in () if is_empty_array(audio) else transcriptions(model, audio, options):
            for segment in transcription:
                if announces:
                    name = LANGUAGES.get(transcription.result().language or "", "unknown")
                    print(f"Detected language: {name.title()}")
                    announces = False
                if verbose:
                    times = f"{format_timestamp(segment.start)} --> {format_timestamp(segment.end)}"
                    print(make_safe(f"[{times}] {segment.text}"))
            results.append(transcription.result())
    segments = [segment for result in results for segment in result.segments]
    language = next((result.language for result in results if result.language), None)
    return {
        "text": "".join(result.text for result in results),
        "segments": [_plain_dict(segment) | {"id": at} for at, segment in enumerate(segments)],
        "language": language or language_code(options.get("language") or "en"),
    }


def _plain_dict(segment: Segment) -> dict[str, Any]:
    plain = dict(segment)
    if "words" in plain:
        plain["words"] = [dict(word) for word in segment.words]
    return plain
