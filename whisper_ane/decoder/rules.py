"""Which tokens may come next. Each rule gives the kernels a mask, and touches no logits."""

from array import array
from collections.abc import Sequence
from typing import cast

from whisper_ane.bundle.description import Description
from whisper_ane.common.errors import Keyword, OptionError
from whisper_ane.decoder.options import SearchOptions
from whisper_ane.decoder.tokenizer import SECONDS_PER_TIMESTAMP, Tokenizer
from whisper_ane.kernels.operands import BANNED_RANGES, Masks


class TimestampRule:
    """Text lies between an opening and a closing timestamp, and time moves forward."""

    def __init__(self, description: Description, max_initial: float | None) -> None:
        special = description.special_tokens
        self._times, self._end = special.timestamps, special.end
        self._size = description.dimensions.n_vocab
        allowed = round(max_initial / SECONDS_PER_TIMESTAMP) + 1 if max_initial else None
        self._first_times = self._times[:allowed]

    def banned(self, tokens: Sequence[int], speech_until: float) -> list[int]:
        times = self._times
        if not tokens:
            return [0, times.start, self._first_times.stop, self._size]
        if tokens[-1] in times:
            # Whisper learnt to leave a window's last sentence to the next window.
            after_end = self._end + (
                (tokens[-1] - times.start) * SECONDS_PER_TIMESTAMP < speech_until
            )
            if len(tokens) == 1 or tokens[-2] in times:  # just opened: text is next
                return [times.start, times.stop, self._end, after_end]
            return [0, after_end, times.start, tokens[-1], times.stop, self._size]
        opened = next((token for token in reversed(tokens) if token in times), times.start)
        return [times.start, opened + 1]


class Rules:
    def __init__(
        self, description: Description, tokenizer: Tokenizer, options: SearchOptions
    ) -> None:
        special = tokenizer.special
        suppressed = set(cast(list[int] | None, options["suppress_tokens"]) or ())
        if not all(-1 <= token < description.dimensions.n_vocab for token in suppressed):
            message = "%s has a token outside 0 to %d. Remove it."
            last = description.dimensions.n_vocab - 1
            raise OptionError(message, Keyword("suppress_tokens"), last)
        if -1 in suppressed:
            suppressed.remove(-1)
            own = description.suppress_tokens
            suppressed.update(tokenizer.caption_tokens if own is None else own)
        suppressed |= {special.transcribe, special.translate, special.start, special.previous}
        suppressed |= {special.start_of_lm, special.no_speech, special.no_timestamps}
        self._suppressed = array("i", sorted(suppressed))
        self._blank = [tokenizer.blank, tokenizer.blank + 1, special.end, special.end + 1]
        self._blank *= bool(options["suppress_blank"])
        self._times = special.timestamps
        self._timestamps = None
        if not options["without_timestamps"]:
            self._timestamps = TimestampRule(description, options["max_initial_timestamp"])

    def masks(self, rows: Sequence[tuple[Sequence[int], float]]) -> Masks:
        """For rows of the tokens chosen so far, each with the time before which it may not end."""
        banned = array("i")
        for tokens, speech_until in rows:
            if self._timestamps:
                ranges = self._timestamps.banned(tokens, speech_until)
            else:
                ranges = [self._times.start, self._times.stop]
            if not tokens:
                ranges += self._blank
            banned.extend(ranges + [0] * (2 * BANNED_RANGES - len(ranges)))
        return Masks(self._suppressed, banned, timestamps=self._times)
