"""A window on its way through a channel."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.decoder.decoding import Decoder, Request
from whisper_ane.encoder.base import Pending, Underway
from whisper_ane.transcribe import language
from whisper_ane.transcribe.policy import PROBE_TOKENS
from whisper_ane.transcribe.results import Segment
from whisper_ane.transcribe.verdicts import Attempt, Decode, Settings, Verdict
from whisper_ane.transcribe.window import Window


@dataclass(eq=False)
class WindowTask:
    window: Window
    planned: Window  # the window itself, or the one that it was split from
    around: "WindowTask | None" = None  # of a gap: the window that it lies in
    verdict: Verdict = field(init=False)
    attempts: list[Attempt] = field(default_factory=list)
    pending: Pending | None = None
    encoded: EncodedWindow | None = None
    request: Request | None = None  # the latest
    vote: language.Vote | None = None
    segments: Sequence[Segment] = ()  # once its text is accepted

    @property
    def settings(self) -> Settings:
        """For the next attempt."""
        assert isinstance(self.verdict, Decode)
        return self.verdict.settings

    @property
    def can_vote(self) -> bool:
        return self.vote is not None or isinstance(self.verdict, Decode)

    @property
    def awaits_encoder(self) -> bool:
        return isinstance(self.pending, Underway) and not self.pending.is_done()

    def probe(self, decoder: Decoder) -> Request:
        """The decoder goes on from the text before a gap, and cannot jump over it this time."""
        assert self.around and self.around.request
        gap, around, whole = self.window, self.around, self.around.request
        ended = decoder.ended_at(whole.window, gap.offset + gap.duration - around.window.offset)
        before = [s.tokens for s in around.segments if s.start < gap.offset + gap.duration / 2]
        prefix = [*whole.prefix, *chain(*before)]
        return Request(ended, whole.language, (), prefix, gap.start, most_tokens=PROBE_TOKENS)
