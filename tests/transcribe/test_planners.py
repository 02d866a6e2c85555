"""The planners, with made-up speech probabilities."""

from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from whisper_ane.audio import WINDOW_SAMPLES
from whisper_ane.audio.buffer import AudioBuffer
from whisper_ane.audio.silero import CHUNK
from whisper_ane.audio.vad import SPEECH, chunks
from whisper_ane.common.control import Control
from whisper_ane.transcribe.options import FOREVER
from whisper_ane.transcribe.planners import LONG_GAP, SENTENCE_GAP, PausePlanner, SequentialPlanner

stretches = st.lists(
    st.tuples(st.floats(0.04, 45), st.sampled_from([0, 0.2, 0.4, 0.6, 1])), min_size=1, max_size=9
)


def audio_of(stretches):
    """Each sample is its own probability of speech. Being constant, it has no sound."""
    return np.concatenate([np.full(chunks(s) * CHUNK, p, np.float32) for s, p in stretches])


def detect(samples):
    return samples[::CHUNK]


def buffer(audio):
    return AudioBuffer(iter(np.array_split(audio, 7)), Control())


def plan(audio, position=0, clips=((0, FOREVER),), detect=detect, **settings):
    planner = PausePlanner(buffer(audio), clips, position, detect, **settings)
    return list(iter(planner.next_window, None))


def assert_covers_the_speech(windows, audio):
    left = audio > SPEECH
    for window in windows:
        assert 0 < len(window.samples) <= WINDOW_SAMPLES
        assert np.array_equal(window.samples, audio[window.start : window.stop])
        assert np.array_equal(window.speech, detect(window.samples))
        left[window.start : window.stop] = False
    assert not left.any()
    assert all(a.stop <= b.start for a, b in pairwise(windows))


@given(stretches, st.booleans())
def test_windows_cover_all_speech_in_order(stretches, by_sentence):
    audio = audio_of(stretches)
    assert_covers_the_speech(
        plan(audio, ending_gap=SENTENCE_GAP if by_sentence else LONG_GAP), audio
    )


@given(stretches)
def test_planning_from_a_saved_position_gives_the_same_windows(stretches):
    audio = audio_of(stretches)
    edges = [(window.start, window.stop) for window in plan(audio)]
    for index, (_, stop) in enumerate(edges[:3], 1):
        assert [(window.start, window.stop) for window in plan(audio, stop)] == edges[index:]


def test_a_full_window_ends_in_its_longest_late_pause():
    first, _ = plan(audio_of([(5, 1), (2, 0), (16, 1), (0.6, 0), (4, 1), (0.2, 0), (9, 1)]))
    assert 23 < first.duration < 23.6


def test_by_sentence_a_pause_ends_a_window():
    audio = audio_of([(3, 1), (0.3, 0), (3, 1), (1, 0), (3, 1)])
    assert (len(plan(audio)), len(plan(audio, ending_gap=SENTENCE_GAP))) == (1, 2)


def test_sound_without_speech_gets_windows_and_silence_does_not():
    noise = np.random.default_rng(0).normal(0, 0.1, 40 * 16_000).astype(np.float32)
    audio = np.concatenate([noise, np.zeros(100 * 16_000, np.float32)])
    windows = plan(audio, detect=lambda samples: 0 * detect(samples))
    assert len(windows) == 2 and windows[0].start == 0 and windows[-1].stop >= len(noise)


def test_clips_bound_the_windows():
    windows = plan(audio_of([(60, 1)]), clips=[(16_000, 32_000), (160_000, 200_000)])
    assert [(w.start, w.stop) for w in windows] == [(16_000, 32_000), (160_000, 200_000)]


@given(st.floats(0.1, 100), st.floats(0.5, 30), st.booleans())
def test_sequential_windows_go_on_where_the_text_ended(seconds, covered, has_timestamps):
    audio = audio_of([(seconds, 1)])
    planner, position = (
        SequentialPlanner(buffer(audio), [(0, FOREVER)], 0, has_timestamps),
        0,
    )
    while window := planner.next_window():
        assert window.start == position and len(window.samples) <= WINDOW_SAMPLES
        position = planner.position_after(window, covered)
        assert abs(position / 16_000 - window.offset - min(covered, window.duration)) <= 0.01
    assert len(audio) - position < 160
