"""What becomes of a window: accept, retry, split or skip. Every threshold for that is here.

It sees no model and no audio, only numbers and text.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np
from rapidfuzz import fuzz

from whisper_ane.audio.vad import CHUNK_SECONDS, PAUSE, SOUND, SPEECH, chunks, runs, seconds_of
from whisper_ane.common.errors import Keyword
from whisper_ane.decoder.options import DecodingResult
from whisper_ane.transcribe import style
from whisper_ane.transcribe.constrained import DOES_NOT_FIT
from whisper_ane.transcribe.options import WindowOptions, temperatures
from whisper_ane.transcribe.verdicts import (
    Accept,
    Attempt,
    Coverage,
    Decode,
    Evidence,
    Settings,
    Skip,
    Span,
    Split,
    Verdict,
)
from whisper_ane.transcribe.window import HINT

# Why a stretch can be in `Result.skipped`, and what a user can do if there was speech in it.
NOISE, NO_SPEECH, NOT_UNDERSTOOD = "noise", "no speech", "not understood"
NOT_IN_SCRIPT = "not in the script"
CURES: dict[str, tuple[str, *tuple[Keyword, ...]]] = {
    NOISE: ("If there is speech under it, try %s.", Keyword("vad", False)),
    NO_SPEECH: ("If it is speech, try a larger model, or %s.", Keyword("vad", False)),
    NOT_UNDERSTOOD: ("Try a larger model, or name the language with %s.", Keyword("language")),
    DOES_NOT_FIT: ("It is not what %s or %s allows.", Keyword("pattern"), Keyword("choices")),
    NOT_IN_SCRIPT: ("Add its words to the script, if they belong there.",),
}

# Is it speech?
STEADY_NOISE = 1.0  # dB of standard deviation. Speech and song vary by several times this.
CERTAIN_SPEECH = 0.9  # the detector gives real speech more, while noises barely pass for it
CERTAIN_SHARE = 0.3  # with this share of its detected speech certain, text needs no more support
DOUBTFUL_LOGPROB = -0.7  # less likely text is not believed over doubtful speech
# Over noise the decoder invents a stock phrase, or a longer one that it finds unlikely. So where
# the detector hears nothing, it takes this many different words, this likely.
CONVINCING_WORDS, CONVINCING_LOGPROB = 5, -0.85
PROMISING_LOGPROB = -1.25  # with that many words, its halves deserve a try
SURE_OF_SPEECH = 0.2  # they do too when the text repeats, and no speech is less likely than this
# Fewer words are believed if the chance of no speech lies in this range. Turbo's lies below it over
# noise too, and so says nothing.
SPEECH_IS_HEARD, FEW_WORDS = (1e-4, 0.4), 3
SURE_LOGPROB = -0.5  # with a hint from the detector, even one word this likely is believed then
CHORUS, CHORUS_WORDS = 0.7, 4  # a chorus shares this much of its letters with earlier text

# Is it a loop, or was it really said again and again?
SHORTEST_PART = 2.0  # seconds. A repetitive window is split while both parts are this long.
CLEAR_PAUSE, ONE_SENTENCE = 0.5, 7.0  # seconds. Without the pause, only a longer window is split.
FASTEST_SPEECH = 12.0  # tokens per second; a loop does not keep to it

# Was anything left out?
MISSED_SPEECH = 0.8  # seconds after the last timestamp. Less may be that timestamp's imprecision.
MISSED_SENTENCE = 1.5  # seconds of speech that no segment accounts for
SLOWEST_SPEECH, USUAL_SPEECH = 1.8, 3.0  # tokens per second. Doubtful text must reach the second.
MISSED_SOUND = 4.0  # seconds after the text, in a window that the detector doubts
SHORTEST_ADVANCE = 0.5  # seconds by which a window must move on, so that splitting ends


# Is there a sentence in a gap between words? Most short gaps hold "um", or a neighbour's edge.
GAP_SPEECH, GAP_MARGIN = 1.0, 0.5  # seconds of speech that earn a window, and kept around them
SHORT_GAP = 4.0  # seconds of speech. Less gets one attempt, which must be this good:
GAP_WORDS, GAP_LOGPROB = 3, -0.8
PROBE_TOKENS = 8  # enough to hear whether it has that many words, before it is encoded
# Another speaker's short turn gets this margin in seconds, and one word this likely will do.
REPLY_MARGIN, REPLY_LOGPROB = 0.2, -1.1

# Can the text be better?
BARE_WORDS, LONGEST_CLAUSE = 8, 40  # this many words without any style, or without a mark
KEPT_WORDS = 0.85  # a prompt that changes the number of words by more than this has done harm
TRUSTED_TEMPERATURE = 0.5  # text that needed more would mislead another window as its prompt


class Policy:
    def __init__(self, options: WindowOptions) -> None:
        self._temperatures = temperatures(options)
        self._max_compression = options["compression_ratio_threshold"]
        self._min_logprob = options["logprob_threshold"]
        self._max_no_speech = options["no_speech_threshold"]

    def judge(self, evidence: Evidence, attempts: Sequence[Attempt]) -> Verdict:
        """The next thing to do with a window, after the attempts so far."""
        if not attempts:
            return self._begin(evidence)
        latest = attempts[-1]
        if _is_short_gap(evidence):
            return self._judge_short_gap(evidence, latest)
        if _is_chorus(evidence, latest.result) and not self._is_repetitive(latest.result):
            return Accept(latest, "the recording had these words before")
        if latest.settings.show_style:
            return self._choose(evidence, attempts[-2], latest)
        fault = self._repetition(evidence, latest.result) or self._unlikeliness(latest.result)
        is_worth_more = evidence.is_final and not _is_undetected(evidence)
        if not latest.is_exact and fault and is_worth_more:
            return Decode(replace(latest.settings, is_exact=True), f"{fault}; now the exact window")
        if latest.settings.fallbacks == 0 and (
            doubt := self._lack_of_speech(evidence, latest.result)
        ):
            return doubt
        if not evidence.is_final:
            return Accept(latest, "tentative text")
        if latest.settings.fallbacks == 0 and (verdict := self._hear_repeats(evidence, latest)):
            return verdict
        if fault and _is_undetected(evidence):
            return Skip(NOT_UNDERSTOOD, fault)
        if fault:
            return self._fall_back(evidence, attempts, fault)
        why = f"log-probability {latest.result.avg_logprob:.2f}"
        return self._improve(evidence, latest) or Accept(latest, why)

    def judge_coverage(self, evidence: Evidence, coverage: Coverage) -> Split | Skip | None:
        """What becomes of the part of a window that its accepted text does not cover."""
        if not evidence.is_final:
            return None
        rest = self._jump(evidence, coverage) or self._early_end(evidence, coverage.end)
        if coverage.spans or evidence.has_committed_text or isinstance(rest, Split):
            return rest
        return Skip(NOT_UNDERSTOOD, "the decoder gave no text")

    def find_gaps(self, evidence: Evidence, words: Sequence[Span]) -> Split | None:
        """The speech that lies between the words of an accepted text, or before or after them."""
        ends = list(accumulate((end for _, end in words), max, initial=0.0))
        starts = list(accumulate((start for start, _ in reversed(words)), min))[::-1]
        # Each gap is shorter than its window, so that splitting ends.
        ends[-1] = max(ends[-1], SHORTEST_ADVANCE)
        starts[0] = min(starts[0], evidence.duration - SHORTEST_ADVANCE)
        between = zip(ends, [*starts, evidence.duration], strict=True)
        gaps = [
            gap for span in between if (gap := _missed(evidence, *span) or _reply(evidence, *span))
        ]
        gaps = [gap for gap in gaps if gap[1] - gap[0] < evidence.duration - CHUNK_SECONDS]
        return Split(gaps, "no word lies there", _is_certain_speech(evidence)) if gaps else None

    def _judge_short_gap(self, evidence: Evidence, attempt: Attempt) -> Verdict:
        result = attempt.result
        if attempt.settings.is_probe:
            heard = style.words_of(result.text)
            is_all = result.ending == "end" or len(set(heard)) < len(heard)
            if is_all and len(set(heard)) < GAP_WORDS:
                return Skip(None, f"the probe hears only {result.text!r}")
            return Decode(replace(attempt.settings, is_probe=False), "the probe hears words")
        words, logprob = (1, REPLY_LOGPROB) if evidence.replies else (GAP_WORDS, GAP_LOGPROB)
        if len(set(style.words_of(result.text))) < words:
            return Skip(None, f"the gap holds only {result.text!r}")
        if result.avg_logprob < logprob or self._is_repetitive(result):
            return Skip(NOT_UNDERSTOOD, f"log-probability {result.avg_logprob:.2f} in a gap")
        return Accept(attempt, "the gap holds words")

    def _early_end(self, evidence: Evidence, covered: float | None) -> Split | Skip | None:
        if covered is None or covered >= evidence.duration:
            return None
        rest, first = [(covered, evidence.duration)], chunks(covered)
        if not evidence.ends_in_pause:
            is_enough = covered >= SHORTEST_ADVANCE
            return (
                Split(rest, "the next window starts at the last timestamp") if is_enough else None
            )
        if (speech := seconds_of(evidence.speech[first:] > SPEECH)) >= MISSED_SPEECH:
            why = f"{speech:.1f} s of speech follow the text"
        elif (sound := seconds_of(evidence.levels[first:] > SOUND)) >= MISSED_SOUND:
            why = f"{sound:.1f} s of sound follow the text"
        else:
            return None
        if covered >= SHORTEST_ADVANCE:
            return Split(rest, why)
        return Skip(NOT_UNDERSTOOD, why, covered)

    def _jump(self, evidence: Evidence, coverage: Coverage) -> Split | None:
        """Finds a sentence that the decoder jumped over, between two segments or inside one."""
        if not evidence.has_vad or coverage.follows_prefix:
            return None
        done, pace = 0.0, SLOWEST_SPEECH if coverage.logprob >= DOUBTFUL_LOGPROB else USUAL_SPEECH
        for start, end, tokens in coverage.spans:
            before, inside = (
                seconds_of(evidence.speech[chunks(first) : chunks(last)] > CERTAIN_SPEECH)
                for first, last in ((done, start), (start, end))
            )
            if before >= MISSED_SENTENCE or inside - tokens / pace >= MISSED_SENTENCE:
                why = f"the text is too short for the speech before +{end:.2f} s"
                is_advance = done >= SHORTEST_ADVANCE
                parts = [(done, evidence.duration)] if is_advance else _halves(evidence)
                return Split(parts, why) if parts else None
            done = end
        return None

    def earliest_end(self, evidence: Evidence) -> float:
        """Text that ended before this second would leave out what is surely speech."""
        certain, count = np.flatnonzero(evidence.speech > CERTAIN_SPEECH), chunks(MISSED_SPEECH)
        return int(certain[-count]) * CHUNK_SECONDS if len(certain) >= count else 0.0

    def is_fit_for_prompt(self, result: DecodingResult) -> bool:
        return result.ending != "loop" and result.temperature <= TRUSTED_TEMPERATURE

    def _begin(self, evidence: Evidence) -> Verdict:
        if _is_undetected(evidence) and (variation := evidence.levels.std()) < STEADY_NOISE:
            return Skip(NOISE, f"its level varies by only {variation:.1f} dB")
        stop_loops = self._max_compression is not None
        # Over doubtful sound the decoder would copy its prompt, and so would a part of a loop.
        show_previous = _is_certain_speech(evidence) and not evidence.is_part
        settings = Settings(self._temperatures[0], stop_loops, show_previous=show_previous)
        if _is_short_gap(evidence) and not evidence.replies:
            return Decode(replace(settings, is_probe=True), "probe")
        return Decode(settings, "first attempt")

    def _hear_repeats(self, evidence: Evidence, attempt: Attempt) -> Verdict | None:
        """The audio decides what is a loop: the parts of a window cannot copy each other."""
        if not evidence.has_vad or not self._is_repetitive(attempt.result):
            return None
        # A cut inside one short sentence would cost words, and a sentence said twice has a pause.
        inner = evidence.speech[chunks(SHORTEST_PART) : -chunks(SHORTEST_PART)]
        has_pause = any(end - begin >= chunks(CLEAR_PAUSE) for begin, end in runs(inner < PAUSE))
        if (has_pause or evidence.duration > ONE_SENTENCE) and (halves := _halves(evidence)):
            return Split(halves, "the text is repetitive")
        if attempt.result.ending == "loop" and attempt.settings.stop_loops:
            return Decode(replace(attempt.settings, stop_loops=False), "it may end by itself")
        return None

    def _fall_back(self, evidence: Evidence, attempts: Sequence[Attempt], fault: str) -> Verdict:
        failed = attempts[-1].settings.fallbacks + 1
        if failed < len(self._temperatures):
            settings = replace(attempts[-1].settings, temperature=self._temperatures[failed])
            stop_loops = self._max_compression is not None
            settings = replace(settings, stop_loops=stop_loops, show_previous=False)
            return Decode(replace(settings, fallbacks=failed), fault)

        def merit(attempt: Attempt) -> tuple[bool, bool, float]:
            """Repeated text is very likely to the model, so it must not win on that."""
            result = attempt.result
            is_free = not self._repetition(evidence, result)
            return is_free, result.ending != "length", result.avg_logprob

        return Accept(max(attempts, key=merit), f"{fault}, so the best of {len(attempts)} attempts")

    def _improve(self, evidence: Evidence, attempt: Attempt) -> Decode | None:
        """A prompt can mend text, and can harm it. So only text that needs one gets it."""
        if not (_is_certain_speech(evidence) and _is_out_of_style(evidence, attempt.result.text)):
            return None
        why = "its writing system, capitals or punctuation are off"
        return Decode(replace(attempt.settings, show_style=True), why)

    def _choose(self, evidence: Evidence, plain: Attempt, prompted: Attempt) -> Accept:
        before, after = plain.result, prompted.result
        if fault := self._repetition(evidence, after) or self._unlikeliness(after):
            return Accept(plain, f"with the prompt, {fault}")
        fewer, more = sorted(len(style.words_of(result.text)) for result in (before, after))
        if fewer + 1 < KEPT_WORDS * more:
            return Accept(plain, "the prompt changed too many words")
        if not _is_out_of_style(evidence, after.text):
            return Accept(prompted, "the prompt restored the style")
        return Accept(plain, "the prompt did not help")

    def _is_repetitive(self, result: DecodingResult) -> bool:
        if self._max_compression is None:
            return False
        return result.ending == "loop" or result.compression_ratio > self._max_compression

    # Each check below gives what it found, in words for the log, or None.

    def _repetition(self, evidence: Evidence, result: DecodingResult) -> str | None:
        if not self._is_repetitive(result):
            return None
        if result.ending == "loop":
            return "the text loops"
        could_be_said = len(result.tokens) <= FASTEST_SPEECH * seconds_of(evidence.speech > PAUSE)
        if result.ending == "end" and could_be_said and _is_certain_speech(evidence):
            return None
        return f"the text is repetitive (compression ratio {result.compression_ratio:.1f})"

    def _unlikeliness(self, result: DecodingResult) -> str | None:
        if self._min_logprob is not None and result.avg_logprob < self._min_logprob:
            return f"the text is unlikely (log-probability {result.avg_logprob:.2f})"
        return None

    def _lack_of_speech(self, evidence: Evidence, result: DecodingResult) -> Skip | Split | None:
        """Weighs the speech detector's evidence together with the decoder's."""
        limit, is_undetected = self._max_no_speech, _is_undetected(evidence)
        if limit is None and not is_undetected:
            return None
        is_suspect = limit is not None and result.no_speech_prob > limit
        if is_suspect and (self._min_logprob is None or self._unlikeliness(result)):
            return _no_speech("the decoder hears none", result)
        if not evidence.has_vad or _is_certain_speech(evidence):
            return None
        is_repetitive, logprob = self._is_repetitive(result), result.avg_logprob
        has_words = len(set(style.words_of(result.text))) >= CONVINCING_WORDS
        if _is_convincing(evidence, result) and not (is_suspect or is_repetitive):
            return None
        # A song is often too hard as a whole, or has a chorus, and yields in parts.
        is_promising = has_words and logprob >= PROMISING_LOGPROB and not is_suspect
        is_promising |= is_repetitive and result.no_speech_prob < SURE_OF_SPEECH
        if is_promising and evidence.is_final and (halves := _halves(evidence)):
            return Split(halves, "the detector doubts it, and the decoder is not sure")
        return _no_speech("the detector and the decoder both doubt it", result)


def lacks_style(text: str) -> bool:
    if style.is_bare(text) and len(style.words_of(text)) >= BARE_WORDS:
        return True
    return style.longest_clause(text) >= LONGEST_CLAUSE


def _is_out_of_style(evidence: Evidence, text: str) -> bool:
    if evidence.writing_system and style.is_in_rival_system(text, evidence.writing_system):
        return True
    return evidence.holds_style and lacks_style(text)


def _is_short_gap(evidence: Evidence) -> bool:
    """A gap that is sung is judged as any window is."""
    is_short = evidence.is_gap and seconds_of(evidence.speech > SPEECH) < SHORT_GAP
    return is_short and not _is_mostly_undetected(evidence)


def _is_mostly_undetected(evidence: Evidence) -> bool:
    """Whether it has much sound that the detector does not take for speech, as a song has."""
    sound = seconds_of(evidence.levels > SOUND)
    return sound - seconds_of(evidence.speech > SPEECH) >= max(MISSED_SOUND, sound / 2)


def _is_chorus(evidence: Evidence, result: DecodingResult) -> bool:
    """Words that the recording had before are not invented, if the decoder was not shown them."""
    if _is_certain_speech(evidence) or result.avg_logprob < PROMISING_LOGPROB:
        return False
    words, earlier = map(style.words_of, (result.text, evidence.unseen_text))
    is_long_enough = len(set(words)) >= CHORUS_WORDS and len(earlier) >= len(words)
    return is_long_enough and fuzz.partial_ratio("".join(words), "".join(earlier)) >= 100 * CHORUS


def _is_convincing(evidence: Evidence, result: DecodingResult) -> bool:
    """Whether text is believed over sound that the detector doubts."""
    words, logprob = len(set(style.words_of(result.text))), result.avg_logprob
    hears_speech = SPEECH_IS_HEARD[0] < result.no_speech_prob < SPEECH_IS_HEARD[1]
    if words >= CONVINCING_WORDS:
        return logprob >= CONVINCING_LOGPROB
    if not _is_undetected(evidence) or (hears_speech and words >= FEW_WORDS):
        return logprob >= DOUBTFUL_LOGPROB
    return hears_speech and logprob >= SURE_LOGPROB and bool((evidence.speech > HINT).any())


def _no_speech(why: str, result: DecodingResult) -> Skip:
    figures = f"no-speech probability {result.no_speech_prob:.2f}"
    return Skip(NO_SPEECH, f"{why} ({figures}, log-probability {result.avg_logprob:.2f})")


def _is_undetected(evidence: Evidence) -> bool:
    """Whether the detector listened, and heard no speech at all."""
    return evidence.has_vad and not (evidence.speech > SPEECH).any()


def _is_certain_speech(evidence: Evidence) -> bool:
    detected, certain = ((evidence.speech > level).sum() for level in (SPEECH, CERTAIN_SPEECH))
    return bool(certain > CERTAIN_SHARE * detected)


def _missed(evidence: Evidence, start: float, end: float) -> Span | None:
    """The part of a stretch without words that deserves a window of its own."""
    if end - start < GAP_SPEECH / 2:  # as between most words
        return None
    own = slice(chunks(start), chunks(end))
    may_be_sung = not _is_certain_speech(evidence) or (
        evidence.is_part and _is_mostly_undetected(evidence)
    )
    if may_be_sung and seconds_of(evidence.levels[own] > SOUND) >= MISSED_SOUND:
        return start, end
    if seconds_of(evidence.speech[own] > SPEECH) < GAP_SPEECH:
        return None
    heard = (own.start + np.flatnonzero(evidence.speech[own] > PAUSE)) * CHUNK_SECONDS
    return max(start, float(heard[0]) - GAP_MARGIN), min(end, float(heard[-1]) + GAP_MARGIN)


def _reply(evidence: Evidence, start: float, end: float) -> Span | None:
    """The short turns in a stretch without words."""
    inside = [(first, last) for first, last in evidence.replies if start < (first + last) / 2 < end]
    if not inside or evidence.is_gap or end - start < SHORTEST_ADVANCE / 2:
        return None
    return max(start, inside[0][0] - REPLY_MARGIN), min(end, inside[-1][1] + REPLY_MARGIN)


def _halves(evidence: Evidence) -> list[Span] | None:
    """A window cut in two: in its longest pause or, in a song, at its quietest."""
    margin = max(chunks(SHORTEST_PART), len(evidence.levels) // 4)
    middle = slice(margin, len(evidence.levels) - margin)
    if middle.start >= middle.stop or evidence.has_committed_text:
        return None
    pauses = runs(evidence.speech[middle] < PAUSE)
    if _is_certain_speech(evidence) and pauses:
        chunk = sum(max(pauses, key=lambda pause: pause[1] - pause[0])) // 2
    else:
        chunk = int(evidence.levels[middle].argmin())
    cut = (margin + chunk) * CHUNK_SECONDS
    return [(0.0, cut), (cut, evidence.duration)]
