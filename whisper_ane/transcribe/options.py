"""What can be asked of a transcription."""

import logging
import math
import os
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Any, cast

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.common.errors import Keyword, OptionError
from whisper_ane.common.options import (
    Choice,
    FilePath,
    Number,
    Numbers,
    Option,
    Switch,
    Text,
    resolve,
    with_defaults,
)
from whisper_ane.decoder.options import Phrase, SearchOptions, TextOrTokens, check_search_options

FOREVER = 1 << 62  # samples
MAX_SPEAKERS = 1000

log = logging.getLogger(__name__)


class Temperatures(Numbers):
    def convert(self, value: Any) -> list[float]:
        if not (temperatures := super().convert(value)):
            raise ValueError
        return temperatures


class ClipTimestamps(Numbers):
    @property
    def wanted(self) -> str:
        return "seconds in order: start,end,start,end"

    def convert(self, value: Any) -> list[float]:
        edges = super().convert(value)
        if any(later < earlier for earlier, later in pairwise(edges)):
            raise ValueError
        return edges


class WindowOptions(SearchOptions, total=False):
    """What files and live audio have in common."""

    temperature: Annotated[
        float | Sequence[float],
        Option(
            (0.0, 0.2, 0.4, 0.6, 0.8, 1.0),
            Temperatures(Number(0, 100)),
            "of the first attempt at a window, then of each retry",
        ),
    ]
    compression_ratio_threshold: Annotated[
        float | None,
        Option(2.4, Number(0), "retry text that compresses more than this"),
    ]
    logprob_threshold: Annotated[
        float | None,
        Option(-1.0, Number(), "retry text whose mean log-probability is lower"),
    ]
    no_speech_threshold: Annotated[
        float | None,
        Option(0.6, Number(0), "drop unlikely text when the chance of no speech is higher"),
    ]
    initial_prompt: Annotated[
        Phrase | None,
        Option(None, TextOrTokens(), "text that seems to come before the audio"),
    ]
    carry_initial_prompt: Annotated[
        bool,
        Option(False, Switch(), "keep the initial prompt in front of the previous text"),
    ]
    condition_on_previous_text: Annotated[
        bool | None,
        Option(None, Switch(), "prompt each window with the text before it (on without vad)"),
    ]
    multilingual: Annotated[
        bool,
        Option(False, Switch(), "detect the language of each sentence"),
    ]
    short_windows: Annotated[
        bool,
        Option(True, Switch(), "spare the encoder a short window's padding; off is exact"),
    ]


class LiveOptions(WindowOptions, total=False):
    pause: Annotated[
        float,
        Option(0.7, Number(0.1, 10), "seconds of silence that end an utterance"),
    ]


class TranscribeOptions(WindowOptions, total=False):
    vad: Annotated[
        bool,
        Option(True, Switch(), "cut windows at pauses; off follows timestamps, as whisper does"),
    ]
    word_timestamps: Annotated[
        bool,
        Option(False, Switch(), "time each word"),
    ]
    prepend_punctuations: Annotated[
        str,
        Option("\"'“¿([{-", Text(), "marks that join the next word"),
    ]
    append_punctuations: Annotated[
        str,
        Option("\"'.。,，!！?？:：”)]}、", Text(), "marks that join the word before"),
    ]
    hallucination_silence_threshold: Annotated[
        float | None,
        Option(None, Number(0), "drop implausible text between silences of this many seconds"),
    ]
    clip_timestamps: Annotated[
        str | Sequence[float],
        Option("0", ClipTimestamps(Number(0, 1e12)), "start,end,start,end... in seconds"),
    ]
    channels: Annotated[
        str,
        Option("mix", Choice(("mix", "separate")), "separate transcribes and labels each channel"),
    ]
    track: Annotated[
        int | None,
        Option(None, Number(0, whole=True), "an audio track, from 0; else the file's default"),
    ]
    sample_rate: Annotated[
        int | None,
        Option(None, Number(), "of an array, in Hz, unless it is 16000"),
    ]
    batch_size: Annotated[
        int | None,
        Option(None, Number(1, 64, whole=True), "windows that are decoded together"),
    ]
    diarize: Annotated[
        bool,
        Option(False, Switch(), "say who speaks; it times the words too"),
    ]
    min_speakers: Annotated[
        int | None,
        Option(None, Number(1, MAX_SPEAKERS, whole=True), "the fewest people who speak"),
    ]
    max_speakers: Annotated[
        int | None,
        Option(None, Number(1, MAX_SPEAKERS, whole=True), "the most people who speak"),
    ]
    speaker_model: Annotated[
        str | os.PathLike[str] | None,
        Option(None, FilePath(), "an ONNX speaker embedding model, instead of the hub's"),
    ]
    verbose: Annotated[
        bool | None,
        Option(None, Switch(), "log each segment"),
    ]
    fp16: Annotated[
        bool | None,
        Option(None, Switch(), "has no effect: `generate` sets a model's precision"),
    ]


