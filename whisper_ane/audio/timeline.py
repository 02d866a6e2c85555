"""Keeps decoded audio on the clock that a player shows, whatever the timestamps do."""

import math

from whisper_ane.common.errors import AudioError

MAX_GAP_HOURS = 6  # of silence put into one file, in all

# In seconds. Timestamps are rounded and jitter, so a small difference is left to add up first.
_LATE_TOLERANCE = 0.03
_EARLY_TOLERANCE = 0.1
_BACKWARD_JUMP = 1.0
_AUDIBLE_GAP = 0.1
_ROUNDING = 0.002
_MAX_LATE_FRAMES = 8  # when more in a row are each a little late, the clock's rate is wrong
_MAX_DROPPED_SHARE = 0.01  # more than any sound card drifts: beyond it the timestamps are wrong


class Timeline:
    """Compares each frame's timestamp with the length of the audio so far."""

    def __init__(
        self, title: str, start: float, end: float = math.inf, max_gap: float = math.inf
    ) -> None:
        """`start` is the timestamp that a player shows as zero, and one beyond `end` is damaged.

        A longer step than `max_gap` is a jump of the clock, in which no time passed.
        """
        self._title, self._zero, self._end, self._max_gap = title, start, end, max_gap
        self._position = 0.0
        self._lead_in: float | None = None  # the silence before the first frame
        self._filled = self._dropped = self._video_seconds = 0.0
        self._has_audible_gap = False
        self._last_end, self._late_frames = start, 0

    @property
    def has_gaps(self) -> bool:
        """Whether enough is missing after the first frame for words to be lost."""
        lost = self._filled - (self._lead_in or 0)
        return self._has_audible_gap or lost > max(_AUDIBLE_GAP, 0.01 * self._position)

    def video_played(self, seconds: float) -> None:
        """Video that goes on without audio shows that a long gap is real."""
        if 0 < seconds < self._max_gap:
            self._video_seconds += seconds

    def place(self, timestamp: float | None, length: float) -> float | None:
        """The seconds of silence to put before this frame, or None if it is to be dropped."""
        lag = 0.0 if timestamp is None else self._lag(timestamp, length)
        may_drop = self._dropped + length <= _MAX_DROPPED_SHARE * self._position
        if -lag > max(_EARLY_TOLERANCE, length) and may_drop:
            self._dropped += length
            return None

        tolerance = _ROUNDING if self._lead_in is None else _LATE_TOLERANCE
        gap = lag if lag > tolerance else 0.0
        self._filled += gap
        if self._filled > MAX_GAP_HOURS * 3600:
            raise AudioError(
                f"The timestamps of {self._title} claim over {MAX_GAP_HOURS} hours of gaps, which "
                "is the limit. Close them with `ffmpeg -i FILE -af asetpts=N/SR/TB out.flac`."
            )
        if self._lead_in is None:
            self._lead_in = gap
        self._position += gap + length
        return gap

    def _lag(self, timestamp: float, length: float) -> float:
        """How far the audio is behind this timestamp. One that is not believed resets the clock."""
        step = timestamp - self._last_end
        self._last_end = timestamp + length
        self._late_frames = self._late_frames + 1 if _ROUNDING < step < _AUDIBLE_GAP else 0
        if step > _AUDIBLE_GAP and self._lead_in is not None:
            self._has_audible_gap = True
        lag = timestamp - self._zero - self._position
        if self._late_frames > _MAX_LATE_FRAMES or self._is_jump(timestamp, lag):
            self._zero += lag
            lag = 0.0
        self._video_seconds = 0.0
        return lag

    def _is_jump(self, timestamp: float, lag: float) -> bool:
        if lag < -_BACKWARD_JUMP:
            return True
        if lag > self._max_gap:
            return self._video_seconds < lag / 2
        return lag > _AUDIBLE_GAP and timestamp > self._end
