"""What carries over from one window to the next."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from whisper_ane.common.control import Control
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.decoder.decoding import Decoder, Decoding, Request
from whisper_ane.transcribe.options import WindowOptions
from whisper_ane.transcribe.planners import Window

_TRUSTED_TEMPERATURE = 0.5


@dataclass
class State:
    """All that is needed to go on from a point in a recording. Journals store it."""

    position: int = 0  # samples
    language: str | None = None
    has_timestamps: bool | None = None  # unknown until the first window
    history: list[int] | None = None  # None until there is any text
    last_speech: float = 0.0
    compute_units: list[str] = field(default_factory=list)


class Context:
    """Gives each window its language and its prompt."""

    def __init__(
        self,
        decoder: Decoder,
        options: WindowOptions,
        control: Control,
        state: State,
        conditioned: bool,
    ) -> None:
        self.decoding = Decoding(decoder, options, control)
        self.state, self._options = state, options
        asked = options["condition_on_previous_text"]
        self.conditioned = conditioned if asked is None else asked
        self._initial = self.decoding.read_prompt("initial_prompt", options["initial_prompt"])
        if len(self.decoding.languages) == 1:
            state.language = self.decoding.languages[0]

    @property
    def is_settled(self) -> bool:
        """Whether the next windows' requests are known without this one's result."""
        return not self.conditioned and self.state.history is not None

    def request(self, planned: Window, window: EncodedWindow) -> Request:
        state = self.state
        language = state.language
        if language is None or self._options["multilingual"]:
            language = self.decoding.detect_language(window)
        if window.compute_units and window.compute_units not in state.compute_units:
            state.compute_units.append(window.compute_units)
        prompt = self._initial if state.history is None else state.history
        if self._options["carry_initial_prompt"]:
            room = max(0, self.decoding.room_beside_hotwords() - len(self._initial))
            prompt = self._initial + (state.history or [])[::-1][:room][::-1]
        prefix = self.decoding.prefix if state.history is None else []
        return Request(window, language, prompt, prefix, planned.start, (), planned.speech_until())

    def remember(self, tokens: Sequence[int], language: str, temperature: float) -> None:
        """Text that needed a high temperature would mislead the next window, so it is dropped."""
        state = self.state
        state.language = state.language or language
        if state.history is None:
            state.history = [] if self._options["carry_initial_prompt"] else self._initial
        keep = self.conditioned and temperature <= _TRUSTED_TEMPERATURE
        state.history = [*state.history, *tokens][-self.decoding.prompt_room :] if keep else []
