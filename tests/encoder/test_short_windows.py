import threading
from array import array
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.oracles import mel_of, openai_tiny
from tests.support import (
    THANKS,
    TRAIN,
    WEATHER,
    WEATHER_WORDS,
    CancelAfter,
    clip,
    join,
    noise,
    words,
)
from whisper_ane import Cancelled
from whisper_ane.audio.mel import encoder_frames
from whisper_ane.bundle.store import open_bundle
from whisper_ane.common.control import Control
from whisper_ane.encoder import short, shortcuts
from whisper_ane.encoder.cpu import CpuEncoder
from whisper_ane.kernels import Kernels, load_kernels
from whisper_ane.transcribe.window import Earlier, Window


def open_encoder(path, kernels="auto"):
    return CpuEncoder(open_bundle(path), load_kernels(kernels))


def encode(encoder, samples, is_short=True):
    frames = encoder_frames(len(samples)) if is_short else None
    return encoder.submit(mel_of(samples).numpy().T, Control(), frames)()


def text_of(model, window):
    return model.decode(replace(window, model=model.identity), language="en").text


@pytest.fixture
def mini(mini_path, home, monkeypatch):
    """Opens a random model whose check always passes. `checks` lists the checks that ran."""
    monkeypatch.setattr(shortcuts, "MAX_SHORT_DIVERGENCE", np.inf)
    check = CpuEncoder.check

    def counted(self, control):
        opener.checks.append(self)
        return check(self, control)

    def opener(kernels="auto"):
        return open_encoder(mini_path, kernels)

    opener.checks = []
    monkeypatch.setattr(CpuEncoder, "check", counted)
    return opener


@given(st.integers(0, 1500), st.integers(0, 300), st.sets(st.integers(0, 1499), max_size=9))
def test_a_plan_computes_the_audio_the_margin_and_the_sinks_once_each(frames, margin, sinks):
    expected = set(range(min(max(frames, 150) + margin, 1500))) | sinks
    assert short.ExtraFrames(margin, tuple(sinks)).positions(frames).tolist() == sorted(expected)


@pytest.mark.parametrize("gain", [0.05, 1, 4])
def test_levelling_undoes_a_change_of_volume(gain):
    changed, original = (mel_of(clip(THANKS) * each).numpy().T for each in (gain, 1))
    assert_allclose(short.level(changed), short.level(original), atol=1e-3)


@torch.no_grad()
@pytest.mark.parametrize("samples", [1, 319, 320, 321, 16_000])
def test_the_shortened_stem_equals_openai_whispers_whole_one(samples):
    encoder, gelu = openai_tiny().encoder, torch.nn.functional.gelu
    mel, frames = mel_of(noise(1, 0.1)[:samples]), encoder_frames(samples)
    positions = short.ExtraFrames(50, (700, 1498, 1499)).positions(frames)
    mel_frames, rows = short.stem_rows(positions, frames)
    whole, part = (
        gelu(encoder.conv2(gelu(encoder.conv1(x)))).T for x in (mel, mel[:, :mel_frames])
    )
    assert_allclose(part[rows], whole[positions.tolist()], atol=1e-4)


def test_for_the_stored_clip_a_short_window_is_the_full_one(mini, monkeypatch):
    monkeypatch.setattr(short, "STORED_RUNS", 1500 - short.STORED_FRAMES)  # so none is merged
    encoder, samples = mini("numpy"), short.sample_audio()[: 3 * 16_000]
    mel = short.level(mel_of(samples).numpy().T)
    found, exact = (encoder.submit(mel, Control(), frames)() for frames in (150, None))
    assert (found.is_short, exact.is_short) == (True, False)

    heads = encoder._network.dims.text_heads
    queries = np.random.default_rng(0).standard_normal((9, heads.number * heads.size), np.float32)
    attended = (
        Kernels().attend_audio(queries, w.layers[:1], array("i", [9]), heads, queries.copy())
        for w in (found, exact)
    )
    assert_allclose(*attended, atol=1e-4)


