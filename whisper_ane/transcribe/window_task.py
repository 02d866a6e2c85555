"""A window on its way through a track."""

from dataclasses import dataclass, field

from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.decoder.decoding import Request
from whisper_ane.encoder.base import Pending
from whisper_ane.transcribe.language import Vote
from whisper_ane.transcribe.verdicts import Attempt, Method, Retry, Verdict
from whisper_ane.transcribe.window import Window


@dataclass(eq=False)
class WindowTask:
    window: Window
    planned: Window  # the window itself, or the one that it was split from
    verdict: Verdict = field(init=False)
    attempts: list[Attempt] = field(default_factory=list)
    pending: Pending | None = None
    encoded: EncodedWindow | None = None
    request: Request | None = None  # the latest
    vote: Vote | None = None

    @property
    def method(self) -> Method:
        """For the next attempt."""
        assert isinstance(self.verdict, Retry)
        return self.verdict.method
