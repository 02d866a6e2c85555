"""Live text: a track with the live planner, whose words are committed as they settle."""

from collections.abc import Iterator
from itertools import chain, islice
from math import prod

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.bundle.languages import WITHOUT_SPACES
from whisper_ane.common.control import Control
from whisper_ane.kernels.operands import Floats
from whisper_ane.live.planner import LivePlanner
from whisper_ane.transcribe.engine import Engine
from whisper_ane.transcribe.options import LiveOptions, options_for_live_track
from whisper_ane.transcribe.policy import words_to_commit
from whisper_ane.transcribe.results import Update
from whisper_ane.transcribe.scheduler import Scheduler
from whisper_ane.transcribe.state import State, Step
from whisper_ane.transcribe.track import Track
from whisper_ane.transcribe.transcriber import Transcriber
from whisper_ane.transcribe.verdicts import TentativeWord
from whisper_ane.transcribe.window import Cut, EarlierText, Window
from whisper_ane.transcribe.words import text_probabilities

_ENOUGH_FOR_LANGUAGE = 3.0  # seconds of speech; before that, no word is committed in a guessed one


class Dictation:
    def __init__(self, engine: Engine, options: LiveOptions, control: Control) -> None:
        transcriber = Transcriber(engine, options_for_live_track(options), control.cancel)
        self._tokenizer, self._is_multilingual = engine.decoder.tokenizer, options["multilingual"]
        self._planner = LivePlanner(engine.speech_detector(control), options["pause"])
        self._track = Track(transcriber, self._planner, State(), control, "live audio")
        self._scheduler = Scheduler(transcriber)

    def hear(self, samples: Floats, has_time: bool = False) -> Iterator[Update]:
        """Finishes each utterance that ends in the samples.

        If it `has_time`, it also decodes an utterance that goes on.
        """
        self._planner.add(samples)
        self._planner.may_grow = has_time
        return self._updates()

    def finish(self) -> Iterator[Update]:
        self._planner.end()
        return self._updates()

    def _updates(self) -> Iterator[Update]:
        while step := self._scheduler.next_step(self._track):
            assert self._planner.latest
            yield self._update(self._planner.latest, step)

    def _update(self, window: Window, step: Step) -> Update:
        tokenizer, earlier = self._tokenizer, window.earlier
        tokens = tokenizer.text_tokens(t for segment in step.segments for t in segment.tokens)
        is_final = window.cut is not Cut.GROWING
        count = len(tokens) if is_final else self._settled(window, step, tokens)
        committed = (*earlier.committed, *tokens[:count])
        language = earlier.language or (step.language if committed else None)
        self._planner.earlier = (
            EarlierText() if is_final else EarlierText(committed, tuple(tokens[count:]), language)
        )
        return Update(
            tokenizer.decode(tokens[:count]),
            tokenizer.decode(tokens[count:]),
            window.stop / SAMPLE_RATE,
            is_final,
            start=window.offset + window.speech_start,
            language=step.language or language,
        )

    def _settled(self, window: Window, step: Step, tokens: list[int]) -> int:
        """How many of a growing window's text tokens to commit."""
        seconds, tokenizer = window.speech_seconds, self._tokenizer
        if not self._is_multilingual:
            seconds += step.state.language_seconds
        if step.state.language is None and seconds < _ENOUGH_FOR_LANGUAGE:
            return 0
        probabilities = chain(*(text_probabilities(each, tokenizer) for each in step.segments))
        words = tokenizer.split_words(tokens, step.language not in WITHOUT_SPACES)
        tentative, count = [], 0
        for word in words:
            count += len(word)
            is_agreed = tuple(tokens[:count]) == window.earlier.tentative[:count]
            probability = prod(islice(probabilities, len(word)))
            tentative.append(TentativeWord(tokenizer.decode(word), probability, is_agreed))
        return sum(map(len, words[: words_to_commit(tentative)]))
