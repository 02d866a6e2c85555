"""Live text as the realtime API's events. Each turn of speech is one conversation item."""

import secrets
from dataclasses import dataclass, field
from typing import Any

from whisper_ane.live.utterance import Update
from whisper_ane.server.fields import is_typed
from whisper_ane.server.openai_api import language_list
from whisper_ane.server.session import SessionConfig
from whisper_ane.transcribe.results import Skipped

Event = dict[str, Any]

_TRANSCRIPTION = "conversation.item.input_audio_transcription"


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(12)}"


@dataclass
class _Turn:
    start: float  # seconds into the session's audio
    is_detected: bool  # the server found its start, and so announces its end too
    id: str = field(default_factory=lambda: new_id("item"))
    text: str = ""
    languages: list[str | None] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


class Turns:
    """Each method returns the events to send. Times are seconds into the session's audio."""

    def __init__(self, is_beta: bool) -> None:
        self._is_beta = is_beta
        self._turn: _Turn | None = None
        self.previous_id: str | None = None  # of the last turn that was committed
        self._buffer_start = 0.0  # the audio before this is committed or cleared

    def hear(self, update: Update, offset: float, config: SessionConfig) -> list[Event]:
        """Takes an update of the stream that began at `offset`."""
        events, detects_turns = [], config.detects_turns
        is_constrained = any(config.transcription.get(name) for name in ("pattern", "choices"))
        if self._turn is None:
            # Speech that does not fit is a turn too, or its speaker would get no answer.
            if not (update.committed or update.tentative or (is_constrained and update.skipped)):
                return []
            start = offset + update.start if detects_turns else self._buffer_start
            self._turn = _Turn(start, detects_turns)
            if detects_turns:
                events.append(_speech_event("started", self._turn, audio_start_ms=_ms(start)))
        turn = self._turn
        turn.skipped += [
            Skipped(offset + each.start, offset + each.end, each.reason) for each in update.skipped
        ]
        keeps_space = turn.text or is_typed(config.transcription)
        if delta := update.committed if keeps_space else update.committed.lstrip():
            turn.text += delta
            turn.languages.append(update.language)
            events.append(_transcription_event("delta", turn, delta=delta))
        if detects_turns and update.is_utterance_end:
            events += self.commit(offset + update.time)
        return events

    def commit(self, end: float) -> list[Event]:
        """Ends the turn. One without speech still gets its events: a client may wait for them."""
        turn = self._turn or _Turn(self._buffer_start, is_detected=False)
        link = {"previous_item_id": self.previous_id}
        self.previous_id = turn.id
        self.clear(end)

        events = []
        if turn.is_detected:
            events.append(_speech_event("stopped", turn, audio_end_ms=_ms(end)))
        events.append({"type": "input_audio_buffer.committed", "item_id": turn.id, **link})
        item = {
            "id": turn.id,
            "object": "realtime.item",
            "type": "message",
            "role": "user",
            "status": "completed",
            "content": [{"type": "input_audio", "transcript": turn.text}],
        }
        for stage in ("created",) if self._is_beta else ("added", "done"):
            events.append({"type": f"conversation.item.{stage}", "item": item, **link})
        usage = {"type": "duration", "seconds": round(max(0.0, end - turn.start), 3)}
        facts: dict[str, Any] = {"languages": language_list(turn.languages), "usage": usage}
        if turn.skipped:
            facts["skipped"] = turn.skipped
        events.append(_transcription_event("completed", turn, transcript=turn.text, **facts))
        return events

    def clear(self, end: float) -> None:
        self._turn, self._buffer_start = None, end


def _ms(seconds: float) -> int:
    return round(seconds * 1000)


def _speech_event(stage: str, turn: _Turn, **fields: Any) -> Event:
    return {"type": f"input_audio_buffer.speech_{stage}", "item_id": turn.id, **fields}


def _transcription_event(stage: str, turn: _Turn, **fields: Any) -> Event:
    return {"type": f"{_TRANSCRIPTION}.{stage}", "item_id": turn.id, "content_index": 0, **fields}
