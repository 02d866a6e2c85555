"""Clustering, naming and the labelling of words, on made-up voices."""

import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.output.helpers import segment, spoken
from tests.support import silence
from whisper_ane import Word
from whisper_ane.audio.buffer import AudioBuffer
from whisper_ane.common.control import Control
from whisper_ane.speakers.clustering import label_pieces, unit, voiceprint
from whisper_ane.speakers.pieces import Piece, Run
from whisper_ane.speakers.recognition import label_and_name
from whisper_ane.speakers.segmentation import HOP_FRAMES, frame_at
from whisper_ane.speakers.turns import Diarization
from whisper_ane.transcribe.speakers import SegmentLabeller, _with_openings

FRAMES = 89  # 1.5 s
VOICES = unit(np.random.default_rng(100).standard_normal((40, 192)))


def pieces_by(people, seed=0, likeness=0.0):
    """`likeness` is the share that all the voices have in common, as from one microphone."""
    voices = np.sqrt(1 - likeness) * VOICES[people] + np.sqrt(likeness) * VOICES[-1]
    noise = unit(np.random.default_rng(seed).standard_normal(voices.shape))
    return [
        Piece(n * FRAMES // HOP_FRAMES, 0, n * FRAMES, (n + 1) * FRAMES, FRAMES, embedding)
        for n, embedding in enumerate(unit(voices + 0.8 * noise).astype(np.float16))
    ]


def labels_of(pieces, fewest=None, most=None):
    return label_pieces(pieces, fewest, most, Control())


def is_one_to_one(people, labels):
    return len(set(zip(people, labels, strict=True))) == len(set(people)) == len(set(labels))


@settings(derandomize=True, max_examples=40)
@given(st.lists(st.integers(0, 7), min_size=1, max_size=30), st.integers(0, 99), st.floats(0, 0.45))
def test_each_person_gets_one_label_however_late_they_return(turns, seed, likeness):
    people = np.repeat(turns, 4)
    assert is_one_to_one(people, labels_of(pieces_by(people, seed, likeness)))


def test_people_who_share_a_microphone_are_told_apart():
    people = np.repeat([0, 1] * 8, 4)
    assert is_one_to_one(people, labels_of(pieces_by(people, likeness=0.65)))


@pytest.mark.parametrize(("heard_as", "count"), [((0, 1), 2), ((0, 0), 1)])
def test_the_segmentation_decides_a_close_call(heard_as, count):
    people = np.repeat([0, 1] * 20, 2)
    pieces = pieces_by(people, likeness=0.75)
    runs = [Run(heard_as[who], p.start, p.stop) for who, p in zip(people, pieces, strict=True)]
    pieces = [
        piece._replace(voice=runs[n].voice, context=tuple(runs[max(0, n - 2) : n + 3]))
        for n, piece in enumerate(pieces)
    ]
    assert len(set(labels_of(pieces))) == count


def test_a_cluster_of_one_person_s_fillers_is_no_speaker_however_long_the_recording():
    people = np.tile([0] * 8 + [1] * 8 + [2], 60)
    pieces = pieces_by(np.minimum(people, 1))
    random, um = np.random.default_rng(1), VOICES[9] - VOICES[9] @ VOICES[1] * VOICES[1]
    for at in np.flatnonzero(people == 2):  # a second, in which "um" is as strong as the voice
        sound = unit(VOICES[1] + unit(um) + 1.7 * unit(random.standard_normal(192)))
        pieces[at] = pieces[at]._replace(alone=2 * FRAMES // 3, embedding=sound)
    assert len(set(labels_of(pieces))) == 2


def test_three_seconds_in_an_hour_get_a_label_and_memory_stays_in_proportion():
    peaks = []
    for turns in (60, 600):
        people = np.r_[np.repeat(np.arange(turns) % 5, 6), 9, 9]
        pieces = pieces_by(people)
        labels_of(pieces[:9])  # imports SciPy
        tracemalloc.start()
        labels = labels_of(pieces)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert is_one_to_one(people, labels)
    assert peaks[1] < 10 * peaks[0]


@pytest.mark.parametrize(
    ("fewest", "most", "count"), [(5, None, 5), (None, 2, 2), (2, 4, 3), (99, None, 24)]
)
def test_the_count_keeps_to_its_limits(fewest, most, count):
    pieces = pieces_by(np.repeat([2, 0, 1, 2], 6))
    turns = Diarization(pieces, labels_of(pieces, fewest, most), {}).turns()
    in_order = list(dict.fromkeys(turn.speaker for turn in turns))
    assert in_order == [f"SPEAKER_{number:02}" for number in range(count)]


def test_pieces_that_are_exactly_alike_keep_to_the_limits_too():
    pieces = pieces_by([0] * 6)
    pieces = [piece._replace(embedding=pieces[0].embedding) for piece in pieces]
    assert [len(set(labels_of(pieces, fewest))) for fewest in (None, 3)] == [1, 3]


def test_a_journal_s_piece_is_read_with_or_without_its_context():
    piece = pieces_by([0])[0]._replace(context=(Run(0, 0, 99), Run(2, 120, 300)))
    stored = json.loads(json.dumps(piece.to_json()))
    assert Piece.from_json(stored).to_json() == piece.to_json()
    assert Piece.from_json(stored[:6]).to_json() == stored[:6]
    with pytest.raises(ValueError, match="not a piece"):
        Piece.from_json([0, 7, *stored[2:]])


@pytest.mark.parametrize("likeness", [0, 0.6])
def test_known_people_get_their_names_and_strangers_get_numbers(likeness):
    known = {f"P{who}": voiceprint(pieces_by([who] * 8, who, likeness)) for who in range(1, 6)}
    pieces = pieces_by(np.repeat([7, 2, 8, 5], 12), 99, likeness)
    turns = Diarization(pieces, *label_and_name(pieces, known, None, None, Control())).turns()
    assert [turn.speaker for turn in turns] == ["SPEAKER_00", "P2", "SPEAKER_01", "P5"]


@pytest.mark.parametrize("people", [[0, 1], [0, 0]])
def test_known_voices_part_two_people_who_sound_alike_but_never_split_one(people):
    known = {f"P{who}": voiceprint(pieces_by([who] * 30, who, 0.85)) for who in (0, 1)}
    pieces = pieces_by(np.repeat(people, 12), 99, 0.85)
    assert set(labels_of(pieces)) == {0}
    labels, names = label_and_name(pieces, known, None, None, Control())
    assert [names[label] for label in labels] == [f"P{who}" for who in np.repeat(people, 12)]


def labelled(segments, tokenizer, turns, sounds_like=None):
    """Each turn is a start, an end and 0 for A or 1 for B. Embeddings tell nothing unless asked."""
    pieces = [Piece(0, who, frame_at(a), frame_at(b), FRAMES, VOICES[who]) for a, b, who in turns]
    diarization = Diarization(pieces, [who for *_, who in turns], dict(enumerate("AB")))
    embedding = np.zeros(192) if sounds_like is None else VOICES[sounds_like]
    audio = AudioBuffer(iter([silence(10)]), Control())
    for each in segments:
        each.tokens = tokenizer.encode(each.text)
    parts = SegmentLabeller(diarization, audio, lambda _: embedding).label(segments, tokenizer)
    assert all(tokenizer.decode(part.tokens) == part.text for part in parts)
    assert all(word.speaker == part.speaker for part in parts for word in part.words)
    return parts, diarization.turns()


def test_a_segment_splits_where_the_speaker_changes_but_not_for_an_interjection(tiny):
    (whole,) = spoken("So we go. Yes we do.", 1).segments
    parts, _ = labelled([whole], tiny.tokenizer, [(0, 3.1, 0), (0.9, 2.1, 1), (3.4, 4.5, 1)])
    found = [(part.speaker, part.text, part.start, part.end) for part in parts]
    assert found == [("A", " So we go.", 0, 3), ("B", " Yes we do.", 3, 6)]


def test_a_short_answer_that_the_segmentation_missed_goes_by_its_own_sound(tiny):
    (whole,) = spoken("Have you had any fever or chills? No.", 0.5).segments
    parts, turns = labelled([whole], tiny.tokenizer, [(0, 4, 0), (6, 9, 1)], sounds_like=1)
    assert [(part.speaker, part.text) for part in parts][1:] == [("B", " No.")]
    assert [(turn.speaker, round(turn.start, 1)) for turn in turns] == [
        ("A", 0),
        ("B", 3.5),
        ("B", 6),
    ]


def test_a_reply_after_a_full_stop_and_a_pause_needs_no_capital(tiny):
    words = [Word(text, at, at + 1, 1) for at, text in enumerate([" It", " is", " ten."])]
    whole = segment(" It is ten. yes", 0, 4.3, [*words, Word(" yes", 4, 4.3, 1)])
    parts, _ = labelled([whole], tiny.tokenizer, [(0, 3, 0), (4, 4.3, 1)])
    assert [(part.speaker, part.text) for part in parts] == [("A", " It is ten."), ("B", " yes")]


def test_a_first_word_that_a_pause_parts_from_its_sentence_stays_with_it(tiny):
    segments = [segment(" What", 1, 1.4, [Word(" What", 1, 1.4, 1)])]
    words = [Word(text, 3 + at, 4 + at, 1) for at, text in enumerate([" time", " suits?"])]
    segments += [
        segment(" time suits?", 3, 5, words),
        segment(" Ten", 7, 8, [Word(" Ten", 7, 8, 1)]),
    ]
    groups = list(_with_openings(segments))
    assert groups == [segments[:2], segments[2:]]
    parts, _ = labelled(groups[0], tiny.tokenizer, [(1, 1.4, 1), (3, 5, 0)])
    assert [part.speaker for part in parts] == ["A", "A"]


@pytest.mark.parametrize("number", [(" 9", ".30"), (" 9.", "30"), (" 9", ":30"), (" 1", ",000")])
def test_a_number_has_one_speaker(tiny, number):
    texts = [" We", " meet", " at", *number, " Yes", " that", " suits", " me."]
    words = [Word(text, at, at + 1, 1) for at, text in enumerate(texts)]
    whole = segment("".join(texts), 0, 9, words)
    parts, _ = labelled([whole], tiny.tokenizer, [(0, 4, 0), (4, 9, 1)])
    assert len(parts) == 2 and any("".join(number) in part.text for part in parts)
