"""What becomes of a window: accept, retry, split or skip. Every threshold for that is here.

It sees no model and no audio, only numbers and text.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from whisper_ane.audio.vad import CHUNK_SECONDS, SPEECH, chunks
from whisper_ane.decoder.options import DecodingResult
from whisper_ane.transcribe.options import WindowOptions, temperatures
from whisper_ane.transcribe.verdicts import (
    Accept,
    Attempt,
    Evidence,
    Method,
    Retry,
    Skip,
    Split,
    Verdict,
)
from whisper_ane.transcribe.window import Cut

# Why a stretch can be in `Result.skipped`, and what a user can do if there was speech in it.
CURES = {
    "no speech": "If it is speech, try --no-speech-threshold None, or a larger model.",
}

# The detector gives real speech more than this, while noises that pass for speech barely pass.
CERTAIN_SPEECH = 0.9
# With this share of its detected speech certain, a window's text needs no other support.
CERTAIN_SHARE = 0.3
# Text with a lower mean log-probability is not believed over doubtful speech.
DOUBTFUL_LOGPROB = -0.7
# Seconds of speech after the last timestamp. Less may be that timestamp's imprecision.
MISSED_SPEECH = 0.8
# Seconds by which a window must move on, so that trying the rest again comes to an end.
SHORTEST_ADVANCE = 0.5
# Text that needed a higher temperature would mislead the next window as its prompt.
TRUSTED_TEMPERATURE = 0.5


class Policy:
    def __init__(self, options: WindowOptions) -> None:
        self._temperatures = temperatures(options)
        self._max_compression = options["compression_ratio_threshold"]
        self._min_logprob = options["logprob_threshold"]
        self._max_no_speech = options["no_speech_threshold"]
        self._short_windows = options["short_windows"]

    def judge(self, evidence: Evidence, attempts: Sequence[Attempt]) -> Verdict:
        """The next thing to do with a window, after the attempts so far."""
        if not attempts:
            full_window = evidence.cut is Cut.FIXED or not self._short_windows
            stop_loops = self._max_compression is not None
            return Retry(Method(self._temperatures[0], stop_loops, full_window), "first attempt")
        latest = attempts[-1]
        fault = self._repetition(latest.result) or self._unlikeliness(latest.result)
        if latest.is_short and fault and evidence.cut is not Cut.GROWING:
            return Retry(replace(latest.method, full_window=True), f"{fault}; now the full window")
        rung = sum(not attempt.is_short for attempt in attempts[:-1])
        if rung == 0 and (why := self._lack_of_speech(evidence, latest.result)):
            return Skip("no speech", why)
        if not fault:
            return Accept(latest, f"log-probability {latest.result.avg_logprob:.2f}")
        if evidence.cut is not Cut.GROWING and rung + 1 < len(self._temperatures):
            return Retry(replace(latest.method, temperature=self._temperatures[rung + 1]), fault)
        best = max(attempts, key=self._merit)
        return Accept(best, f"{fault}, so the best of {len(attempts)} attempts")

    def judge_coverage(self, evidence: Evidence, covered: float) -> Split | None:
        """After an accepted text that ends `covered` seconds into its window."""
        if evidence.cut is Cut.GROWING or not SHORTEST_ADVANCE <= covered < evidence.duration:
            return None
        rest = [(covered, evidence.duration)]
        if evidence.cut is Cut.FIXED:
            return Split(rest, "the next window starts at the last timestamp")
        missed = int((evidence.speech[chunks(covered) :] > SPEECH).sum()) * CHUNK_SECONDS
        if missed >= MISSED_SPEECH:
            return Split(rest, f"{missed:.1f} s of speech follow the text")
        return None

    def earliest_end(self, evidence: Evidence) -> float:
        """Text that ended before this second would leave out what is surely speech."""
        certain, count = np.flatnonzero(evidence.speech > CERTAIN_SPEECH), chunks(MISSED_SPEECH)
        return int(certain[-count]) * CHUNK_SECONDS if len(certain) >= count else 0.0

    def is_fit_for_prompt(self, result: DecodingResult) -> bool:
        return result.ending != "loop" and result.temperature <= TRUSTED_TEMPERATURE

    def _merit(self, attempt: Attempt) -> tuple[bool, float]:
        """Repeated text is very likely to the model, so it must not win on that."""
        return not self._repetition(attempt.result), attempt.result.avg_logprob

    # Each check below gives what it found, in words for the log, or None.

    def _repetition(self, result: DecodingResult) -> str | None:
        if self._max_compression is None:
            return None
        if result.ending == "loop":
            return "the text loops"
        if result.compression_ratio > self._max_compression:
            return f"the text is repetitive (compression ratio {result.compression_ratio:.1f})"
        return None

    def _unlikeliness(self, result: DecodingResult) -> str | None:
        if self._min_logprob is not None and result.avg_logprob < self._min_logprob:
            return f"the text is unlikely (log-probability {result.avg_logprob:.2f})"
        return None

    def _lack_of_speech(self, evidence: Evidence, result: DecodingResult) -> str | None:
        """Weighs the speech detector's evidence together with the decoder's."""
        if self._max_no_speech is None:
            return None
        figures = (
            f"no-speech probability {result.no_speech_prob:.2f}, "
            f"log-probability {result.avg_logprob:.2f}"
        )
        is_suspect = result.no_speech_prob > self._max_no_speech
        if is_suspect and (self._min_logprob is None or self._unlikeliness(result)):
            return f"the decoder hears none ({figures})"
        if evidence.cut is Cut.FIXED or _is_certain_speech(evidence):
            return None
        if is_suspect or result.avg_logprob < DOUBTFUL_LOGPROB or self._repetition(result):
            return f"the detector and the decoder both doubt it ({figures})"
        return None


def _is_certain_speech(evidence: Evidence) -> bool:
    detected, certain = ((evidence.speech > level).sum() for level in (SPEECH, CERTAIN_SPEECH))
    return bool(certain > CERTAIN_SHARE * detected)
