"""From live audio to updates, without threads: the planner's windows go through a channel."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.vad import PAUSE
from whisper_ane.common.control import Control
from whisper_ane.kernels.operands import Floats
from whisper_ane.live import pauses, thresholds
from whisper_ane.live.options import LiveOptions, channel_options
from whisper_ane.live.planner import LONGEST, LivePlanner
from whisper_ane.live.utterance import Heard, Update, Utterance, boundary_near, words_to_commit
from whisper_ane.transcribe.channel import Channel
from whisper_ane.transcribe.engine import Engine, Pipeline
from whisper_ane.transcribe.journal import State, Step
from whisper_ane.transcribe.planners import Planner
from whisper_ane.transcribe.results import Skipped, Word
from whisper_ane.transcribe.scheduler import Scheduler
from whisper_ane.transcribe.typed import Typist
from whisper_ane.transcribe.window import Window


class _OneWindow(Planner):
    independent = False
    window: Window | None = None

    def next_window(self) -> Window | None:
        window, self.window = self.window, None
        return window


class LiveTranscriber:
    def __init__(self, engine: Engine, options: LiveOptions, control: Control) -> None:
        self._pipeline = pipeline = Pipeline(engine, channel_options(options), control.cancel)
        self._options, self._control = options, control
        self._planner = LivePlanner(partial(engine.speech_detector, control), options["pause"])
        self._next = _OneWindow()
        self._channel = Channel(pipeline, self._next, State(), control, "live audio")
        self._scheduler = Scheduler(pipeline)
        self._utterance = Utterance(pipeline.tokenizer)
        self._typist = Typist(options, pipeline.tokenizer)
        self._before_pause: pauses.Phrase | None = None  # while its mark is held back
        self._language: str | None = None  # of the last text
        # A pattern or a choice is for a whole utterance.
        self._is_constrained = bool(options.get("pattern") or options.get("choices"))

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
            last = last.then(
                replace(last, committed=_text(held), words=self._shown(held), skipped=[])
            )
            language = last.language or (self._language if held else None)
            ended = replace(last, tentative="", is_utterance_end=True, language=language)
            updates.append(replace(ended, is_flush=not is_last))
        yield from updates

    def _decode(self, window: Window) -> Step:
        self._next.window = replace(window, earlier=self._utterance.earlier)
        step = self._scheduler.next_step(self._channel)
        assert step
        return step

    def _update(self, window: Window) -> Update:
        utterance = self._utterance
        step, heard, cut = self._hear_window(window)
        is_done = window.is_final or cut is not None
        skipped = self._skipped(step.skipped, window, cut) if is_done else []
        count = len(heard) if is_done else self._settled(window, step, heard)
        words, guesses = utterance.commit(heard, count, step), [each.word for each in heard[count:]]
        if utterance.start is None and (window.speech_seconds or words):
            utterance.start = window.offset + window.speech_start
        is_end = is_done and cut is None and utterance.start is not None
        language = step.language or utterance.earlier.language
        self._language = language or self._language
        typed, tentative = self._type(window, words, guesses, is_end)

        if is_done:
            self._planner.advance(window, cut)
        if cut is not None:
            utterance.begin_window()
        elif is_done:
            self._utterance = Utterance(self._pipeline.tokenizer)
        start = window.offset if utterance.start is None else utterance.start
        time = window.stop / SAMPLE_RATE
        return Update(
            _text(typed), tentative, time, is_end, start, language, self._shown(typed), skipped
        )

    def _hear_window(self, window: Window) -> tuple[Step, list[Heard], float | None]:
        """Its new words, and the second of it from which the utterance needs a new window."""
        utterance, state = self._utterance, copy.deepcopy(self._channel.state)
        step = self._decode(window)
        heard = utterance.read(step)
        cut = None if self._is_constrained else self._cut(window, heard, step)
        if cut is None:
            return step, heard, None
        # What follows the cut is heard again, so the channel must not remember it.
        self._channel.state = state
        heard = [each for each in heard if _middle(each.word) < window.offset + cut]
        if not heard and not utterance.earlier.committed:
            step = self._decode(replace(window.part(0, cut), is_final=True))
            return step, utterance.read(step), cut
        tokens = [*utterance.earlier.committed, *(t for each in heard for t in each.tokens)]
        self._pipeline.prompter.remember(state, tokens, True)
        return step, heard, cut

    def _cut(self, window: Window, heard: Sequence[Heard], step: Step) -> float | None:
        utterance = self._utterance
        if (gap := utterance.first_gap(window, heard, step)) is not None:
            return gap
        is_full = len(window.speech) >= LONGEST and window.speech[-1] >= PAUSE
        is_wordy = len(utterance.earlier.committed) > thresholds.MOST_COMMITTED
        if not (is_full or (is_wordy and not window.is_final)):
            return None
        ends = [each.word.end - window.offset for each in heard]
        whole = [end for end in ends if end < window.duration - thresholds.CUT_OFF]
        last = max([utterance.end - window.offset, *whole])
        return boundary_near(window, last) if last > thresholds.CUT_OFF else None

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
        return words_to_commit(heard)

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

    def _skipped(
        self, found: Sequence[Skipped], window: Window, cut: float | None
    ) -> list[Skipped]:
        """Less what has been committed, and what will be heard again."""
        first, last = self._utterance.end, round(window.offset + (cut or window.duration), 2)
        parts = [Skipped(max(s.start, first), min(s.end, last), s.reason) for s in found]
        return [part for part in parts if part.start < part.end]


def _middle(word: Word) -> float:
    return (word.start + word.end) / 2


def _text(words: Sequence[Word]) -> str:
    return "".join(word.word for word in words)
