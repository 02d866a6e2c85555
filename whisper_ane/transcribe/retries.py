"""Judging what the decoder made of a window, and trying again when it went wrong."""

from collections.abc import Sequence
from dataclasses import replace

from whisper_ane.decoder.decoding import Decoding, Request
from whisper_ane.decoder.loops import loop_length
from whisper_ane.decoder.options import DecodingResult
from whisper_ane.transcribe.options import WindowOptions, temperatures
from whisper_ane.transcribe.planners import CERTAIN, SPEECH, Window

_CERTAIN_SHARE = 0.3  # of what was detected; noises that pass for speech barely pass
_DOUBTFUL_LOGPROB = -0.7


def _is_unlikely(result: DecodingResult, options: WindowOptions) -> bool:
    return (
        options["logprob_threshold"] is not None
        and result.avg_logprob < options["logprob_threshold"]
    )


def _is_repetitive(result: DecodingResult, options: WindowOptions) -> bool:
    limit = options["compression_ratio_threshold"]
    return limit is not None and (result.ending == "loop" or result.compression_ratio > limit)


def is_silence(result: DecodingResult, window: Window, options: WindowOptions) -> bool:
    """Weighs the speech detector's evidence together with the decoder's."""
    if options["no_speech_threshold"] is None:
        return False
    suspected = result.no_speech_prob > options["no_speech_threshold"]
    if suspected and (options["logprob_threshold"] is None or _is_unlikely(result, options)):
        return True
    if window.speech is None:
        return False
    heard = window.speech[window.speech > SPEECH]
    if (heard > CERTAIN).sum() > _CERTAIN_SHARE * len(heard):
        return False
    return suspected or result.avg_logprob < _DOUBTFUL_LOGPROB or _is_repetitive(result, options)


def decode_with_retries(
    decoding: Decoding,
    options: WindowOptions,
    windows: Sequence[Window],
    requests: Sequence[Request],
) -> list[DecodingResult | None]:
    """Each window's first sound result up the ladder of temperatures; None for no speech."""
    results: list[DecodingResult | None] = [None] * len(requests)
    failures: dict[int, list[DecodingResult]] = {index: [] for index in range(len(requests))}
    stop_loops = options["compression_ratio_threshold"] is not None
    for temperature in temperatures(options):
        if not failures:
            break
        attempts = decoding.run([requests[index] for index in failures], temperature, stop_loops)
        for index, attempt in zip(list(failures), attempts, strict=True):
            if not failures[index] and is_silence(attempt, windows[index], options):
                del failures[index]
            elif _is_repetitive(attempt, options) or _is_unlikely(attempt, options):
                failures[index].append(attempt)
            else:
                results[index] = attempt
                del failures[index]
    for index, attempts in failures.items():
        best = max(attempts, key=lambda attempt: attempt.avg_logprob)
        results[index] = _without_loop(best, decoding) if best.ending == "loop" else best
    return results


def _without_loop(result: DecodingResult, decoding: Decoding) -> DecodingResult:
    """Keeps the phrase once. The audio after it then gets a window of its own."""
    tokenizer, tokens = decoding.tokenizer, result.tokens
    places = [index for index, token in enumerate(tokens) if not tokenizer.is_timestamp(token)]
    repeated = loop_length([tokens[index] for index in places])
    kept = tokens[: places[-repeated]] if repeated else tokens
    return replace(result, tokens=kept, text=tokenizer.decode(kept).strip())
