"""The language in which a track decodes each window."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice, takewhile

from whisper_ane.transcribe import language
from whisper_ane.transcribe.state import State
from whisper_ane.transcribe.verdicts import Retry
from whisper_ane.transcribe.window_task import WindowTask


class LanguageChoice:
    """`tasks` gives the windows under way, and plans more as it is read. `poll` casts votes."""

    def __init__(
        self,
        state: State,
        is_multilingual: bool,
        tasks: Callable[[], Iterator[WindowTask]],
        poll: Callable[[list[WindowTask]], list[language.Vote]],
    ) -> None:
        self._state, self._is_multilingual = state, is_multilingual
        self._tasks, self._poll = tasks, poll

    def of(self, task: WindowTask) -> str:
        if task.window.earlier.language:
            return task.window.earlier.language
        if self._is_multilingual:
            return self._of_sentence(task)
        return self._state.language or language.winner(self._votes())

    def note(self, task: WindowTask, spoken: str | None) -> None:
        """Hears of a finished window. `spoken` is None if it gave no text."""
        state = self._state
        if state.language is not None or task.vote is None:
            return
        if self._is_multilingual and task.window is task.planned:
            state.languages_heard = sorted(self._heard([task.vote]))
        if spoken is None:
            return
        if self._is_multilingual or self._votes().seconds < language.ENOUGH_SPEECH:
            votes = language.total([language.earlier_votes(state), task.vote])
            state.language_scores, state.language_seconds = votes
        else:
            state.language, state.language_scores = spoken, {}

    def _of_sentence(self, task: WindowTask) -> str:
        """One sentence is little to go by, so the languages around it settle a doubt."""
        (own,) = self._poll([task])
        if sure := language.sure_winner(own):
            return sure
        tasks = self._tasks()
        around = list(takewhile(lambda other: other is not task, tasks))
        around += islice(tasks, language.MAX_VOTERS)
        voters = [other for other in around if _can_vote(other) and other.window is other.planned]
        return language.winner(own, favoured=self._heard(self._poll(voters)))

    def _heard(self, votes: Iterable[language.Vote]) -> set[str]:
        return {*self._state.languages_heard, *filter(None, map(language.sure_winner, votes))}

    def _votes(self) -> language.Vote:
        """Of the windows that gave text, the first one under way, and a few after it."""
        voters, seconds = [], self._state.language_seconds
        for task in islice(self._tasks(), language.MAX_VOTERS):
            if _can_vote(task):
                voters.append(task)
                seconds += language.weight(task.window)
            if seconds >= language.ENOUGH_SPEECH:
                break
        return language.total([language.earlier_votes(self._state), *self._poll(voters)])


def _can_vote(task: WindowTask) -> bool:
    return task.vote is not None or isinstance(task.verdict, Retry)
