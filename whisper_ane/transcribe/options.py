"""What can be asked of a transcription."""

import logging
import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.common.errors import OptionError, require_choice
from whisper_ane.decoder.options import Phrase, SearchOptions, require_number

FOREVER = 1 << 62  # samples

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class WindowOptions(SearchOptions):
    """What files and live audio have in common."""

    temperature: float | Sequence[float] = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
    compression_ratio_threshold: float | None = 2.4
    logprob_threshold: float | None = -1.0
    no_speech_threshold: float | None = 0.6
    initial_prompt: Phrase | None = None
    carry_initial_prompt: bool = False
    condition_on_previous_text: bool | None = None
    multilingual: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("compression_ratio_threshold", self.compression_ratio_threshold, 0)
        require_number("logprob_threshold", self.logprob_threshold, -math.inf)
        require_number("no_speech_threshold", self.no_speech_threshold, 0)
        self.temperatures()

    def temperatures(self) -> list[float]:
        given = self.temperature
        try:
            ladder = [float(given)] if isinstance(given, numbers.Real) else list(map(float, given))  # type: ignore[arg-type]
        except (TypeError, ValueError):
            ladder = []
        if not ladder or not all(0 <= value <= 100 for value in ladder):
            raise OptionError(f"temperature cannot be {given!r}. Give one or more numbers from 0.")
        return ladder


@dataclass(frozen=True, kw_only=True)
class TranscribeOptions(WindowOptions):
    vad: bool = True
    word_timestamps: bool = False
    prepend_punctuations: str = "\"'“¿([{-"
    append_punctuations: str = "\"'.。,，!！?？:：”)]}、"
    hallucination_silence_threshold: float | None = None
    clip_timestamps: str | Sequence[float] = "0"
    channels: str = "mix"
    track: int | None = None
    sample_rate: int | None = None
    batch_size: int | None = None
    verbose: bool | None = None  # True logs each segment
    fp16: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("channels", self.channels, ("mix", "separate"))
        require_number("track", self.track, 0, whole=True)
        require_number("batch_size", self.batch_size, 1, 64, whole=True)
        require_number("hallucination_silence_threshold", self.hallucination_silence_threshold, 0)
        if self.hallucination_silence_threshold is not None and not self.word_timestamps:
            raise OptionError("hallucination_silence_threshold needs word_timestamps. Turn it on.")
        if self.fp16 is not None:
            log.warning("fp16 has no effect here: a model's precision is set by `generate`.")
        self.clips()

    def clips(self) -> list[tuple[int, int]]:
        """The stretches to transcribe, in samples."""
        given = self.clip_timestamps
        try:
            items = given.replace(",", " ").split() if isinstance(given, str) else given or ()
            edges = [round(float(item) * SAMPLE_RATE) for item in items] or [0]
        except (TypeError, ValueError, OverflowError):
            edges = [-1]
        if edges[0] < 0 or any(later < earlier for earlier, later in pairwise(edges)):
            raise OptionError(
                f"clip_timestamps cannot be {given!r}. Give seconds in order: start,end,start,end."
            )
        return list(zip(edges[::2], [*edges[1::2], FOREVER], strict=False))
