"""The text that a window is prompted with."""

from collections.abc import Sequence

from whisper_ane.decoder.decoding import Decoding
from whisper_ane.transcribe.options import WindowOptions
from whisper_ane.transcribe.state import State


class Prompter:
    """Shared by the tracks of one call. What differs between them is in their `State`."""

    def __init__(self, decoding: Decoding, options: WindowOptions, is_sequential: bool) -> None:
        asked = options["condition_on_previous_text"]
        self.uses_previous_text = is_sequential if asked is None else asked
        self._carries_initial = options["carry_initial_prompt"] or not self.uses_previous_text
        self._initial = decoding.read_prompt("initial_prompt", options["initial_prompt"])
        self._room = decoding.room_beside_hotwords()

    def prompt(self, state: State, prefix_length: int) -> list[int]:
        room = self._room - prefix_length
        if state.history is None:
            return _last(room, self._initial)
        carried = _last(room, self._initial) if self._carries_initial else []
        return carried + _last(room - len(carried), state.history)

    def remember(self, state: State, tokens: Sequence[int], is_trusted: bool) -> None:
        if state.history is None:
            state.history = [] if self._carries_initial else self._initial
        if self.uses_previous_text and is_trusted:
            state.history = _last(self._room, [*state.history, *tokens])
        else:
            state.history = []


def _last(count: int, tokens: list[int]) -> list[int]:
    return tokens[-count:] if count > 0 else []
