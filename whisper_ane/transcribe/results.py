"""Results. Each is openai-whisper's dictionary, whose keys can be read as attributes too."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from whisper_ane.common.control import Timings


class _Record(dict[str, Any]):
    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value

    @classmethod
    def _with_keys(cls, stored: Mapping[str, Any]) -> Self:
        record = cls.__new__(cls)
        record.update(stored)
        return record


@dataclass(eq=False, repr=False)
class Word(_Record):
    word: str
    start: float
    end: float
    probability: float

    @property
    def speaker(self) -> str | None:
        """With `diarize`."""
        return self.get("speaker")

    @property
    def spoken(self) -> bool:
        """False for a word of a script that `align` did not hear."""
        return self.get("spoken", True)


@dataclass(eq=False, repr=False)
class Segment(_Record):
    id: int
    seek: int  # where its window starts, in hundredths of a second
    start: float
    end: float
    text: str
    tokens: list[int]
    temperature: float
    avg_logprob: float
    compression_ratio: float
    no_speech_prob: float

    @property
    def words(self) -> list[Word]:
        """Empty without `word_timestamps`."""
        return self.get("words", [])

    @property
    def token_logprobs(self) -> list[float]:
        """One for each of `tokens`. Empty in a segment that was read from a file."""
        return vars(self).get("token_logprobs", [])

    @property
    def confidence(self) -> float:
        """From 0 to 1: the geometric mean of its tokens' probabilities."""
        logprobs = self.token_logprobs or [self.avg_logprob]
        return math.exp(min(0.0, sum(logprobs) / len(logprobs)))

    @property
    def channel(self) -> int | None:
        """Counted from 1, with `channels="separate"`."""
        return self.get("channel")

    @property
    def language(self) -> str | None:
        """Unless the recording was held to one language."""
        return self.get("language")

    @property
    def speaker(self) -> str | None:
        """With `diarize`."""
        return self.get("speaker")

    @property
    def who(self) -> str:
        """Its speaker or its channel, if it has either."""
        return self.speaker or (f"Channel {self.channel}" if self.channel else "")

    @property
    def label(self) -> str:
        """`who`, to put before the text."""
        return f"[{' '.join(self.who.split())}] " if self.who else ""

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Segment":
        segment = cls._with_keys(stored)
        if "words" in stored:
            segment["words"] = [Word._with_keys(word) for word in stored["words"]]
        return segment


@dataclass(eq=False, repr=False)
class Skipped(_Record):
    """A stretch with sound or speech that gave no text."""

    start: float
    end: float
    reason: str


@dataclass(eq=False, repr=False)
class Turn(_Record):
    """A stretch in which one person speaks. Turns may overlap."""

    start: float
    end: float
    speaker: str


class Result(dict[str, Any]):
    """Its keys are text, segments and language. The rest says how it was made."""

    def __init__(
        self,
        segments: Iterable[Segment],
        language: str | None,
        duration: float = 0.0,
        timings: Timings | None = None,
        encoder: str = "",
        compute_units: Iterable[str] = (),
        cancelled: bool = False,
        *,
        skipped: Iterable[Skipped] = (),
        turns: Iterable[Turn] = (),
        audio: str | None = None,
        audio_sha256: str | None = None,
        track: int | None = None,
        clips: Iterable[tuple[float, float]] = (),
        silenced: Iterable[tuple[float, float]] = (),
        path: str | None = None,
    ) -> None:
        segments = list(segments)
        if any(segment.channel for segment in segments):
            text = "\n".join(segment.label + segment.text.strip() for segment in segments)
        else:
            text = "".join(segment.text for segment in segments)
        super().__init__(text=text, segments=segments, language=language)
        self.duration, self.timings = duration, timings or Timings()
        self.encoder, self.compute_units, self.cancelled = encoder, list(compute_units), cancelled
        self.skipped, self.turns = list(skipped), list(turns)
        self.audio = audio  # the recording's path, if it came from a file
        self.audio_sha256, self.track = audio_sha256, track
        self.clips = list(clips)  # the seconds that were transcribed, unless that was all
        self.silenced = list(silenced)  # the seconds that were redacted, which no page may play
        self.path = path  # the JSON file that it was read from

    def with_segments(self, segments: Iterable[Segment]) -> "Result":
        result = Result(segments, self.language)
        vars(result).update(vars(self))
        return result

    @property
    def confidence(self) -> float:
        """From 0 to 1: the mean of its segments', by their length. 0 without text."""
        total = sum(len(segment.text) * segment.confidence for segment in self.segments)
        return total / max(1, sum(len(segment.text) for segment in self.segments))

    @property
    def unspoken(self) -> list[Word]:
        """The words of a script that `align` did not hear."""
        return [word for segment in self.segments for word in segment.words if not word.spoken]

    @property
    def text(self) -> str:
        return self["text"]

    @property
    def segments(self) -> list[Segment]:
        return self["segments"]

    @property
    def language(self) -> str | None:
        """None when it was not given and there was no speech to detect it from."""
        return self["language"]
