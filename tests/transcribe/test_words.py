"""Word times."""

import numpy as np
import pytest

from scripts.speech_set import same_words
from tests.support import recordings
from whisper_ane import Word
from whisper_ane.transcribe.options import transcribe_options
from whisper_ane.transcribe.words import attach_punctuation, end_of_token


def test_a_word_lasts_until_the_next_or_until_a_pause():
    power = np.float32([1] * 20 + [0] * 4 + [1] * 6 + [0] * 70)  # 50 frames a second
    assert end_of_token(power, 0, 0.5) == 0.5  # a consonant's closure is no pause
    assert end_of_token(power, 0, 1.4) == pytest.approx(0.62)
    assert end_of_token(np.ones(500, np.float32), 1, 9) == 2.5  # noise hides the pause


def test_marks_join_their_word_without_changing_its_time():
    texts = [" (", "so", ",", " yes", ")", ".", " At", " 9", ".", "30", " or", " 1", ",", "000"]
    words = [Word(text, start, start + 1, 1) for start, text in enumerate(texts)]
    joined = attach_punctuation(words, transcribe_options({}))
    assert [(w.word, w.start, w.end) for w in joined[:2]] == [(" (so,", 1, 2), (" yes).", 3, 4)]
    assert [(w.word, w.start, w.end) for w in joined[3::2]] == [
        (" 9.30", 7, 10),
        (" 1,000", 11, 14),
    ]


@pytest.mark.slow
def test_word_starts_are_near_the_phoneticians(base):
    errors = []
    for item in recordings("timed")[::2]:
        result = base.transcribe(item.path, language="en", word_timestamps=True)
        words = [word for segment in result.segments for word in segment.words]
        errors += [abs(w.start - item.words[at][0]) for w, at in same_words(words, item.words)]
    assert np.mean(np.array(errors) <= 0.1) >= 0.85 and np.mean(np.array(errors) <= 0.05) >= 0.6
