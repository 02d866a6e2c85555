"""From live audio to updates, without threads: the planner's windows go through a channel."""

import copy
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.vad import SPEECH, chunks
from whisper_ane.common.control import Control
from whisper_ane.kernels.operands import Floats
from whisper_ane.live import pauses, thresholds
from whisper_ane.live.options import LiveOptions, channel_options
from whisper_ane.live.planner import LivePlanner
from whisper_ane.live.utterance import Heard, Update, Utterance, middle, words_to_commit
from whisper_ane.transcribe.channel import Channel
from whisper_ane.transcribe.engine import Engine, Pipeline
from whisper_ane.transcribe.journal import State, Step
from whisper_ane.transcribe.planners import Planner
from whisper_ane.transcribe.results import Result, Word
from whisper_ane.transcribe.scheduler import Scheduler
from whisper_ane.transcribe.typed import Typist
from whisper_ane.transcribe.window import Window


class _OneWindow(Planner):
    independent = False

    def __init__(self, window: Window) -> None:
        self._window: Window | None = window

    def next_window(self) -> Window | None:
        window, self._window = self._window, None
        return window


class LiveTranscriber:
    def __init__(self, engine: Engine, options: LiveOptions, control: Control) -> None:
        chosen = channel_options(options)
        self._pipeline = pipeline = Pipeline(engine, chosen, control.cancel)
        # For growing windows. Its search is greedy, so the last guess serves as a draft.
        self._quick_pipeline = Pipeline(
            engine, {**chosen, "without_timestamps": True}, control.cancel
        )
        self._options, self._control = options, control
        self._planner = LivePlanner(partial(engine.speech_detector, control), options["pause"])
        self._state = State()  # after the last final window
        self._utterance = Utterance(pipeline.tokenizer)
        self._typist = Typist(options, pipeline.tokenizer)
        self._before_pause: pauses.Phrase | None = None  # while its mark is held back
        self._recent: deque[float] = deque(maxlen=thresholds.RECENT_WORDS)  # their probabilities
        self._language: str | None = None  # of the last text
        # A pattern or a choice is for a whole utterance.
        self._is_constrained = pipeline.constraint is not None

    def hear(self, samples: Floats, has_time: bool = False) -> Iterator[Update]:
        """Finishes each utterance that ends in the samples.

        If it `has_time`, it also decodes an utterance that goes on.
        """
        self._planner.add(samples)
        while window := self._planner.next_window(may_grow=has_time and not self._is_constrained):
            yield self._update(window)

    def flush(self, is_last: bool = False) -> Iterator[Update]:
        """Ends the utterance now. Unless the stream ends too, an update always says so."""
        updates = []
        while window := self._planner.next_window(flush=True):
            updates.append(self._update(window))
        self._planner.restart()
        self._before_pause, now, held = None, self._planner.time, self._typist.end()
        if held or not is_last:
            last = updates.pop() if updates else Update("", "", now, start=now)
            rest = replace(last, committed=_text(held), words=self._shown(held), skipped=[])
            language = last.language or (self._language if held else None)
            ended = replace(last.then(rest), tentative="", is_utterance_end=True, language=language)
            updates.append(replace(ended, is_flush=not is_last))
        yield from updates

    def _update(self, window: Window) -> Update:
        utterance = self._utterance
        step = self._decode(window)
        heard = utterance.read(step)
        cut = None if self._is_constrained and window.is_final else utterance.cut(window, heard)
        if cut is not None:
            step, heard = self._hear_part(window.part(0, cut), step, heard)
        is_done = window.is_final or cut is not None
        if is_done:
            self._keep(step.state, heard)

        skipped = utterance.unheard(step.skipped) if is_done else []
        count = len(heard) if is_done else self._settled(window, step, heard)
        words, guesses = utterance.commit(heard, count, step), [each.word for each in heard[count:]]
        self._recent += (each.probability for each in heard[:count])
        if utterance.start is None and (window.speech_seconds or words):
            utterance.start = window.offset + window.speech_start
        goes_on = cut is not None and (window.speech[chunks(cut) :] > SPEECH).any()
        is_end = is_done and not goes_on and utterance.start is not None
        language = step.language or utterance.earlier.language
        self._language = language or self._language
        typed, tentative = self._type(window, words, guesses, is_end)

        if is_done:
            self._planner.advance(window, cut)
        if goes_on:
            utterance.begin_window()
        elif is_done:
            self._utterance = Utterance(self._pipeline.tokenizer)
        return Update(
            _text(typed),
            tentative,
            window.stop / SAMPLE_RATE,
            is_end,
            window.offset if utterance.start is None else utterance.start,
            language,
            self._shown(typed),
            skipped,
            confidence=Result(step.segments, language).confidence if is_done else None,
        )

    def _decode(self, window: Window) -> Step:
        """It changes nothing: the state that follows the window is in the step."""
        pipeline = self._pipeline if window.is_final else self._quick_pipeline
        planner = _OneWindow(replace(window, earlier=self._utterance.earlier))
        state = copy.deepcopy(self._state)
        channel = Channel(pipeline, planner, state, self._control, "live audio")
        step = Scheduler(pipeline).next_step(channel)
        assert step
        return step

    def _hear_part(
        self, part: Window, whole: Step, heard: Sequence[Heard]
    ) -> tuple[Step, list[Heard]]:
        """The last words before a cut. What follows it will be heard again."""
        utterance, end = self._utterance, part.stop / SAMPLE_RATE
        if any(middle(each.word) < end for each in heard) or utterance.leaves_speech(part):
            step = self._decode(replace(part, is_final=True))
            return step, utterance.read(step)
        state = copy.deepcopy(self._state)
        self._pipeline.prompter.remember(state, utterance.earlier.committed, True)
        return Step([], state, language=whole.language), []

    def _settled(self, window: Window, step: Step, heard: Sequence[Heard]) -> int:
        """How many of a growing window's words to commit."""
        seconds = window.speech_seconds
        if not self._options["multilingual"]:
            seconds += step.state.language_seconds
        is_known = step.state.language or self._utterance.earlier.language
        if not is_known and seconds < thresholds.ENOUGH_FOR_LANGUAGE:
            return 0
        if self._before_pause and len(heard) <= thresholds.WORDS_AFTER_PAUSE:
            return 0
        before_gap = heard[: self._utterance.count_before_gap(window, heard)]
        return words_to_commit(before_gap, self._is_hard(heard[:-1]))

    def _is_hard(self, heard: Sequence[Heard]) -> bool:
        recent = [*self._recent, *(each.probability for each in heard)][-thresholds.RECENT_WORDS :]
        return sum(recent) < thresholds.HARD_SPEECH * len(recent)

    def _keep(self, state: State, heard: Sequence[Heard]) -> None:
        """Unless the caller chose, the prompt is short. In hard speech it would be echoed."""
        if state.history and self._options["condition_on_previous_text"] is None:
            latest = state.history[-thresholds.PROMPT_TOKENS :]
            state.history = [] if self._is_hard(heard) else latest
        self._state = state

    def _type(
        self, window: Window, words: list[Word], guesses: list[Word], is_end: bool
    ) -> tuple[list[Word], str]:
        """The words to give out, and the tentative text."""
        typist, writer, language = self._typist, self._typist.writer, self._language
        if writer and writer.is_open and self._before_pause and words and language:
            after = pauses.phrase_after(window, words + guesses)
            writer.mark, words[0].word = pauses.join(
                self._before_pause, writer.mark, after, language, self._pipeline, self._control
            )
        if words:
            self._before_pause = None
        written = "en" if self._pipeline.decoder.task == "translate" else language
        typed = typist.type(words, written, at_pause=is_end)
        if is_end and self._options["dictation"] and writer and self._utterance.words:
            self._before_pause = pauses.phrase_before(window, self._utterance.words)
        return typed, typist.preview(guesses, written)

    def _shown(self, words: list[Word]) -> list[Word]:
        return words if self._options["word_timestamps"] else []


def _text(words: Sequence[Word]) -> str:
    return "".join(word.word for word in words)
