"""What can be asked of a transcription."""

import logging
import math
import os
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Any, cast

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.common.errors import Keyword, OptionError
from whisper_ane.common.options import (
    Choice,
    FilePath,
    Named,
    Number,
    Numbers,
    Option,
    Switch,
    Text,
    resolve,
)
from whisper_ane.decoder.options import (
    FIRST_TIMESTAMP_LIMIT,
    Phrase,
    Phrases,
    SearchOptions,
    TextOrTokens,
    check_search_options,
)
from whisper_ane.text.patterns import PatternText
from whisper_ane.transcribe.constrained import check_constraint_options
from whisper_ane.transcribe.typed import TextOptions, check_text_options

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


class WindowOptions(SearchOptions, TextOptions, total=False):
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
        Option(None, Switch(), "on, a window sees all the text before it that fits; off, none"),
    ]
    pattern: Annotated[
        str | re.Pattern[str] | None,
        Option(None, PatternText(), "a regular expression that the text must match, or be empty"),
    ]
    choices: Annotated[
        str | Sequence[str] | None,
        Option(None, Phrases(), "phrases of which the text must be one, or be empty"),
    ]
    multilingual: Annotated[
        bool | None,
        Option(None, Switch(), "on, any sentence may change the language; off, none does"),
    ]
    short_windows: Annotated[
        bool,
        Option(True, Switch(), "spare the encoder a short window's padding; off is exact"),
    ]
    merge_frames: Annotated[
        bool,
        Option(True, Switch(), "join encoder frames that repeat their neighbours; off is exact"),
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
    voices: Annotated[
        Mapping[str, Any] | None,
        Option(
            None,
            Named("recordings"),
            "people to label by name, each with a recording of their voice",
        ),
    ]
    verbose: Annotated[
        bool | None,
        Option(None, Switch(), "log each segment"),
    ]
    fp16: Annotated[
        bool | None,
        Option(None, Switch(), "has no effect: `generate` sets a model's precision"),
    ]


def transcribe_options(given: Mapping[str, Any]) -> TranscribeOptions:
    """All of them, checked."""
    options = resolve(TranscribeOptions, given)
    check_search_options(options)
    check_text_options(options)
    check_constraint_options(options)
    _check_speaker_options(options)
    is_limited = options["max_initial_timestamp"] not in (None, FIRST_TIMESTAMP_LIMIT)
    if is_limited and options["without_timestamps"] is None:
        options["without_timestamps"] = False  # the limit is on a timestamp token
    options["word_timestamps"] |= options["diarize"]
    if options["hallucination_silence_threshold"] is not None and not options["word_timestamps"]:
        raise _needs("hallucination_silence_threshold", "word_timestamps")
    if options["fp16"] is not None:
        log.warning("%s has no effect here: `generate` sets a model's precision.", Keyword("fp16"))
    return options


def _check_speaker_options(options: TranscribeOptions) -> None:
    fewest, most = options["min_speakers"], options["max_speakers"]
    for name in ("min_speakers", "max_speakers", "speaker_model", "voices"):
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


def cuts_by_words(options: TranscribeOptions) -> bool:
    """Whether word times cut the segments and show what was missed, in place of timestamps."""
    return options["vad"] and options["without_timestamps"] is None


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
