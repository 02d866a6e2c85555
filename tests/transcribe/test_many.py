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


def test_an_encoder_that_works_ahead_has_each_file_s_next_window_during_a_batch(tiny, monkeypatch):
    encoder, run, batches, waits = tiny.engine.encoder, BatchDecoder.run, [], []
    submit = encoder.submit

    def submit_and_count(*given):
        pending, submitted = submit(*given), len(batches)
        return lambda: waits.append(len(batches) - submitted) or pending()

    monkeypatch.setattr(encoder, "works_ahead", True)
    monkeypatch.setattr(encoder, "submit", submit_and_count)
    monkeypatch.setattr(BatchDecoder, "run", lambda *given: batches.append(1) or run(*given))
    audio = join(TRAIN, 6, WEATHER, 6, TRAIN, 6, WEATHER)
    list(tiny.transcribe_many([audio] * 3, language="en", batch_size=3))
    assert waits[-12:] == [0] * 3 + [1] * 9
