"""The text that a window is prompted with."""

from collections.abc import Sequence

from whisper_ane.decoder.decoding import Decoding
from whisper_ane.decoder.options import DecodingResult
from whisper_ane.transcribe import style
from whisper_ane.transcribe.options import WindowOptions
from whisper_ane.transcribe.policy import lacks_style
from whisper_ane.transcribe.state import State
from whisper_ane.transcribe.verdicts import Attempt, Method
from whisper_ane.transcribe.window import Cut, Window

_OPENING_TOKENS = 40  # of a recording's first text, which shows its style to later windows
_GROWING_TOKENS = 32  # of earlier text in a live window's prompt, which is read every 0.5 s


class Prompter:
    """Shared by the tracks of one call. What differs between them is in their `State`."""

    def __init__(self, decoding: Decoding, options: WindowOptions, is_sequential: bool) -> None:
        asked = options["condition_on_previous_text"]
        self.uses_previous_text = is_sequential if asked is None else asked
        self._carries_initial = options["carry_initial_prompt"] or not self.uses_previous_text
        self._initial = decoding.read_prompt("initial_prompt", options["initial_prompt"])
        self._tokenizer, self._room = decoding.tokenizer, decoding.prompt_room
        self._is_translating = decoding.task == "translate"
        self._is_multilingual = options["multilingual"]
        initial_text = self._tokenizer.decode(self._initial)
        self._wants_bare_text = lacks_style(initial_text) and initial_text.islower()

    def holds_style(self, state: State) -> bool:
        return not self._wants_bare_text and not state.ignores_style

    def script(self, state: State) -> str | None:
        """That of the user's prompt, else of the first text, in a language that has several."""
        if state.opening_language not in style.SEVERAL_SCRIPTS or self._is_multilingual:
            return None
        texts = map(self._tokenizer.decode, (self._initial, state.opening))
        return next(filter(None, map(style.script_of, texts)), None)

    def prompt(self, state: State, method: Method, language: str, window: Window) -> list[int]:
        hint = self._tokenizer.encode_phrase(", ".join(method.show_hotwords))
        hint += self._tokenizer.encode(".") if hint else []
        language = "en" if self._is_translating else language
        if method.show_style:
            hint += self._style_example(state, language)
        elif language in style.SEVERAL_SCRIPTS and not (self._initial or state.history):
            hint += self._opening(state, language)
        room = self._room - len(window.earlier.committed)
        hint = _last(room, hint)
        context = self._context(state, room - len(hint))
        if window.cut is Cut.GROWING and not self._initial:
            context = _last(_GROWING_TOKENS, context)
        return context + hint

    def _context(self, state: State, room: int) -> list[int]:
        if state.history is None:
            return _last(room, self._initial)
        carried = _last(room, self._initial) if self._carries_initial else []
        return carried + _last(room - len(carried), state.history)

    def _opening(self, state: State, language: str) -> list[int]:
        return state.opening if language == state.opening_language else []

    def _style_example(self, state: State, language: str) -> list[int]:
        example = style.SCRIPT_EXAMPLES.get(self.script(state) or "", style.EXAMPLES.get(language))
        return self._tokenizer.encode_phrase(example) or self._opening(state, language)

    def remember(self, state: State, tokens: Sequence[int], is_trusted: bool) -> None:
        if state.history is None:
            state.history = [] if self._carries_initial else self._initial
        if self.uses_previous_text and is_trusted:
            state.history = _last(self._room, [*state.history, *tokens])
        else:
            state.history = []

    def remember_opening(
        self, state: State, result: DecodingResult, attempts: Sequence[Attempt]
    ) -> None:
        """Only the first text counts, so that later windows do not wait for each other."""
        words = self._tokenizer.split_words(self._tokenizer.text_tokens(result.tokens), False)
        state.opening = [token for word in words[:_OPENING_TOKENS] for token in word]
        state.opening_language = "en" if self._is_translating else result.language
        last = attempts[-1]
        state.ignores_style = last.method.show_style and style.is_bare(last.result.text)


def _last(count: int, tokens: list[int]) -> list[int]:
    return tokens[-count:] if count > 0 else []