def window_options(given: Mapping[str, Any]) -> WindowOptions:
    """All of them, checked."""
    options = resolve(WindowOptions, given)
    check_search_options(options)
    return options


def live_options(given: Mapping[str, Any]) -> LiveOptions:
    """All of them, checked."""
    options = resolve(LiveOptions, given)
    check_search_options(options)
    return options


def options_for_live_track(options: LiveOptions) -> TranscribeOptions:
    """Live text has no use for timestamps, and its windows come one after another anyway."""
    chosen = with_defaults(TranscribeOptions, options)
    chosen["without_timestamps"] = True
    if chosen["condition_on_previous_text"] is None:
        chosen["condition_on_previous_text"] = True
    return chosen


def transcribe_options(given: Mapping[str, Any]) -> TranscribeOptions:
    """All of them, checked."""
    options = resolve(TranscribeOptions, given)
    check_search_options(options)
    _check_speaker_options(options)
    options["word_timestamps"] |= options["diarize"]
    if options["hallucination_silence_threshold"] is not None and not options["word_timestamps"]:
        raise _needs("hallucination_silence_threshold", "word_timestamps")
    if options["fp16"] is not None:
        log.warning("%s has no effect here: `generate` sets a model's precision.", Keyword("fp16"))
    return options


def _check_speaker_options(options: TranscribeOptions) -> None:
    fewest, most = options["min_speakers"], options["max_speakers"]
    for name in ("min_speakers", "max_speakers", "speaker_model"):
        if options.get(name) is not None and not options["diarize"]:
            raise _needs(name, "diarize")
    if fewest and most and fewest > most:
        raise OptionError(
            "%s is above %s. Correct one.",
            Keyword("min_speakers", fewest),
            Keyword("max_speakers", most),
        )
    if options["diarize"] and options["channels"] == "separate":
        raise OptionError(
            "%s and %s are two ways to tell who speaks. Choose one of them.",
            Keyword("diarize"),
            Keyword("channels", "separate"),
        )


def _needs(option: str, switch: str) -> OptionError:
    return OptionError("%s needs %s. Turn it on.", Keyword(option), Keyword(switch))


def temperatures(options: WindowOptions) -> list[float]:
    return cast(list[float], options["temperature"])


def clip_seconds(options: TranscribeOptions) -> list[tuple[float, float]]:
    """The stretches to transcribe. Empty for the whole recording."""
    edges = cast(list[float], options["clip_timestamps"])
    return [] if edges == [0] else list(zip(edges[::2], [*edges[1::2], math.inf], strict=False))


def clips(options: TranscribeOptions) -> list[tuple[int, int]]:
    """The same in samples, and never empty."""
    return [
        (round(start * SAMPLE_RATE), round(min(end * SAMPLE_RATE, FOREVER)))
        for start, end in clip_seconds(options) or [(0, math.inf)]
    ]
