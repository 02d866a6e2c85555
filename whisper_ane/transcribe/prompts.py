"""The text that a window is prompted with."""

from collections.abc import Sequence

from whisper_ane.decoder.decoding import BatchDecoder
from whisper_ane.decoder.options import DecodingResult
from whisper_ane.transcribe import style
from whisper_ane.transcribe.journal import State
from whisper_ane.transcribe.options import TranscribeOptions, cuts_by_words
from whisper_ane.transcribe.policy import lacks_style
from whisper_ane.transcribe.typed import surroundings_prompt
from whisper_ane.transcribe.verdicts import Attempt, Settings
from whisper_ane.transcribe.window import Window

_FIRST_TOKENS = 40  # of a recording's first text, which shows its style to later windows
_LAST_TOKENS = 64  # of the text before a window. More of it costs time, and mends no more.
_GROWING_TOKENS = 32  # of earlier text in a live window's prompt, which is read every 0.5 s


class Prompter:
    """Shared by the channels of one call. What differs between them is in their `State`."""

    def __init__(self, decoder: BatchDecoder, options: TranscribeOptions) -> None:
        asked = options["condition_on_previous_text"]
        self._shows_all = not options["vad"] if asked is None else asked  # as openai-whisper does
        is_greedy = options["beam_size"] in (None, 1)  # for speed, which batches give
        self.uses_previous_text = self._shows_all or (
            asked is None and cuts_by_words(options) and not is_greedy
        )
        self._carries_initial = options["carry_initial_prompt"] or not self._shows_all
        self._initial = decoder.read_prompt("initial_prompt", options["initial_prompt"])
        self._surroundings = surroundings_prompt(options, decoder.tokenizer)
        self._tokenizer, self._room = decoder.tokenizer, decoder.prompt_room
        self._is_translating = decoder.task == "translate"
        self._is_multilingual = options["multilingual"]
        initial_text = self._tokenizer.decode(self._initial)
        may_differ = len(decoder.languages) != 1 or decoder.languages[0] in style.SEVERAL_SYSTEMS
        # Whether a window's first attempt depends on there having been text before it.
        self.first_text_leads = bool(may_differ or decoder.prefix or self._surroundings)
        self._wants_bare_text = lacks_style(initial_text) and initial_text.islower()

    def holds_style(self, state: State) -> bool:
        may_be_fragment = bool(self._surroundings) and state.history is None
        return not (self._wants_bare_text or state.ignores_style or may_be_fragment)

    def unseen_text(self, state: State) -> str:
        return "" if self._shows_all else self._tokenizer.decode(state.history or [])

    def writing_system(self, state: State) -> str | None:
        """That of the user's prompt, else of the first text, in a language that has several."""
        if state.first_language not in style.SEVERAL_SYSTEMS or self._is_multilingual:
            return None
        texts = map(self._tokenizer.decode, (self._initial, state.first_text))
        return next(filter(None, map(style.writing_system_of, texts)), None)

    def prompt(self, state: State, settings: Settings, language: str, window: Window) -> list[int]:
        history = state.history if state.latest_language in (None, language) else []
        if history and not self._shows_all:
            history = _last(_LAST_TOKENS, history) if settings.show_previous else []
        hint: list[int] = []
        language = "en" if self._is_translating else language
        if settings.show_style:
            hint = self._style_example(state, language)
        elif language in style.SEVERAL_SYSTEMS and not (self._initial or history):
            hint = self._first_text(state, language)
        room = self._room - len(window.earlier.committed)
        hint = _last(room, hint)
        context = self._context(None if state.history is None else history, room - len(hint))
        if not window.is_final and not self._initial:
            context = _last(_GROWING_TOKENS, context)
        return context + hint

    def _context(self, history: list[int] | None, room: int) -> list[int]:
        if history is None:
            return _last(room, self._initial + self._surroundings)
        carried = _last(room, self._initial) if self._carries_initial else []
        return carried + _last(room - len(carried), history)

    def _first_text(self, state: State, language: str) -> list[int]:
        return state.first_text if language == state.first_language else []

    def _style_example(self, state: State, language: str) -> list[int]:
        system = self.writing_system(state) or ""
        example = style.SYSTEM_EXAMPLES.get(system, style.EXAMPLES.get(language))
        return self._tokenizer.encode_phrase(example) or self._first_text(state, language)

    def remember(self, state: State, tokens: Sequence[int], is_trusted: bool) -> None:
        if state.history is None:
            state.history = [] if self._carries_initial else self._initial
        if self.uses_previous_text and is_trusted:
            state.history = _last(self._room, [*state.history, *tokens])
        else:
            state.history = []

    def remember_language(self, state: State, language: str) -> None:
        """Text in another language would make the model translate."""
        if state.history and state.latest_language not in (None, language):
            state.history = []
        state.latest_language = language

    def remember_first_text(
        self, state: State, result: DecodingResult, attempts: Sequence[Attempt]
    ) -> None:
        """Only the first text counts, so that later windows do not wait for each other."""
        words = self._tokenizer.split_words(self._tokenizer.text_tokens(result.tokens), False)
        state.first_text = [token for word in words[:_FIRST_TOKENS] for token in word]
        state.first_language = "en" if self._is_translating else result.language
        last = attempts[-1]
        state.ignores_style = last.settings.show_style and style.is_bare(last.result.text)


def _last(count: int, tokens: list[int]) -> list[int]:
    return tokens[-count:] if count > 0 else []
