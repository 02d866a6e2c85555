"""Batches that span files."""

from itertools import count, islice

from tests.support import THANKS, TRAIN, WEATHER, join, silence
from whisper_ane import AudioError
from whisper_ane.decoder.decoding import BatchDecoder


def test_many_equal_one_after_another_and_a_bad_one_stops_nothing(tiny, tmp_path, monkeypatch):
    (tmp_path / "broken.mp3").write_bytes(b"not audio")
    good = [TRAIN, silence(2), join(WEATHER, 5, TRAIN), THANKS, WEATHER]
    expected = [tiny.transcribe(audio, word_timestamps=True) for audio in good]
    inputs = [*good[:2], tmp_path / "broken.mp3", *good[2:], tmp_path / "missing.wav"]
    batches, run = [], BatchDecoder.run
    monkeypatch.setattr(
        BatchDecoder, "run", lambda s, r, *a: batches.append(len(r)) or run(s, r, *a)
    )

    sources, outcomes = zip(*tiny.transcribe_many(inputs, word_timestamps=True), strict=True)
    assert all(source is given for source, given in zip(sources, inputs, strict=True))
    assert [each for each in outcomes if not isinstance(each, AudioError)] == expected
    assert "broken.mp3" in str(outcomes[2]) and "missing.wav" in str(outcomes[-1])
    assert max(batches) >= 4


def test_an_endless_supply_is_read_only_a_little_ahead(tiny):
    taken = count()
    inputs = (THANKS for _ in taken)
    assert len(list(islice(tiny.transcribe_many(inputs, batch_size=2), 5))) == 5
    assert next(taken) <= 5 + 2 * 2
