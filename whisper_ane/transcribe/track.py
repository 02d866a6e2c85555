"""One channel of one input, on its way from windows to text.

Several windows may be decoded at once, but their verdicts take effect in the order of time. So the
text does not depend on how the scheduler forms its batches.
"""

import copy
import logging
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from whisper_ane.common.control import Control
from whisper_ane.common.errors import WhisperAneError
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.decoder.decoding import Request
from whisper_ane.decoder.options import DecodingResult
from whisper_ane.transcribe import language
from whisper_ane.transcribe.language_choice import LanguageChoice
from whisper_ane.transcribe.planners import Planner
from whisper_ane.transcribe.policy import NOT_UNDERSTOOD
from whisper_ane.transcribe.results import Segment, Skipped
from whisper_ane.transcribe.segments import put_in_order, read_segments, spans_of, without_loop
from whisper_ane.transcribe.state import State, Step
from whisper_ane.transcribe.transcriber import Transcriber
from whisper_ane.transcribe.verdicts import (
    Accept,
    Attempt,
    Evidence,
    Retry,
    Skip,
    Split,
    Verdict,
)
from whisper_ane.transcribe.window import Cut, Window
from whisper_ane.transcribe.window_task import WindowTask
from whisper_ane.transcribe.words import drop_hallucinations, drop_last_word, time_words

log = logging.getLogger(__name__)


