from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.oracles import mel_of, openai_tiny
from tests.support import THANKS, TRAIN, WEATHER, clip, join, words
from whisper_ane.audio.mel import encoder_frames
from whisper_ane.bundle.store import open_bundle
from whisper_ane.common.control import Control
from whisper_ane.decoder.sample_text import divergence
from whisper_ane.encoder import shortcuts
from whisper_ane.encoder.cpu import CpuEncoder
from whisper_ane.kernels import load_kernels

pytestmark = pytest.mark.slow


def encode(model, samples, is_short=False):
    frames = encoder_frames(len(samples)) if is_short else None
    window = model.engine.encoder.submit(mel_of(samples).numpy().T, Control(), frames, True)()
    return replace(window, model=model.identity)


def frames_left(sizes, begin, end):
    """The share that is left between those seconds."""
    return np.repeat(1 / np.maximum(sizes, 1), sizes)[round(50 * begin) : round(50 * end)].mean()


@torch.no_grad()
def test_a_merged_window_is_openai_whispers_with_each_run_repeated(tiny):
    window, oracle = encode(tiny, clip(TRAIN)), openai_tiny()
    sizes = torch.tensor(window.sizes, dtype=torch.long)

    def repeat_means(_, inputs):
        means = torch.stack([run.mean(0) for run in inputs[0][0].split(sizes.tolist())])
        return means.repeat_interleave(sizes, 0)[None]

    text = tiny.decode(window, language="en", without_timestamps=True).tokens
    start = tiny.tokenizer.start_tokens("en", "transcribe")
    tokens = [*start, tiny.tokenizer.special.no_timestamps, *text]
    layer = tiny.engine.encoder.shortcuts(Control()).merging.layer
    with oracle.encoder.blocks[layer].register_forward_pre_hook(repeat_means):
        expected = oracle(mel_of(clip(TRAIN))[None], torch.tensor([tokens]))[0].log_softmax(1)

    network = tiny.engine.decoder.network
    logits = network.logits(network.forward([tokens], network.new_cache([window], len(tokens))))
    found = torch.tensor(logits).log_softmax(1)
    assert len(sizes) < 750
    assert divergence(expected[len(start) :].numpy(), found[len(start) :].numpy()) < 0.002


@pytest.mark.parametrize("is_short", [False, True])
def test_speech_keeps_most_of_its_frames_and_a_pause_loses_them(tiny, is_short):
    sizes = encode(tiny, join(TRAIN, 4, WEATHER), is_short).sizes
    assert 0.6 < frames_left(sizes, 0, 4.5) < 0.95
    assert frames_left(sizes, 5.5, 9) < 0.4


def test_one_sentence_keeps_all_of_its_frames(tiny):
    sizes = encode(tiny, clip(THANKS), is_short=True).sizes
    assert frames_left(sizes, 0, len(clip(THANKS)) / 16_000) == 1
    assert sizes.max() > 1


def test_words_after_pauses_keep_their_times(tiny):
    audio = join(TRAIN, 2, WEATHER, 2.5, TRAIN, 1, WEATHER)
    merged, exact = (
        tiny.transcribe(
            audio, language="en", word_timestamps=True, short_windows=False, merge_frames=merge
        )
        for merge in (True, False)
    )
    assert words(merged.text) == words(exact.text)
    found, expected = ([w.start for s in r.segments for w in s.words] for r in (merged, exact))
    assert found != expected and found == pytest.approx(expected, abs=0.1)
    assert np.mean(np.abs(np.subtract(found, expected))) < 0.02


def test_a_model_that_merging_harms_runs_exactly(tiny_ggml, home, monkeypatch):
    monkeypatch.setattr(shortcuts, "MERGING_CANDIDATES", [(0, 0.15)])
    encoder = CpuEncoder(open_bundle(tiny_ggml), load_kernels())
    assert encoder.submit(mel_of(clip(THANKS)).numpy().T, Control(), merge=True)().is_exact
    assert encoder.shortcuts(Control()).stored
