"""The policy, with made-up windows and attempts."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

from whisper_ane.audio.vad import CHUNK_SECONDS, chunks
from whisper_ane.decoder.options import DecodingResult
from whisper_ane.transcribe.options import transcribe_options
from whisper_ane.transcribe.policy import CURES, Policy
from whisper_ane.transcribe.verdicts import (
    Accept,
    Attempt,
    Coverage,
    Decode,
    Evidence,
    Skip,
    Split,
)

SENTENCE = "The morning train left the station at seven, and everyone was reading."
BARE = "the morning train left the station at seven and everyone was reading"
LOOP = "and so on " * 40


def policy(**options):
    return Policy(transcribe_options(options))


def window(seconds=10, speech=1.0, has_vad=True, variation=10, **fields):
    count = chunks(seconds)
    levels = -30 + variation * np.resize(np.float32([-1, 1]), count)
    probabilities = np.broadcast_to(np.float32(speech), count * has_vad)
    return Evidence(count * CHUNK_SECONDS, probabilities, levels, ends_in_pause=has_vad, **fields)


def said(text=SENTENCE, logprob=-0.2, no_speech=0.0, ending="end"):
    return DecodingResult(list(range(len(text.split()))), text, "en", logprob, no_speech, 0, ending)


def verdicts(policy, evidence, *results):
    """Answers each retry with the next result, and then with the last one for ever."""
    attempts, found = [], [policy.judge(evidence, [])]
    while isinstance(found[-1], Decode):
        assert len(attempts) < 12
        settings, result = found[-1].settings, results[min(len(attempts), len(results) - 1)]
        attempts.append(Attempt(settings, result, is_exact=settings.is_exact))
        found.append(policy.judge(evidence, attempts))
    return found


def outcome(policy, evidence, *results):
    return verdicts(policy, evidence, *results)[-1]


def test_good_text_takes_one_attempt():
    assert list(map(type, verdicts(policy(), window(), said()))) == [Decode, Accept]


def test_unlikely_text_gets_the_full_window_and_then_each_temperature():
    *retries, last = verdicts(policy(temperature=(0, 0.5)), window(), said(logprob=-1.5))
    settings = [(retry.settings.is_exact, retry.settings.temperature) for retry in retries]
    assert settings == [(False, 0), (True, 0), (True, 0.5)]
    assert isinstance(last, Accept)


def test_when_all_attempts_fail_the_best_that_does_not_repeat_wins():
    results = said(LOOP, -0.05), said("Second best.", -1.9), said("Best.", -1.2), said(LOOP, -0.01)
    assert outcome(policy(), window(has_vad=False), *results).attempt.result.text == "Best."


def test_repetitive_text_is_split_in_the_window_s_pause():
    speech = np.ones(chunks(20))
    speech[chunks(7) : chunks(8)] = 0
    (_, cut), _ = outcome(policy(), window(20, speech), said(LOOP)).parts
    assert 7 < cut < 8


def test_a_short_window_may_repeat_itself_as_fast_as_people_speak():
    results = said("no " * 24, ending="loop"), said("no " * 24, ending="loop"), said("no " * 26)
    assert outcome(policy(), window(3.9), *results).attempt.result is results[-1]
    assert "best of" in outcome(policy(), window(3.9), said("no " * 99)).why


@pytest.mark.parametrize(
    ("evidence", "result", "reason"),
    [
        (window(speech=0, variation=0.3), said(), "noise"),
        (window(speech=0), said("Thanks for watching!", -0.2), "no speech"),
        (window(speech=0.3), said("Thank you.", -0.2, no_speech=1e-9), "no speech"),
        (window(speech=0), said(logprob=-1.7), "no speech"),
        (window(speech=0.6), said("Thank you.", no_speech=0.7), "no speech"),
        (window(), said(logprob=-1.2, no_speech=0.7), "no speech"),
    ],
)
def test_what_is_skipped(evidence, result, reason):
    assert outcome(policy(), evidence, result).reason == reason


@pytest.mark.parametrize(
    ("evidence", "result"),
    [
        (window(speech=0), said(logprob=-0.6)),
        (window(1), said("Thank you.", -0.9, 0.7)),
        (window(1, speech=0.3), said("Okay.", -0.3, 0.3)),
    ],
    ids=["only the decoder hears it", "only the detector is sure", "a hint and a sure word"],
)
def test_either_witness_can_be_enough(evidence, result):
    assert isinstance(outcome(policy(), evidence, result), Accept)


@pytest.mark.parametrize(
    ("second", "kept"), [(SENTENCE, SENTENCE), (BARE + " now", BARE), ("Well, let us begin.", BARE)]
)
def test_a_prompt_for_style_is_kept_only_if_it_helps(second, kept):
    found = verdicts(policy(), window(holds_style=True), said(BARE), said(second))
    assert found[1].settings.show_style and found[2].attempt.result.text == kept


def test_another_writing_system_is_retried():
    evidence = window(writing_system="simplified")
    assert verdicts(policy(), evidence, said("這個問題並不難。"))[1].settings.show_style
    assert isinstance(verdicts(policy(), evidence, said("这个问题并不难。"))[1], Accept)


def test_a_sentence_that_was_jumped_over_gets_a_window():
    def judge(evidence, spans, logprob):
        return policy().judge_coverage(evidence, Coverage(spans, None, logprob))

    evidence = window(20)
    assert judge(evidence, [(0, 8, 30), (8.5, 20, 40)], -0.2) is None
    assert judge(evidence, [(0, 8, 30), (13, 20, 30)], -0.2).parts == [(8, evidence.duration)]
    assert judge(evidence, [(0, 8, 30), (8, 20, 6)], -0.2).parts == [(8, evidence.duration)]
    assert len(judge(evidence, [(0, 20, 6)], -0.2).parts) == 2


def test_speech_between_words_gets_a_window_and_a_hesitation_does_not():
    speech = np.ones(chunks(20))
    speech[chunks(8) : chunks(11)] = 0
    words = [(0.2, 3), (3.7, 8), (14, 20)]
    ((start, end),) = policy().find_gaps(window(20, speech), words).parts
    assert 10.4 < start < 11 and end == 14
    assert policy().find_gaps(window(20, speech), [*words[:2], (11, 20)]) is None


@pytest.mark.parametrize(
    ("result", "kept", "reason"),
    [
        (said(), True, None),
        (said("Um."), False, None),
        (said(logprob=-1.5), False, "not understood"),
    ],
)
def test_a_short_gap_gets_one_attempt(result, kept, reason):
    probe, attempt, last = verdicts(policy(), window(2, is_part=True, is_gap=True), said(), result)
    assert probe.settings.is_probe and not attempt.settings.is_probe
    assert isinstance(last, Accept) if kept else last.reason == reason


@pytest.mark.parametrize(
    ("heard", "is_encoded"),
    [
        (said("Okay."), False),
        (said("Um, um, um, um,", ending="length"), False),
        (said("What is your address? What is", -1.5, ending="length"), True),
        (said("Здравствуйте, уважаем", ending="length"), True),
    ],
)
def test_a_short_gap_is_encoded_unless_its_probe_hears_too_few_words(heard, is_encoded):
    second = verdicts(policy(), window(2, is_part=True, is_gap=True), heard)[1]
    assert isinstance(second, Decode) if is_encoded else second.reason is None


def test_a_reply_and_a_long_gap_need_no_probe():
    for seconds, replies in ((2, [(0.5, 1.0)]), (6, [])):
        gap = window(seconds, is_part=True, is_gap=True, replies=replies)
        assert not policy().judge(gap, []).settings.is_probe


def test_only_whole_windows_of_clear_speech_see_the_text_before():
    def shows(evidence):
        return policy().judge(evidence, []).settings.show_previous

    assert shows(window()) and not shows(window(is_part=True)) and not shows(window(speech=0.6))


def test_doubtful_words_are_believed_as_a_chorus():
    result, earlier = (
        said("no se engaña con el hilo", -0.8, 0.8),
        "Miedo, nos engañan con el miedo.",
    )
    assert isinstance(outcome(policy(), window(speech=0, unseen_text=earlier), result), Accept)
    assert isinstance(outcome(policy(), window(speech=0, unseen_text=SENTENCE), result), Skip)


def test_committed_text_is_never_split_away_from_its_speech():
    assert isinstance(outcome(policy(), window(20, has_committed_text=True), said(LOOP)), Accept)


windows = st.builds(
    lambda seconds, seed, power, planner, holds_style: window(
        seconds,
        0
        if planner == "sequential"
        else np.random.default_rng(seed).random(chunks(seconds)) ** power,
        planner != "sequential",
        is_final=planner != "live",
        holds_style=holds_style,
    ),
    st.floats(0.1, 30),
    st.integers(0, 99),
    st.sampled_from([0.01, 1, 10, 1e6]),
    st.sampled_from(["pauses", "sequential", "live"]),
    st.booleans(),
)
results = st.builds(
    said,
    st.sampled_from([SENTENCE, BARE, LOOP, "", "Stasion."]),
    st.floats(-2, 0),
    st.floats(0, 1),
    st.sampled_from(["end", "length", "loop"]),
)
options = st.fixed_dictionaries(
    {},
    optional={
        "compression_ratio_threshold": st.none(),
        "logprob_threshold": st.none(),
        "no_speech_threshold": st.none(),
        "short_windows": st.just(False),
        "temperature": st.just(0),
    },
)


def assert_ends(verdict, evidence):
    if isinstance(verdict, Split):
        assert verdict.parts[-1][1] == evidence.duration
        assert all(0 < end - start <= evidence.duration - 0.5 for start, end in verdict.parts)
    elif isinstance(verdict, Skip):
        assert verdict.reason in CURES


@examples(max_examples=400)
@given(options, windows, st.lists(results, min_size=1, max_size=6))
def test_every_window_comes_to_an_end(options, evidence, results):
    last = outcome(policy(**options), evidence, *results)
    assert_ends(last, evidence)
    assert not isinstance(last, Accept) or last.attempt.result in results
    assert evidence.is_final or not isinstance(last, Split)


@given(windows, st.floats(0, 1))
def test_speech_after_the_text_is_tried_again_or_reported(evidence, share):
    evidence = replace(
        evidence, ends_in_pause=True, is_final=True, speech=np.ones(len(evidence.levels))
    )
    end = share * evidence.duration
    verdict = policy().judge_coverage(evidence, Coverage([(0, end, 200)], end, -0.2))
    assert_ends(verdict, evidence)
    assert verdict is not None or (1 - share) * evidence.duration < 0.85


@given(windows, st.lists(st.floats(0, 1), min_size=2, max_size=8))
def test_gaps_lie_between_the_words_and_are_shorter_than_their_window(evidence, shares):
    edges = [share * evidence.duration for share in sorted(shares)]
    words = list(zip(edges[::2], edges[1::2], strict=False))
    split = policy().find_gaps(evidence, words)
    for start, end in split.parts if split else ():
        assert 0 < end - start < evidence.duration
        assert all(end <= first or last <= start for first, last in words)
