"""The decoder against openai-whisper's, with real weights."""

from itertools import pairwise

import numpy as np
import pytest
import torch
import whisper
from numpy.testing import assert_allclose

from tests.oracles import mel_of, openai_tiny
from tests.support import TRAIN, WEATHER, clip, join, recordings
from whisper_ane import OptionError, load_audio
from whisper_ane.common.control import Control
from whisper_ane.decoder.decoding import BatchDecoder, Request
from whisper_ane.decoder.options import SearchOptions
from whisper_ane.decoder.task import DecodingTask

AUDIO = join(TRAIN, 1, WEATHER)


@pytest.fixture(scope="module")
def features():
    with torch.no_grad():
        return openai_tiny().encoder(mel_of(AUDIO)[None])


@pytest.fixture(scope="module")
def exact_window(exact_tiny):
    return exact_tiny.encode(AUDIO)


@pytest.fixture(scope="module")
def window(tiny):
    return tiny.encode(AUDIO)


@pytest.fixture
def passes(tiny, monkeypatch):
    """How many tokens each forward pass took."""
    network, counts = tiny.engine.decoder.network, []
    forward = network.forward
    monkeypatch.setattr(
        network,
        "forward",
        lambda rows, *rest: counts.append(sum(map(len, rows))) or forward(rows, *rest),
    )
    return counts


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"language": "de"},
        {"language": "fr", "task": "translate", "sample_len": 20},
        {"without_timestamps": True},
        {"prompt": "ALL IN CAPITALS, IF YOU PLEASE."},
        {"prefix": "The morning", "without_timestamps": True},
        {"suppress_tokens": "-1,11,13"},
        {"suppress_tokens": "", "suppress_blank": False, "max_initial_timestamp": None},
        {"beam_size": 5},
        {"beam_size": 3, "patience": 2.0, "length_penalty": 0.6},
    ],
    ids=str,
)
def test_tokens_equal_whisper_decode(exact_tiny, exact_window, features, options):
    (expected,) = whisper.decode(openai_tiny(), features, fp16=False, **options)
    found = exact_tiny.decode(exact_window, **options)
    assert (found.tokens, found.text, found.language) == (
        expected.tokens,
        expected.text,
        expected.language,
    )
    for figure in ("avg_logprob", "no_speech_prob", "compression_ratio"):
        assert getattr(found, figure) == pytest.approx(getattr(expected, figure), abs=2e-3)


@pytest.mark.parametrize(
    "name",
    [
        "long",
        "languages",
        *(pytest.param(s, marks=pytest.mark.lengthy) for s in ("clean", "other")),
    ],
)
def test_tokens_equal_whisper_decode_on_real_speech(exact_tiny, name):
    for item in recordings(name)[::45]:
        samples = load_audio(item.path)[:480_000]
        expected = whisper.decode(openai_tiny(), mel_of(samples), fp16=False)
        assert exact_tiny.decode(exact_tiny.encode(samples)).tokens == expected.tokens


def test_logits(exact_tiny, exact_window, tiny, window, features):
    tokens = [50258, 50259, 50359, *exact_tiny.decode(exact_window).tokens]
    with torch.no_grad():
        expected = openai_tiny().decoder(torch.tensor([tokens]), features)[0]

    def logits(model, window):
        network = model.engine.decoder.network
        return network.logits(network.forward([tokens], network.new_cache([window], len(tokens))))

    assert_allclose(logits(exact_tiny, exact_window), expected, atol=0.01)
    quantized = torch.tensor(logits(tiny, window)).log_softmax(1)
    assert torch.nn.functional.kl_div(quantized, expected.softmax(1), reduction="batchmean") < 0.01


def test_language_probabilities(exact_tiny, exact_window, features):
    _, (expected,) = openai_tiny().detect_language(features)
    assert exact_tiny.detect_language(exact_window) == ("en", pytest.approx(expected, abs=1e-4))
    assert set(exact_tiny.detect_language(exact_window, language=["de", "French"])[1]) == {
        "de",
        "fr",
    }


def test_a_223_token_prompt_takes_one_pass(tiny, window, passes):
    tiny.decode(window, language="en", prompt=list(range(1000, 1223)), sample_len=4)
    assert passes == [1 + 223 + 3, 1, 1, 1]


def test_a_draft_is_checked_in_one_pass_and_changes_nothing(tiny, window, passes):
    decoding = BatchDecoder(tiny.engine.decoder, SearchOptions(), Control())
    (plain,) = decoding.run([Request(window, "en")])
    passes.clear()
    assert decoding.run([Request(window, "en", draft=plain.tokens)]) == [plain]
    assert len(passes) == 1
    assert decoding.run([Request(window, "en", draft=[*plain.tokens[:5], 999, 998])]) == [plain]


def test_a_repeated_timestamp_costs_no_pass_and_changes_nothing(tiny, passes, monkeypatch):
    window = tiny.encode(join(*[WEATHER, 1] * 3))

    def decode(sample_len=None):
        passes.clear()
        return tiny.decode(window, language="en", sample_len=sample_len), len(passes)

    drafted, fewer = decode()
    repeats = [n for n, pair in enumerate(pairwise(drafted.tokens), 1) if pair[0] == pair[1]]
    limits = range(repeats[0], repeats[0] + 3)
    cut_short = [decode(limit)[0] for limit in limits]
    monkeypatch.setattr(DecodingTask, "_repeated_timestamp", lambda self: ())
    assert decode() == (drafted, fewer + len(repeats))
    assert [decode(limit)[0] for limit in limits] == cut_short


@pytest.mark.parametrize(
    ("options", "temperature"), [({}, 0), ({"beam_size": 3}, 0), ({"best_of": 3}, 0.6)]
)
def test_a_batch_gives_exactly_the_unbatched_results(tiny, window, options, temperature):
    decoding = BatchDecoder(tiny.engine.decoder, SearchOptions(**options), Control())
    requests = [
        Request(window, "en"),
        Request(tiny.encode(clip(WEATHER)), "en", [500, 600], start=9),
        Request(window, "de"),
    ]
    assert decoding.run(requests, temperature) == [
        decoding.run([r], temperature)[0] for r in requests
    ]


def test_sampling_is_seeded_and_best_of_helps(tiny, window):
    def sample(**options):
        return tiny.decode(window, language="en", temperature=1.0, sample_len=30, **options)

    assert sample(seed=1) == sample(seed=1) != sample(seed=2)
    single, best = (
        np.mean([sample(seed=s, best_of=n).avg_logprob for s in range(5)]) for n in (1, 8)
    )
    assert best > single


def test_a_long_prompt_keeps_its_end_and_says_so(tiny, window, passes, caplog):
    tiny.decode(window, language="en", prompt="word " * 300, sample_len=1)
    assert passes == [1 + 223 + 3]
    assert "only the last 223" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"beamsize": 5}, "Use beam_size"),
        ({"prefix": "word " * 300}, "prefix has 300 tokens"),
        ({"beam_size": 0}, "beam_size cannot be 0"),
        ({"language": "Klingon"}, "Klingon"),
        ({"language": "yue"}, "does not know"),
        ({"patience": 2}, "Give beam_size too"),
        ({"prompt": [10**6]}, "vocabulary"),
        ({"suppress_tokens": range(51865)}, "Suppress fewer"),
    ],
)
def test_wrong_options_say_what_to_do(tiny, window, options, message):
    with pytest.raises(OptionError, match=message):
        tiny.decode(window, **options)