class Track:
    def __init__(
        self, transcriber: Transcriber, planner: Planner, state: State, control: Control, name: str
    ) -> None:
        self.state, self.control = state, control
        self.steps: deque[Step] = deque()  # finished, and not yet taken
        self.error: WhisperAneError | None = None
        self._transcriber, self._planner, self._name = transcriber, planner, name
        self._policy, self._options = transcriber.policy, transcriber.options
        self._tasks: deque[WindowTask] = deque()
        self._step = Step([], state, [])  # what the parts of the first planned window have given
        self._growing: EncodedWindow | None = None  # the live utterance so far
        is_multilingual = self._options["multilingual"]
        self._language = LanguageChoice(state, is_multilingual, self._tasks_onward, self._poll)
        if len(transcriber.decoding.languages) == 1:
            state.language = transcriber.decoding.languages[0]

    # What the scheduler calls

    def upcoming(self, count: int) -> list[WindowTask]:
        """Plans until that many windows are under way. Returns those that need an attempt."""
        while len(self._tasks) < count and self._plan():
            self._finish_decided()
        return [task for task in self._tasks if isinstance(task.verdict, Retry)][:count]

    def ready(self, count: int) -> list[WindowTask]:
        """Up to that many windows whose requests do not depend on each other's text."""
        state = self.state
        depends_on_text = self._transcriber.prompter.uses_previous_text or state.history is None
        is_language_open = state.language is None and not self._options["multilingual"]
        return self.upcoming(1 if depends_on_text or is_language_open else count)

    def submit(self, task: WindowTask) -> None:
        """Hands the window to the encoder, unless that has been done."""
        if task.pending is None and task.encoded is None:
            engine, short = self._transcriber.engine, not task.method.full_window
            task.pending = engine.submit_window(task.window, self.control, short, self._growing)

    def encode(self, task: WindowTask) -> EncodedWindow:
        if task.encoded is None:
            self.submit(task)
            assert task.pending
            task.encoded, task.pending = task.pending(), None
        return task.encoded

    def request(self, task: WindowTask) -> Request:
        window, state, transcriber = task.window, self.state, self._transcriber
        prefix = [*transcriber.decoding.prefix] if state.history is None else []
        encoded, spoken = self.encode(task), self._language.of(task)
        task.request = Request(
            encoded,
            spoken,
            transcriber.prompter.prompt(state, task.method, spoken, window),
            [*prefix, *window.earlier.committed],
            window.start,
            window.earlier.tentative,
            self._policy.earliest_end(self._evidence(window)),
        )
        return task.request

    def record(self, task: WindowTask, result: DecodingResult) -> None:
        """Takes an attempt's result, and acts on every verdict whose turn has come."""
        assert task.encoded
        task.attempts.append(Attempt(task.method, result, task.encoded.is_short))
        self._judge(task)
        self._finish_decided()

    def plan_again(self) -> None:
        """Drops a window that was cut for a model with timestamps, when it has none."""
        self._tasks = deque(task for task in self._tasks if task.window.cut is not Cut.FIXED)

    def fail(self, error: WhisperAneError) -> None:
        self.error = error
        self.close()

    def close(self) -> None:
        """Lets go of the windows under way, which also takes them from the encoder."""
        self._tasks.clear()

    # Planning and judging

    def _plan(self) -> bool:
        if self.error or (self._tasks and not self._planner.independent):
            return False
        if (window := self._planner.next_window()) is None:
            return False
        self._tasks.append(self._new_task(window, window))
        return True

    def _new_task(self, window: Window, planned: Window) -> WindowTask:
        task = WindowTask(window, planned)
        self._judge(task)
        return task

    def _evidence(self, window: Window) -> Evidence:
        evidence = Evidence(window.cut, window.duration, window.speech, window.levels)
        if window.earlier.committed:  # its text is only the end of a sentence
            return evidence
        prompter, state = self._transcriber.prompter, self.state
        return replace(
            evidence, holds_style=prompter.holds_style(state), script=prompter.script(state)
        )

    def _judge(self, task: WindowTask) -> None:
        task.verdict = verdict = self._policy.judge(self._evidence(task.window), task.attempts)
        self._log(task.window, verdict)
        is_short = task.encoded is not None and task.encoded.is_short
        if isinstance(verdict, Retry) and verdict.method.full_window and is_short:
            task.encoded = None

    def _log(self, window: Window, verdict: Verdict) -> None:
        log.debug("%s %s: %s", self._name, window, verdict)

    def _tasks_onward(self) -> Iterator[WindowTask]:
        index = 0
        while index < len(self._tasks) or self._plan():
            yield self._tasks[index]
            index += 1

    def _poll(self, voters: list[WindowTask]) -> list[language.Vote]:
        for task in voters:
            if task.vote is None:
                self.submit(task)  # all at once, for an encoder that works ahead
        votes = []
        for task in voters:
            if task.vote is None:
                found = self._transcriber.decoding.language_probabilities(self.encode(task))
                task.vote = language.vote(task.window, found)
            votes.append(task.vote)
        return votes

    # Acting on verdicts

    def _finish_decided(self) -> None:
        while self._tasks and not isinstance(self._tasks[0].verdict, Retry):
            task = self._tasks[0]
            split = self._act_on(task)
            self._tasks.popleft()
            window, covered = task.window, task.window.duration
            if split and window.cut is Cut.FIXED:
                covered = split.parts[0][0]  # the planner starts its next window there
            elif split:
                parts = [self._new_task(window.part(*span), task.planned) for span in split.parts]
                self._tasks.extendleft(reversed(parts))
            if not self._tasks or self._tasks[0].planned is not task.planned:
                self.state.position = self._planner.position_after(task.planned, covered)
                self.steps.append(self._step._replace(state=copy.deepcopy(self.state)))
                self._step = Step([], self.state, [])

    def _act_on(self, task: WindowTask) -> Split | None:
        """Returns what is left of the window."""
        self._growing = task.encoded if task.window.cut is Cut.GROWING else None
        units = task.encoded and task.encoded.compute_units
        if units and units not in self.state.compute_units:
            self.state.compute_units.append(units)
        verdict = task.verdict
        if isinstance(verdict, Accept):
            return self._accept(task, verdict.attempt.result)
        self._language.note(task, None)
        if isinstance(verdict, Skip):
            self._skip(task.window, verdict)
        return verdict if isinstance(verdict, Split) else None

    def _skip(self, window: Window, skip: Skip) -> None:
        if sound := window.sound_after(skip.start):
            start, end = (round(window.offset + at, 2) for at in sound)
            skipped = [*self._step.skipped, Skipped(start, end, skip.reason)]
            self._step = self._step._replace(skipped=skipped)

    def _accept(self, task: WindowTask, result: DecodingResult) -> Split | None:
        window = task.window
        segments, rest = self._read(task, result)
        has_text = bool(segments or window.earlier.committed)
        if window.cut is not Cut.GROWING:
            self._language.note(task, result.language if has_text else None)
        if has_text:
            self._step = self._step._replace(language=result.language)
            self._step.segments.extend(segments)
            if window.cut is not Cut.GROWING:
                self._remember(task, result, segments)
        elif not isinstance(rest, Split):
            rest = Skip(NOT_UNDERSTOOD, "the decoder gave no text")
        if rest:
            self._log(window, rest)
        if isinstance(rest, Skip):
            self._skip(window, rest)
            return None
        return rest

    def _remember(self, task: WindowTask, result: DecodingResult, segments: list[Segment]) -> None:
        state, prompter = self.state, self._transcriber.prompter
        if state.history is None:
            prompter.remember_opening(state, result, task.attempts)
        tokens = [*task.window.earlier.committed, *(t for s in segments for t in s.tokens)]
        prompter.remember(state, tokens, self._policy.is_fit_for_prompt(result))
        state.last_speech = segments[-1].end if segments else state.last_speech

    def _read(
        self, task: WindowTask, result: DecodingResult
    ) -> tuple[list[Segment], Split | Skip | None]:
        """An attempt's segments, and what becomes of the part that they do not cover."""
        window, options, last_speech = task.window, self._options, self.state.last_speech
        tokenizer, evidence = self._transcriber.decoding.tokenizer, self._evidence(task.window)
        if result.ending == "loop":
            result = without_loop(result, tokenizer)
        segments, covered = read_segments(result, window, tokenizer)
        jump = None
        if not (task.request and task.request.prefix):  # its words would count as left out
            spans = spans_of(segments, window, tokenizer)
            if jump := self._policy.judge_segments(evidence, spans, result.avg_logprob):
                segments = segments[: sum(end <= jump.parts[0][0] for _, end, _ in spans)]
        # Without a timestamp, only the words can tell how far a decoder that was cut short got.
        is_lost = covered is None and result.ending != "end" and window.cut is not Cut.GROWING
        if segments and (options["word_timestamps"] or is_lost):
            assert task.request
            with self.control.timings.measure("words"):
                words = time_words(segments, self._transcriber, task.request, window, self.control)
            if is_lost and len(words[-1]) > 1:
                # The last word may be cut off, so the next window hears it again.
                drop_last_word(segments[-1], words[-1], tokenizer)
            if is_lost or (covered is not None and window.cut is Cut.FIXED):
                covered = words[-1][-1].end - window.offset
            if options["word_timestamps"]:
                for segment, its_words in zip(segments, words, strict=True):
                    segment["words"] = its_words
        end = window.offset + window.duration
        put_in_order(segments, max(window.offset + window.speech_start, last_speech), end)
        if (silence := options["hallucination_silence_threshold"]) is not None:
            segments = drop_hallucinations(segments, silence, last_speech, end)
        if options["multilingual"]:
            for segment in segments:
                segment["language"] = result.language
        if jump or covered is None:
            return segments, jump
        return segments, self._policy.judge_coverage(evidence, covered)
