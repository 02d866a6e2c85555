"""Clustering and the labelling of words, on made-up voices."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import linkage

from tests.output.helpers import spoken
from whisper_ane import Turn
from whisper_ane.common.control import Control
from whisper_ane.speakers.clustering import label_pieces
from whisper_ane.speakers.linkage import average_linkage
from whisper_ane.speakers.pieces import Piece
from whisper_ane.speakers.turns import join_turns
from whisper_ane.transcribe.speakers import SpeakerTimeline, assign_speakers

FRAMES = 89  # 1.5 s


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def pieces_by(people, seed=0):
    random = np.random.default_rng(seed)
    voices = random.standard_normal((max(people) + 1, 192))
    embeddings = unit(voices[people] + 0.8 * random.standard_normal((len(people), 192)))
    return [
        Piece(n, 0, n * FRAMES, (n + 1) * FRAMES, FRAMES, embedding.astype(np.float16))
        for n, embedding in enumerate(embeddings)
    ]


@given(st.integers(2, 40), st.integers(0, 99))
def test_the_dendrogram_is_scipy_s(count, seed):
    vectors = unit(np.random.default_rng(seed).standard_normal((count, 8)))
    distances = [1 - merge.similarity for merge in average_linkage(vectors, Control())]
    np.testing.assert_allclose(distances, linkage(vectors, "average", "cosine")[:, 2], atol=1e-5)


@given(st.lists(st.integers(0, 7), min_size=1, max_size=30), st.integers(0, 99))
def test_each_person_gets_one_label_however_late_they_return(turns, seed):
    people = np.repeat(turns, 4)
    labels = label_pieces(pieces_by(people, seed), None, None, Control())
    assert len(set(zip(people, labels, strict=True))) == len(set(people)) == len(set(labels))


@pytest.mark.parametrize(("fewest", "most", "count"), [(5, None, 5), (None, 2, 2), (2, 4, 3)])
def test_the_count_keeps_to_its_limits(fewest, most, count):
    pieces = pieces_by(np.repeat([2, 0, 1, 2], 6))
    turns = join_turns(pieces, label_pieces(pieces, fewest, most, Control()))
    in_order = list(dict.fromkeys(turn.speaker for turn in turns))
    assert in_order == [f"SPEAKER_{number:02}" for number in range(count)]


def test_a_segment_splits_where_the_speaker_changes_but_not_for_an_interjection(tiny):
    (segment,) = spoken("So we go. Yes we do.", 1).segments
    segment.tokens = tiny.tokenizer.encode(segment.text)
    timeline = SpeakerTimeline([Turn(0, 3.1, "A"), Turn(0.9, 2.1, "B"), Turn(3.4, 4.5, "B")])
    parts = assign_speakers(segment, timeline, tiny.tokenizer)
    found = [(part.speaker, part.text, part.start, part.end) for part in parts]
    assert found == [("A", " So we go.", 0, 3), ("B", " Yes we do.", 3, 6)]
    assert all(tiny.tokenizer.decode(part.tokens) == part.text for part in parts)
    assert all(word.speaker == part.speaker for part in parts for word in part.words)