@pytest.mark.slow
def test_a_real_model_passes_the_check_and_hears_another_sentence(tiny):
    window = encode(tiny.engine.encoder, clip(WEATHER))
    assert window.is_short
    assert words(text_of(tiny, window)) == WEATHER_WORDS


@pytest.mark.parametrize("seconds", [0.1, 0.7, 1.5])
def test_a_clip_shorter_than_the_stored_one_does_not_hear_its_words(tiny, seconds):
    samples = np.resize(join(THANKS, 1), round(seconds * 16_000))
    text = text_of(tiny, encode(tiny.engine.encoder, samples))
    assert not set(words(text)) & {"train", "station", "seven"}


@pytest.mark.slow
def test_a_window_that_grew_is_read_as_one_that_was_encoded_at_once(tiny):
    engine, audio, grown = tiny.engine, join(TRAIN, WEATHER), None
    for length in [*range(8000, len(audio), 8000), len(audio)]:
        window = Window(0, audio[:length], is_final=False, earlier=Earlier(encoded=grown))
        grown = engine.submit_window(window, Control(), True)()
    found, exact = (tiny.decode(w, without_timestamps=True) for w in (grown, tiny.encode(audio)))
    assert grown.is_short and words(found.text) == words(exact.text)
    assert found.avg_logprob == pytest.approx(exact.avg_logprob, abs=0.05)


def test_the_check_refuses_padding_that_changes_what_the_decoder_reads(
    tiny_ggml, home, monkeypatch
):
    stored_mel = short.stored_mel
    monkeypatch.setattr(short, "stored_mel", lambda mel: stored_mel(mel)[::-1] + 1)
    assert not encode(open_encoder(tiny_ggml), clip(THANKS)).is_short


def test_a_nearly_full_window_is_exact_and_needs_no_check(mini):
    assert not encode(mini(), noise(25, 0.1)).is_short
    assert not mini.checks
    assert not encode(mini(), noise(23.5, 0.1)).is_short
    assert encode(mini(), noise(20, 0.1)).is_short


@pytest.mark.parametrize("limit", [np.inf, -1])
def test_the_check_is_paid_once_whatever_it_finds(mini, monkeypatch, limit):
    monkeypatch.setattr(shortcuts, "MAX_SHORT_DIVERGENCE", limit)
    first, second = (encode(mini(), clip(THANKS)) for _ in range(2))
    assert len(mini.checks) == 1
    assert first.is_short == second.is_short == (limit > 0)
    assert_array_equal(first.layers, second.layers)


def test_threads_share_one_check(mini):
    encoder = mini()
    threads = [threading.Thread(target=encoder.shortcuts, args=[Control()]) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(mini.checks) == 1


def test_a_cancelled_check_saves_nothing_and_runs_again(mini, home):
    encoder = mini()
    with pytest.raises(Cancelled):
        encoder.shortcuts(Control(cancel=CancelAfter(2)))
    assert not list(home.rglob("*.*"))
    assert encoder.shortcuts(Control())


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("self_attention.npy", lambda data: data[:5000] + bytes(100) + data[5100:]),
        ("cross_attention.npy", lambda data: data[:-1]),
        ("cross_attention.npy", lambda data: b""),
        ("check.json", lambda data: data.replace(b'"margin":50', b'"margin":10')),
        ("check.json", lambda data: b"[]"),
    ],
)
def test_damaged_padding_is_computed_again(mini, home, name, damage):
    before = encode(mini(), clip(THANKS))
    (path,) = home.rglob(name)
    path.write_bytes(damage(path.read_bytes()))
    for _ in range(2):
        assert_array_equal(encode(mini(), clip(THANKS)).layers, before.layers)
    assert len(mini.checks) == 2


def test_a_home_that_cannot_be_written_only_costs_time(mini, home, caplog):
    home.write_text("a file in the folder's place")
    assert encode(mini(), clip(THANKS)).is_short
    assert "prepared again at the next start" in caplog.text
