"""Deciding a recording's language from several windows, and noticing when it changes."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from whisper_ane.audio import WINDOW_SAMPLES
from whisper_ane.audio.buffer import AudioBuffer
from whisper_ane.audio.source import Source
from whisper_ane.common.control import Control
from whisper_ane.kernels.numpy_form import softmax
from whisper_ane.transcribe.engine import Engine
from whisper_ane.transcribe.journal import State
from whisper_ane.transcribe.options import FOREVER
from whisper_ane.transcribe.planners import PausePlanner, middle_pause, sentence_edges
from whisper_ane.transcribe.window import Window

MAX_VOTERS = 4  # windows that are encoded before the first text
ENOUGH_SPEECH = 60.0  # seconds that settle the language
_LEAST_PROBABILITY = 1e-5  # so that no single window can rule a language out
_SURE, _SURE_SECONDS = 0.85, 1.5  # the probability and the speech that leave no doubt
_FAVOUR = 30  # a language that was heard nearby is this many times as likely
_RIVAL = 0.02  # five seconds of a second language give it this probability in a full window
_STRONG_RIVAL, _EXPECTED_CHANGE = 0.1, 4.0  # with such a rival, a change costs less
_CHANGE = 12.0  # what a change costs in score: about two seconds that are surely another language


class Vote(NamedTuple):
    """Log-probabilities times seconds: a window that is sure and long counts most."""

    scores: dict[str, float]
    seconds: float


def weight(window: Window) -> float:
    if window.is_exact:  # openai-whisper goes by the first window alone
        return ENOUGH_SPEECH
    return max(window.speech_seconds, 0.1 * window.duration)


def vote(window: Window, probabilities: Mapping[str, float]) -> Vote:
    seconds = weight(window)
    logs = {code: math.log(max(p, _LEAST_PROBABILITY)) for code, p in probabilities.items()}
    return Vote({code: seconds * value for code, value in logs.items()}, seconds)


def total(votes: Sequence[Vote]) -> Vote:
    scores: Counter[str] = Counter()
    for each in votes:
        scores.update(each.scores)
    return Vote(dict(scores), sum(each.seconds for each in votes))


def earlier_votes(state: State) -> Vote:
    return Vote(state.language_scores, state.language_seconds)


def winner(votes: Vote, favoured: Collection[str] = ()) -> str:
    advantage = votes.seconds * math.log(_FAVOUR)
    return max(votes.scores, key=lambda code: votes.scores[code] + advantage * (code in favoured))


def sure_winner(one: Vote) -> str | None:
    code = winner(one)
    is_sure = one.scores[code] >= one.seconds * math.log(_SURE) and one.seconds >= _SURE_SECONDS
    return code if is_sure else None


def heard(state: State, votes: Iterable[Vote]) -> set[str]:
    """The languages that were spoken beyond doubt."""
    return {*state.languages_heard, *filter(None, map(sure_winner, votes))}


def split_at_changes(
    window: Window, own: Vote, current: str, poll: Callable[[list[Window]], list[Vote]]
) -> tuple[list[Window], Vote]:
    """The window with its language, or its parts with theirs. Also the vote of them all."""
    edges, votes = [0.0, window.duration], [own]
    if _has_rival(own, _RIVAL):
        edges = sentence_edges(window)
        votes = poll([window.part(*span) for span in pairwise(edges)])
        # Where no pause parts two languages, a sentence has both.
        sentences = zip(pairwise(edges), votes, strict=True)
        mixed = [span for span, one in sentences if _has_rival(one, _STRONG_RIVAL)]
        if mixed:
            edges = sorted([*edges, *(middle_pause(window, *span) for span in mixed)])
            votes = poll([window.part(*span) for span in pairwise(edges)])
    cost = _EXPECTED_CHANGE if _has_rival(own, _STRONG_RIVAL) else _CHANGE
    codes = _likeliest_sequence(current, votes, cost)
    firsts = [at for at, code in enumerate(codes) if not at or code != codes[at - 1]]
    if len(firsts) == 1:
        return [replace(window, language=codes[0])], own
    parts = [
        replace(window.part(edges[first], edges[stop]), language=codes[first])
        for first, stop in pairwise([*firsts, len(codes)])
    ]
    return parts, total(votes)


def _has_rival(one: Vote, probability: float) -> bool:
    _, rival = heapq.nlargest(2, one.scores.values())
    return one.seconds >= 2 * _SURE_SECONDS and rival >= one.seconds * math.log(probability)


def _likeliest_sequence(current: str, votes: Sequence[Vote], cost: float) -> list[str]:
    """A language for each vote, if each change has that cost."""
    candidates = sorted({current, *filter(None, map(sure_winner, votes))})
    paths: list[tuple[float, list[str]]] = [(0.0, [current])]
    for one in votes:
        paths = [
            max(
                (score + one.scores[code] - cost * (code != codes[-1]), [*codes, code])
                for score, codes in paths
            )
            for code in candidates
        ]
    return max(paths)[1][1:]


def probabilities_in_recording(
    engine: Engine, source: Source, among: Sequence[str], control: Control
) -> dict[str, float]:
    """Each candidate's probability, from the windows that a transcription would go by."""
    audio = AudioBuffer(source.blocks(), control)
    opening = Window(0, audio.read(0, WINDOW_SAMPLES), is_exact=True)
    planner = PausePlanner(audio, [(0, FOREVER)], 0, engine.speech_detector(control))
    votes: list[Vote] = []
    window = planner.next_window() or opening
    while True:
        encoded = engine.submit_window(window, control, short=True)()
        votes.append(vote(window, engine.decoder.language_probabilities(encoded, among)))
        scores, seconds = total(votes)
        is_enough = seconds >= ENOUGH_SPEECH or len(votes) == MAX_VOTERS
        if is_enough or (following := planner.next_window()) is None:
            break
        window = following
    probabilities = softmax(np.array([*scores.values()], np.float32) / seconds)
    return dict(zip(scores, probabilities.tolist(), strict=True))
