"""Decodes a batch of windows: one pass over the prompts, then a step per token."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate

import numpy as np

from whisper_ane.bundle.description import AUDIO_POSITIONS, Description
from whisper_ane.bundle.stock import is_turbo
from whisper_ane.bundle.weights import Weights
from whisper_ane.common.control import Control
from whisper_ane.common.errors import Keyword, OptionError
from whisper_ane.common.options import with_defaults
from whisper_ane.decoder.cache import Cache, EncodedWindow, Trace
from whisper_ane.decoder.network import Network
from whisper_ane.decoder.options import DecodingResult, SearchOptions
from whisper_ane.decoder.rules import Rules
from whisper_ane.decoder.search import new_search
from whisper_ane.decoder.task import DecodingTask, Request
from whisper_ane.decoder.tokenizer import SECONDS_PER_TIMESTAMP, Tokenizer
from whisper_ane.kernels.numpy_form import softmax
from whisper_ane.kernels.operands import Floats

__all__ = ["BatchDecoder", "Decoder", "Request"]

# A model that knows timestamps gives one of a window's first second this probability, or more.
_TIMESTAMP_SKILL, _FIRST_SECOND = 5e-3, 51
_FADED = 1 / 256  # not 0, because some of those frames are attention sinks
_START_TOKENS = 5  # at most, between a prompt and a prefix

log = logging.getLogger(__name__)


class Decoder:
    """The parts that every call shares. It holds no state of its own."""

    def __init__(self, weights: Weights, description: Description) -> None:
        self.description = description
        self.network = Network(weights)
        self.tokenizer = Tokenizer(weights.file.vocabulary, description.special_tokens)

    def language_probabilities(
        self, window: EncodedWindow, among: Sequence[str] = ()
    ) -> dict[str, float]:
        special = self.tokenizer.special
        if not special.languages:
            return {"en": 1.0}
        codes = list(among or special.languages)
        tokens = [self.tokenizer.language_token(code) for code in codes]
        state = self.network.forward([[special.start]], self.network.new_cache([window], 1))
        probabilities = softmax(self.network.logits_of(state, tokens)[0])
        return dict(zip(codes, probabilities.tolist(), strict=True))

    def ended_at(self, window: EncodedWindow, second: float) -> EncodedWindow:
        """The window with its later audio faded out, which needs no encoder.

        The decoder seldom finds the end of such a window, and says its last words again.
        """
        sizes = np.ones(AUDIO_POSITIONS, np.int32) if window.sizes is None else window.sizes
        starts = (np.cumsum(sizes) - sizes) * SECONDS_PER_TIMESTAMP
        is_faded = (second <= starts) & (starts < window.duration)
        factors = np.where(is_faded, _FADED, 1).astype(np.float32)
        kernels, heads = self.network.kernels, self.network.dims.text_heads
        layers = tuple(kernels.reweighed(layer, heads, factors) for layer in window.layers)
        return replace(window, layers=layers)

    def knows_timestamps(self, window: EncodedWindow) -> bool:
        """For a window that opens with speech."""
        special, probabilities = self.tokenizer.special, self.language_probabilities(window)
        language = self.description.language or max(probabilities, key=probabilities.__getitem__)
        start = self.tokenizer.start_tokens(language, self.description.task)
        states = self.network.forward([start], self.network.new_cache([window], len(start)))
        first = softmax(self.network.logits(states[-1:]))[0]
        return bool(first[special.timestamps[:_FIRST_SECOND]].max() > _TIMESTAMP_SKILL)


class BatchDecoder:
    """Decodes batches of windows with one call's options.

    Where `beam_size` is left to it, the search is greedy, unless it `widens` at close calls. If it
    `traces`, words can be timed without a second pass.
    """

    def __init__(
        self,
        decoder: Decoder,
        options: SearchOptions,
        control: Control,
        widens: bool = False,
        traces: bool = False,
    ) -> None:
        self._widens = widens
        options = with_defaults(SearchOptions, options)
        self.decoder, self.options, self.control = decoder, options, control
        self.tokenizer, self._network = decoder.tokenizer, decoder.network
        description = decoder.description
        self.task = options["task"] or description.task
        self.languages = self._candidate_languages()
        if self.task == "translate" != description.task and is_turbo(description.dimensions):
            raise OptionError(
                "turbo was not trained to translate. Use large-v3 or medium for %s.",
                Keyword("task", "translate"),
            )
        self._traced_layers = {layer for layer, _ in description.alignment_heads if traces}
        self._rules = Rules(description, self.tokenizer, options)
        self._context = description.dimensions.n_text_ctx
        self.prompt_room = self._context // 2 - 1
        self.prefix = self._read_prefix()

    def _candidate_languages(self) -> list[str]:
        """Empty when it may be any language."""
        asked = list(self.options["language"] or ())
        if not self.tokenizer.special.languages:
            if (asked and "en" not in asked) or self.task == "translate":
                raise OptionError("This model knows only English. Use a model without `.en`.")
            return ["en"]
        for language in asked:
            self.tokenizer.language_token(language)
        own = self.decoder.description.language
        return asked or ([own] if own and self.options["language"] is None else [])

    def language_probabilities(self, window: EncodedWindow) -> dict[str, float]:
        if len(self.languages) == 1:
            return {self.languages[0]: 1.0}
        with self.control.timings.measure("prompt"):
            return self.decoder.language_probabilities(window, self.languages)

    def detect_language(self, window: EncodedWindow) -> str:
        probabilities = self.language_probabilities(window)
        return max(probabilities, key=probabilities.__getitem__)

    def tokens_of(self, option: str, phrase: str | Sequence[int] | None) -> list[int]:
        try:
            tokens = self.tokenizer.encode_phrase(phrase)
        except (TypeError, ValueError):
            tokens = [-1]
        if not all(0 <= token < self._network.dims.n_vocab for token in tokens):
            raise OptionError(
                "%s must be text, or tokens of this model's vocabulary.", Keyword(option)
            )
        return tokens

    def read_prompt(self, option: str, prompt: str | Sequence[int] | None) -> list[int]:
        tokens = self.tokens_of(option, prompt)
        if len(tokens) > self.prompt_room:
            message = "The prompt has %d tokens, and the model is shown only the last %d."
            log.warning(message, len(tokens), self.prompt_room)
        return tokens

    def _read_prefix(self) -> list[int]:
        tokens = self.tokens_of("prefix", self.options["prefix"])
        room = self.prompt_room - _START_TOKENS
        if len(tokens) > room:
            raise OptionError(
                f"%s has {len(tokens)} tokens, and a window has room for {room}. Give only "
                "the first words, or time a whole text with `align`.",
                Keyword("prefix"),
            )
        return tokens

    def run(
        self, requests: Sequence[Request], temperature: float = 0.0, stop_loops: bool = False
    ) -> list[DecodingResult]:
        tasks = [self._new_task(request, temperature, stop_loops) for request in requests]
        self.control.check()
        with self.control.timings.measure("prompt"):
            cache, states, silences = self._begin(tasks)
        with self.control.timings.measure("decode"):
            self._search(tasks, cache, states, temperature)
        return [
            self._result(task, silences[index], temperature, partial(cache.trace, index))
            for index, task in enumerate(tasks)
        ]

    def _result(
        self,
        task: DecodingTask,
        no_speech: float,
        temperature: float,
        trace: Callable[[Sequence[int]], Trace],
    ) -> DecodingResult:
        best = task.search.best()
        return DecodingResult(
            tokens=list(best.tokens),
            text=self.tokenizer.decode(best.tokens).strip(),
            language=task.request.language,
            avg_logprob=best.logprob / (len(best.tokens) + 1),  # the end counts as a token
            no_speech_prob=no_speech,
            temperature=temperature,
            ending=best.ending,
            token_logprobs=list(best.token_logprobs),
            trace=trace([*task.initial_tokens, *best.tokens]) if self._traced_layers else None,
        )

    def _new_task(self, request: Request, temperature: float, stop_loops: bool) -> DecodingTask:
        special = self.tokenizer.special
        search = new_search(self.options, self.tokenizer, temperature, request.start, self._widens)
        initial = self.initial_tokens(request)
        # The last token needs no place in the context, unless it is to be timed.
        room = self._context - len(initial) + (not self._traced_layers)
        limit = min(self.options["sample_len"] or self._context // 2, room)
        limit = min(limit, request.most_tokens or limit)
        is_greedy = temperature == 0 and search.width == 1
        return DecodingTask(
            request, search, initial, limit, special.timestamps, is_greedy, stop_loops
        )

    def _begin(self, tasks: list[DecodingTask]) -> tuple[Cache, Floats, list[float]]:
        """The one pass over prompts and drafts. Also gives each window's chance of no speech."""
        network, special = self._network, self.tokenizer.special
        rows = [[*task.initial_tokens, *task.draft] for task in tasks]
        windows = [task.request.window for task in tasks]
        cache = network.new_cache(windows, sum(task.slots for task in tasks), self._traced_layers)
        states = network.forward(rows, cache)
        starts, lasts, sources = [], [], []
        for index, first in enumerate(accumulate(map(len, rows[:-1]), initial=0)):
            task = tasks[index]
            last = first + len(task.initial_tokens) - 1
            starts.append(last - task.initial_tokens[::-1].index(special.start))
            lasts += [last + len(context) for context in task.contexts()]
            sources += [index] * len(task.search.live)
        cache.reorder(sources)
        return cache, states[lasts], network.probabilities_of(states[starts], special.no_speech)

    def initial_tokens(self, request: Request) -> list[int]:
        special = self.tokenizer.special
        prompt = request.prompt[-self.prompt_room :]
        start = self.tokenizer.start_tokens(request.language, self.task)
        start += [special.no_timestamps] * bool(self.options["without_timestamps"])
        return [*([special.previous] if prompt else []), *prompt, *start, *request.prefix]

    def _search(
        self, tasks: list[DecodingTask], cache: Cache, states: Floats, temperature: float
    ) -> None:
        network, choices = self._network, tasks[0].search.choices
        while True:
            rows = [(text, task.request.speech_until) for task in tasks for text in task.contexts()]
            draws = [draw for task in tasks for draw in task.search.draws()]
            tokens, logprobs = network.kernels.choose(
                states, network.vocabulary, self._rules.masks(rows), choices, temperature, draws
            )
            first_row, first_choice, sources = 0, 0, []
            for task in tasks:
                live, drafted = len(task.search.live), len(task.draft)
                own = slice(first_choice, first_choice + live + drafted)
                parents = task.advance(tokens[own], logprobs[own])
                if parents and drafted:  # drop what was refused; the latest token is yet to pass
                    cache.truncate(
                        first_row, len(task.initial_tokens) + len(task.search.live[0].tokens) - 1
                    )
                sources += [first_row + parent for parent in parents]
                first_row, first_choice = first_row + live, own.stop
            if not sources:
                return
            self.control.check()
            if sources != list(range(first_row)):
                cache.reorder(sources)
                tasks = [task for task in tasks if task.search.live]
            latest = [row.tokens[-1:] + task.draft for task in tasks for row in task.search.live]
            states = network.forward(latest, cache)
