"""One channel of one input, on its way from windows to text.

Several windows may be decoded at once, but their verdicts take effect in the order of time. So the
text does not depend on how the scheduler forms its batches.
"""

import copy
import logging
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from whisper_ane.common.control import Control
from whisper_ane.common.errors import WhisperAneError
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.decoder.decoding import Request
from whisper_ane.decoder.options import DecodingResult
from whisper_ane.transcribe import language
from whisper_ane.transcribe.constrained import DOES_NOT_FIT
from whisper_ane.transcribe.engine import Pipeline
from whisper_ane.transcribe.gaps import join_parts, replies_in
from whisper_ane.transcribe.journal import State, Step
from whisper_ane.transcribe.planners import Planner
from whisper_ane.transcribe.results import Segment, Skipped
from whisper_ane.transcribe.segments import put_in_order, read_attempt
from whisper_ane.transcribe.task import WindowTask
from whisper_ane.transcribe.verdicts import (
    Accept,
    Attempt,
    Decode,
    Evidence,
    Skip,
    Span,
    Split,
    Verdict,
)
from whisper_ane.transcribe.window import Window
from whisper_ane.transcribe.words import drop_hallucinations

log = logging.getLogger(__name__)


class Channel:
    def __init__(
        self,
        pipeline: Pipeline,
        planner: Planner,
        state: State,
        control: Control,
        name: str,
        on_step: Callable[[Step], None] | None = None,
    ) -> None:
        """`on_step` gets each step once it is finished, which can be long before it is taken."""
        self.state, self.control = state, control
        self.steps: deque[Step] = deque()  # finished, and not yet taken
        self.error: WhisperAneError | None = None
        self.replies: list[Span] = []  # in seconds of the recording, if it was diarized
        self._pipeline, self._planner, self._name = pipeline, planner, name
        self._policy, self._options = pipeline.policy, pipeline.options
        self._on_step = on_step
        self._tasks: deque[WindowTask] = deque()
        self._step = Step([], state, [])  # what the parts of the first planned window have given
        self._latest_language = state.latest_language  # of the windows under way too
        if len(pipeline.languages) == 1:
            state.language = pipeline.languages[0]

    # What the scheduler calls

    def upcoming(self, count: int) -> list[WindowTask]:
        """Plans until that many windows are under way. Returns those that need an attempt."""
        while len(self._tasks) < count and self._plan():
            self._finish_decided()
        return self._undecided()[:count]

    def ready(self, count: int) -> list[WindowTask]:
        """Up to that many windows whose requests do not depend on each other's text."""
        state, prompter = self.state, self._pipeline.prompter
        # An encoder that works only on demand would hold the first text back for a whole batch.
        leads = prompter.first_text_leads or not self._pipeline.engine.encoder.works_ahead
        depends_on_text = prompter.uses_previous_text or (state.history is None and leads)
        is_language_open = state.language is None and not self._options["multilingual"]
        if depends_on_text or is_language_open:
            return self.upcoming(1)
        # While decided windows wait for a retry before them, new ones fill its batch.
        while len(self._undecided()) < count and len(self._tasks) < 2 * count and self._plan():
            self._finish_decided()
        tasks = self._undecided()
        if state.history is None:  # the first text may still change which retries are needed
            tasks[1:] = [task for task in tasks[1:] if not task.attempts]
        return tasks[:count]

    def submit(self, task: WindowTask) -> None:
        """Hands the window to the encoder, if its next attempt needs that."""
        if not task.settings.is_probe:
            self._submit(task)

    def _submit(self, task: WindowTask) -> None:
        if task.pending is None and task.encoded is None:
            short, merge = (
                is_allowed and not task.settings.is_exact
                for is_allowed in (self._options["short_windows"], self._options["merge_frames"])
            )
            task.pending = self._pipeline.engine.submit_window(
                task.window, self.control, short, merge
            )

    def request(self, task: WindowTask) -> Request:
        if task.settings.is_probe:
            return task.probe(self._pipeline.engine.decoder)
        spoken = self._language_of(task)
        window, state, pipeline = task.window, self.state, self._pipeline
        prefix = [*pipeline.decoder.prefix] if state.history is None else []
        task.request = Request(
            self._encode(task),
            spoken,
            pipeline.prompter.prompt(state, task.settings, spoken, window),
            [*prefix, *window.earlier.committed],
            window.start,
            window.earlier.tentative,
            self._policy.earliest_end(self._evidence(window)),
        )
        return task.request

    def record(self, task: WindowTask, result: DecodingResult) -> None:
        """Takes an attempt's result, and acts on every verdict whose turn has come."""
        is_exact = task.encoded is not None and task.encoded.is_exact
        task.attempts.append(Attempt(task.settings, result, is_exact))
        self._judge(task)
        self._finish_decided()

    def fail(self, error: WhisperAneError) -> None:
        self.error = error
        self.close()

    def close(self) -> None:
        """Lets go of the windows under way, which also takes them from the encoder."""
        self._tasks.clear()

    # Planning and judging

    def _undecided(self) -> list[WindowTask]:
        return [task for task in self._tasks if isinstance(task.verdict, Decode)]

    def _plan(self) -> bool:
        if self.error or (self._tasks and not self._planner.independent):
            return False
        if (window := self._planner.next_window()) is None:
            return False
        self._tasks.append(task := self._new_task(window, window))
        if isinstance(task.verdict, Decode) and self._pipeline.engine.encoder.works_ahead:
            self._submit(task)  # it would be idle while the rest of a batch is planned
        return True

    def _new_task(
        self, window: Window, planned: Window, around: WindowTask | None = None
    ) -> WindowTask:
        task = WindowTask(window, planned, around)
        self._judge(task)
        return task

    def _encode(self, task: WindowTask) -> EncodedWindow:
        if task.encoded is None:
            self._submit(task)
            assert task.pending
            task.encoded, task.pending = task.pending(), None
        return task.encoded

    def _evidence(self, window: Window) -> Evidence:
        evidence = Evidence(
            window.duration,
            window.speech,
            window.levels,
            window.ends_in_pause,
            window.is_final,
            window.is_part,
            window.is_gap,
            replies_in(window, self.replies),
        )
        if window.earlier.committed:  # its text is only the end of a sentence, and shows no style
            return replace(evidence, has_committed_text=True)
        prompter, state = self._pipeline.prompter, self.state
        holds_style, system = prompter.holds_style(state), prompter.writing_system(state)
        unseen = prompter.unseen_text(state)
        return replace(evidence, unseen_text=unseen, holds_style=holds_style, writing_system=system)

    def _judge(self, task: WindowTask) -> None:
        task.verdict = verdict = self._policy.judge(self._evidence(task.window), task.attempts)
        self._log(task.window, verdict)
        took_shortcut = task.encoded is not None and not task.encoded.is_exact
        if isinstance(verdict, Decode) and verdict.settings.is_exact and took_shortcut:
            task.encoded = None

    def _log(self, window: Window, verdict: Verdict) -> None:
        log.debug("%s %s: %s", self._name, window, verdict)

    # The language

    def _language_of(self, task: WindowTask) -> str:
        if self._pipeline.follows_language and not task.window.language:
            self._follow_language(task)
        if known := task.window.earlier.language or task.window.language:
            return known
        if not self._options["multilingual"]:
            return self.state.language or language.winner(self._votes())
        # One sentence is little to go by, so the languages around it settle a doubt.
        (own,) = self._poll([task])
        if sure := language.sure_winner(own):
            return sure
        around = self._first_tasks(self._tasks.index(task) + 1 + language.MAX_VOTERS)
        voters = [other for other in around if other.can_vote and other.window is other.planned]
        return language.winner(own, favoured=language.heard(self.state, self._poll(voters)))

    def _follow_language(self, task: WindowTask) -> None:
        """Gives a window its language. If that changes inside it, it becomes several windows."""

        def poll(parts: list[Window]) -> list[language.Vote]:
            return self._poll([self._new_task(part, task.planned) for part in parts])

        (own,) = self._poll([task])
        current = self._latest_language or self.state.language or language.winner(self._votes())
        parts, task.vote = language.split_at_changes(task.window, own, current, poll)
        task.window, self._latest_language = parts[0], parts[-1].language
        for part in reversed(parts[1:]):
            task.encoded = None
            self._tasks.insert(self._tasks.index(task) + 1, self._new_task(part, task.planned))

    def _first_tasks(self, count: int) -> list[WindowTask]:
        while len(self._tasks) < count and self._plan():
            pass
        return list(self._tasks)[:count]

    def _votes(self) -> language.Vote:
        """Of the windows that gave text, the first one under way, and a few after it."""
        for count in range(1, language.MAX_VOTERS + 1):
            voters = [task for task in self._first_tasks(count) if task.can_vote]
            seconds = sum(language.weight(task.window) for task in voters)
            if self.state.language_seconds + seconds >= language.ENOUGH_SPEECH:
                break
        return language.total([language.earlier_votes(self.state), *self._poll(voters)])

    def _poll(self, voters: list[WindowTask]) -> list[language.Vote]:
        for task in voters:
            if task.vote is None:
                self._submit(task)  # all at once, for an encoder that works ahead
        votes = []
        for task in voters:
            if task.vote is None:
                found = self._pipeline.decoder.language_probabilities(self._encode(task))
                task.vote = language.vote(task.window, found)
            votes.append(task.vote)
        return votes

    def _count_vote(self, task: WindowTask, spoken: str | None) -> None:
        """For a finished window. `spoken` is None if it gave no text."""
        state, is_multilingual = self.state, self._options["multilingual"]
        if state.language is None and spoken and task.window.language:
            self._poll([task])  # a part takes its language from the whole, and has not voted yet
        if state.language is not None or task.vote is None:
            return
        if is_multilingual and task.window is task.planned:
            state.languages_heard = sorted(language.heard(state, [task.vote]))
        if spoken is None:
            return
        if is_multilingual or (around := self._votes()).seconds < language.ENOUGH_SPEECH:
            votes = language.total([language.earlier_votes(state), task.vote])
            state.language_scores, state.language_seconds = votes
        else:
            state.language, state.language_scores = language.winner(around), {}

    # Acting on verdicts

    def _finish_decided(self) -> None:
        while self._tasks and not isinstance(self._tasks[0].verdict, Decode):
            task = self._tasks[0]
            rest = self._act_on(task)
            self._tasks.popleft()
            window, covered = task.window, task.window.duration
            if isinstance(rest, Skip):
                self._skip(window, rest)
            elif rest and not window.ends_in_pause:
                covered = rest.parts[0][0]  # the planner starts its next window there
            elif rest:
                parts = [window.part(*span, rest.are_gaps) for span in rest.parts]
                tasks = [self._new_task(part, task.planned, task) for part in parts]
                self._tasks.extendleft(reversed(tasks))
            if not self._tasks or self._tasks[0].planned is not task.planned:
                self.state.position = self._planner.position_after(task.planned, covered)
                self._finish_step(None if window.is_final else task.encoded)

    def _finish_step(self, encoded: EncodedWindow | None) -> None:
        segments = self._step.segments
        if self._pipeline.cuts_by_words:
            segments = join_parts(segments, self._pipeline.tokenizer)
        if not self._options["word_timestamps"]:
            for segment in segments:
                segment.pop("words", None)
        step = self._step._replace(
            segments=segments, state=copy.deepcopy(self.state), encoded=encoded
        )
        if self._on_step:
            self._on_step(step)
        self.steps.append(step)
        self._step = Step([], self.state, [])

    def _act_on(self, task: WindowTask) -> Split | Skip | None:
        """Returns the verdict on what is left of the window."""
        units = task.encoded and task.encoded.compute_units
        if units and units not in self.state.compute_units:
            self.state.compute_units.append(units)
        if task.encoded and task.encoded.encoder not in self.state.encoders:
            self.state.encoders.append(task.encoded.encoder)
        if task.request:
            self._pipeline.prompter.remember_language(self.state, task.request.language)
        if isinstance(task.verdict, Accept):
            heard = task.verdict.attempt.result
            if result := self._as_asked(task, heard):
                return self._accept(task, result)
            task.verdict = Skip(DOES_NOT_FIT, f"it heard {heard.text!r}")
            self._log(task.window, task.verdict)
        assert not isinstance(task.verdict, Decode)
        self._count_vote(task, None)
        return task.verdict

    def _as_asked(self, task: WindowTask, heard: DecodingResult) -> DecodingResult | None:
        """With its hotwords, and fitted to a pattern or a choice. None if it does not fit."""
        assert task.request
        pipeline, request = self._pipeline, task.request
        with self.control.timings.measure("decode"):
            result = pipeline.hotwords.respell(heard, request, pipeline.decoder)
            if not pipeline.constraint:
                return result
            seconds = task.window.speech_seconds
            return pipeline.constraint.fit(result, request, pipeline.decoder, seconds)

    def _skip(self, window: Window, skip: Skip) -> None:
        if skip.reason and (sound := window.sound_after(skip.start)):
            start, end = (round(window.offset + at, 2) for at in sound)
            skipped = [*self._step.skipped, Skipped(start, end, skip.reason)]
            self._step = self._step._replace(skipped=skipped)

    def _accept(self, task: WindowTask, result: DecodingResult) -> Split | Skip | None:
        assert task.request
        window, options, last_speech = task.window, self._options, self.state.last_speech
        segments, rest = read_attempt(
            result, task.request, window, self._evidence(window), self._pipeline, self.control
        )
        if rest:
            self._log(window, rest)
        end = window.offset + window.duration
        put_in_order(segments, window.offset + window.speech_start, end)
        if (silence := options["hallucination_silence_threshold"]) is not None:
            segments = drop_hallucinations(segments, silence, last_speech, end)
        if options["multilingual"] or self._pipeline.follows_language:
            for segment in segments:
                segment["language"] = result.language

        task.segments = segments
        has_text = bool(segments or window.earlier.committed)
        if has_text:
            self._step = self._step._replace(language=result.language)
            self._step.segments.extend(segments)
        if window.is_final:
            self._count_vote(task, result.language if has_text else None)
        if window.is_final and has_text and not window.is_gap:
            self._remember(task, result, segments)
        return rest

    def _remember(self, task: WindowTask, result: DecodingResult, segments: list[Segment]) -> None:
        state, prompter = self.state, self._pipeline.prompter
        is_first = state.history is None
        if is_first:
            prompter.remember_first_text(state, result, task.attempts)
        tokens = [*task.window.earlier.committed, *(t for s in segments for t in s.tokens)]
        prompter.remember(state, tokens, self._policy.is_fit_for_prompt(result))
        state.last_speech = segments[-1].end if segments else state.last_speech
        if is_first and state.ignores_style:  # the rest of its batch was judged too early
            for later in self._undecided():
                self._judge(later)
