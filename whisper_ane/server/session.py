"""The configuration of a realtime session, and the audio formats that it can name."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from whisper_ane.common.errors import OptionError
from whisper_ane.common.options import Choice, Number, Text, options_of
from whisper_ane.model import Model
from whisper_ane.server.errors import warn_of_unused_field
from whisper_ane.server.openai_api import known_languages
from whisper_ane.transcribe.typed import TextOptions

_PCM = "audio/pcm"
_G711_CODECS = {"audio/pcmu": "pcm_mulaw", "audio/pcma": "pcm_alaw"}
_BETA_FORMATS = {"pcm16": _PCM, "g711_ulaw": "audio/pcmu", "g711_alaw": "audio/pcma"}
_BETA_FIELDS = {
    "input_audio_format": "format",
    "input_audio_transcription": "transcription",
    "turn_detection": "turn_detection",
}
_OWN_FIELDS = (*options_of(TextOptions), "pattern", "choices")
_TRANSCRIPTION_FIELDS = ("model", "language", "languages", "prompt", "keywords", *_OWN_FIELDS)
# Naming one of these turns OpenAI's turn detection off, and their clients rely on that.
_MODELS_WITHOUT_TURNS = ("gpt-live-transcribe", "gpt-realtime-whisper")
_PCM_RATE, _G711_RATE = 24_000, 8_000


@dataclass(frozen=True)
class SessionConfig:
    format: str = _PCM
    rate: int = _PCM_RATE
    transcription: Mapping[str, Any] = field(default_factory=dict)
    detects_turns: bool = True
    silence_ms: int = 700

    @property
    def sample_bytes(self) -> int:
        return 2 if self.format == _PCM else 1

    def samples(self, data: bytes) -> NDArray[np.int16]:
        if self.format == _PCM:
            return np.frombuffer(data, "<i2")
        return _g711_table(_G711_CODECS[self.format])[np.frombuffer(data, np.uint8)]

    def stream_options(self, model: Model) -> dict[str, Any]:
        """The arguments of `model.stream`, which checks them."""
        given = self.transcription
        listed = given.get("languages") or []
        languages = known_languages(model, listed if isinstance(listed, list) else [listed])
        return {
            "sample_rate": self.rate,
            "pause": self.silence_ms / 1000,
            "language": languages or given.get("language") or None,
            "initial_prompt": given.get("prompt") or None,
            "hotwords": given.get("keywords") or None,
            **{name: given[name] for name in _OWN_FIELDS if given.get(name) is not None},
        }

    def describe(self, is_beta: bool) -> dict[str, Any]:
        turn_detection = None
        if self.detects_turns:
            turn_detection = {"type": "server_vad", "silence_duration_ms": self.silence_ms}
        if is_beta:
            beta_names = {format: name for name, format in _BETA_FORMATS.items()}
            return {
                "input_audio_format": beta_names[self.format],
                "input_audio_transcription": self.transcription,
                "turn_detection": turn_detection,
            }
        format: dict[str, Any] = {"type": self.format}
        if self.format == _PCM:
            format["rate"] = self.rate
        audio = {
            "format": format,
            "transcription": self.transcription,
            "turn_detection": turn_detection,
        }
        return {"type": "transcription", "audio": {"input": audio}}

    def updated(self, session: object) -> "SessionConfig":
        """With a `session.update` applied. What it leaves out stays as it is."""
        given, config = _input_settings(session), self
        if format := given.pop("format", None):
            config = config._with_format(format)
        if "transcription" in given:
            config = config.with_transcription(given.pop("transcription"))
        if "turn_detection" in given:
            config = config._with_turn_detection(given.pop("turn_detection"))
        _warn_of(given)
        return config

    def with_transcription(self, value: object) -> "SessionConfig":
        given = _object("transcription", value)
        known = {name: given.pop(name) for name in _TRANSCRIPTION_FIELDS if name in given}
        _warn_of(given)
        kept = dict(self.transcription)
        if "language" in known or "languages" in known:
            kept.pop("language", None)
            kept.pop("languages", None)
        if known.get("prompt"):  # the stream would take a list as tokens
            Text().parse("prompt", known["prompt"])
        detects_turns = self.detects_turns and known.get("model") not in _MODELS_WITHOUT_TURNS
        return replace(self, transcription=kept | known, detects_turns=detects_turns)

    def _with_format(self, value: object) -> "SessionConfig":
        if isinstance(value, str):
            value = {"type": _BETA_FORMATS.get(value, value)}
        given = _object("format", value)
        format = Choice((_PCM, *_G711_CODECS)).parse("format.type", given.get("type") or _PCM)
        if format != _PCM:
            return replace(self, format=format, rate=_G711_RATE)
        rate = Number(8000, 192_000, whole=True).parse("rate", given.get("rate") or _PCM_RATE)
        return replace(self, format=format, rate=rate)

    def _with_turn_detection(self, value: object) -> "SessionConfig":
        if value is None:
            return replace(self, detects_turns=False)
        given = _object("turn_detection", value)
        if (kind := given.pop("type", None)) not in ("server_vad", None):
            warn_of_unused_field(f"turn_detection.type={kind}")  # turns still end at pauses
        silence_ms = given.pop("silence_duration_ms", None) or self.silence_ms
        silence_ms = Number(100, 10_000, whole=True).parse("silence_duration_ms", silence_ms)
        _warn_of(given)
        return replace(self, detects_turns=True, silence_ms=silence_ms)


def _input_settings(session: object) -> dict[str, Any]:
    """What is under `audio.input`. The beta version of the API has the same at the top."""
    given = _object("session", session)
    audio = _object("audio", given.pop("audio", None))
    settings = _object("audio.input", audio.pop("input", None))
    for beta_name, name in _BETA_FIELDS.items():
        if beta_name in given:
            settings[name] = given.pop(beta_name)
    given.pop("type", None)
    _warn_of(given | audio)
    return settings


def _object(name: str, value: object) -> dict[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise OptionError(f"{name} must be a JSON object.")
    return dict(value)


def _warn_of(unused: Mapping[str, Any]) -> None:
    for name, value in unused.items():
        if value is not None:
            warn_of_unused_field(name)


@functools.cache
def _g711_table(codec: str) -> NDArray[np.int16]:
    """The sample that each of the 256 bytes stands for."""
    decoder: Any = av.CodecContext.create(codec, "r")
    decoder.sample_rate, decoder.layout = _G711_RATE, "mono"
    (frame,) = decoder.decode(av.Packet(bytes(range(256))))
    return frame.to_ndarray()[0]
