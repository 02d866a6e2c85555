"""From live audio to updates, without threads: the planner's windows go through a channel."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.vad import PAUSE
from whisper_ane.common.control import Control
from whisper_ane.kernels.operands import Floats
from whisper_ane.live.options import LiveOptions, channel_options
from whisper_ane.live.planner import LONGEST, LivePlanner
from whisper_ane.live.utterance import Heard, Update, Utterance, boundary_near, words_to_commit
from whisper_ane.transcribe.channel import Channel
from whisper_ane.transcribe.engine import Engine, Pipeline
from whisper_ane.transcribe.journal import State, Step
from whisper_ane.transcribe.planners import Planner
from whisper_ane.transcribe.results import Skipped
from whisper_ane.transcribe.scheduler import Scheduler
from whisper_ane.transcribe.window import Window

_ENOUGH_FOR_LANGUAGE = 3.0  # seconds of speech; before that, no word is committed in a guessed one
_MOST_COMMITTED = 160  # tokens in one window; more would leave the decoder no room
_CUT_OFF = 1.0  # the seconds at the end of a full window whose words are heard again


class _OneWindow(Planner):
    independent = False
    window: Window | None = None

    def next_window(self) -> Window | None:
        window, self.window = self.window, None
        return window


class LiveTranscriber:
    def __init__(self, engine: Engine, options: LiveOptions, control: Control) -> None:
        self._pipeline = pipeline = Pipeline(engine, channel_options(options), control.cancel)
        self._planner = LivePlanner(partial(engine.speech_detector, control), options["pause"])
        self._next = _OneWindow()
        self._channel = Channel(pipeline, self._next, State(), control, "live audio")
        self._scheduler = Scheduler(pipeline)
        self._utterance = Utterance(pipeline.tokenizer)

    def hear(self, samples: Floats, has_time: bool = False) -> Iterator[Update]:
        """Finishes each utterance that ends in the samples.

        If it `has_time`, it also decodes an utterance that goes on.
        """
        self._planner.add(samples)
        while window := self._planner.next_window(may_grow=has_time):
            yield self._update(window)

    def flush(self, is_last: bool = False) -> Iterator[Update]:
        """Ends the utterance now. Unless the stream ends too, an update always says so."""
        updates = []
        while window := self._planner.next_window(flush=True):
            updates.append(self._update(window))
        self._planner.restart()
        if not is_last:
            now = self._planner.time
            last = updates.pop() if updates else Update("", "", now, start=now)
            updates.append(replace(last, is_utterance_end=True, is_flush=True))
        yield from updates

    def _decode(self, window: Window) -> Step:
        self._next.window = replace(window, earlier=self._utterance.earlier)
        step = self._scheduler.next_step(self._channel)
        assert step
        return step

    def _update(self, window: Window) -> Update:
        utterance, state = self._utterance, copy.deepcopy(self._channel.state)
        step = self._decode(window)
        heard = utterance.read(step)
        cut = self._cut(window, heard, step)
        if cut is not None:
            # What follows the cut is heard again, so the channel must not remember it.
            self._channel.state = state
            heard = [each for each in heard if _middle(each) < window.offset + cut]
            if not heard and not utterance.earlier.committed:
                step = self._decode(replace(window.part(0, cut), is_final=True))
                heard = utterance.read(step)
            else:
                tokens = [*utterance.earlier.committed, *(t for each in heard for t in each.tokens)]
                self._pipeline.prompter.remember(state, tokens, True)

        is_done = window.is_final or cut is not None
        skipped = self._skipped(step.skipped, window, cut) if is_done else []
        count = len(heard) if is_done else self._settled(window, step, heard)
        words = utterance.commit(heard, count, step)
        if utterance.start is None and (window.speech_seconds or words):
            utterance.start = window.offset + window.speech_start
        update = Update(
            "".join(word.word for word in words),
            "".join(each.word.word for each in heard[count:]),
            window.stop / SAMPLE_RATE,
            is_done and cut is None and utterance.start is not None,
            window.offset if utterance.start is None else utterance.start,
            step.language or utterance.earlier.language,
            words,
            skipped,
        )
        if is_done:
            self._planner.advance(window, cut)
        if cut is not None:
            utterance.begin_window()
        elif is_done:
            self._utterance = Utterance(self._pipeline.tokenizer)
        return update

    def _cut(self, window: Window, heard: Sequence[Heard], step: Step) -> float | None:
        """The second of the window from which the utterance needs a new one, if it does."""
        utterance = self._utterance
        if (gap := utterance.first_gap(window, heard, step)) is not None:
            return gap
        is_full = len(window.speech) >= LONGEST and window.speech[-1] >= PAUSE
        is_wordy = not window.is_final and len(utterance.earlier.committed) > _MOST_COMMITTED
        if not (is_full or is_wordy):
            return None
        ends = [each.word.end - window.offset for each in heard]
        whole = [end for end in ends if end < window.duration - _CUT_OFF]
        last = max([utterance.end - window.offset, *whole])
        return boundary_near(window, last) if last > _CUT_OFF else None

    def _settled(self, window: Window, step: Step, heard: Sequence[Heard]) -> int:
        """How many of a growing window's words to commit."""
        seconds = window.speech_seconds
        if not self._pipeline.options["multilingual"]:
            seconds += step.state.language_seconds
        is_known = step.state.language or self._utterance.earlier.language
        return words_to_commit(heard) if is_known or seconds >= _ENOUGH_FOR_LANGUAGE else 0

    def _skipped(
        self, found: Sequence[Skipped], window: Window, cut: float | None
    ) -> list[Skipped]:
        """Less what has been committed, and what will be heard again."""
        first, last = self._utterance.end, round(window.offset + (cut or window.duration), 2)
        parts = [Skipped(max(s.start, first), min(s.end, last), s.reason) for s in found]
        return [part for part in parts if part.start < part.end]


def _middle(heard: Heard) -> float:
    return (heard.word.start + heard.word.end) / 2
