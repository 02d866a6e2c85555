"""The NumPy form, which is the other forms' oracle, against torch."""

from array import array

import numpy as np
import torch
from numpy.testing import assert_allclose
from torch.nn import functional

from whisper_ane.kernels import Kernels
from whisper_ane.kernels.numpy_form import gelu
from whisper_ane.kernels.operands import Heads

NUMPY = Kernels()


def test_gelu():
    x = torch.linspace(-30, 30, 5001)
    assert_allclose(gelu(x.numpy()), functional.gelu(x), atol=3e-6)


def test_attend_text_is_causal_attention():
    qkv = torch.randn(9, 3, 2, 32, generator=torch.manual_seed(0))
    expected = functional.scaled_dot_product_attention(*qkv.permute(1, 2, 0, 3), is_causal=True)
    cache, out = np.zeros((2, 9, 2, 32), np.float32), np.empty((9, 64), np.float32)
    NUMPY.attend_text(
        qkv.flatten(1).numpy(), cache, (array("i", range(9)),), array("i", [9]), Heads(2, 32), out
    )
    assert_allclose(out, expected.transpose(0, 1).flatten(1), atol=1e-5)


@torch.no_grad()
def test_lstm():
    torch.manual_seed(0)
    lstm, x = torch.nn.LSTM(8, 32, bias=False), torch.randn(7, 8)
    gates, recurrent = (x @ lstm.weight_ih_l0.T).numpy(), lstm.weight_hh_l0.T.numpy()
    assert_allclose(
        NUMPY.lstm(gates, recurrent, np.zeros((2, 32), np.float32)), lstm(x)[0], atol=1e-5
    )


def test_each_merge_adds_the_least_to_the_squared_error():
    x = np.random.default_rng(0).standard_normal((20, 16), np.float32).cumsum(0)
    directions = functional.normalize(functional.layer_norm(torch.tensor(x), [16]), dim=1).numpy()

    def error(cuts):
        return sum(np.square(run - run.mean(0)).sum() for run in np.split(directions, sorted(cuts)))

    cuts = set(range(1, len(x)))
    while len(cuts) > 3:
        joined = min((cuts - {cut} for cut in cuts), key=error)
        cost, cuts = error(joined) - error(cuts), joined
        means, sizes = NUMPY.merge_frames(x, np.inf, len(cuts) + 1, longest=20)
        assert sizes.cumsum()[:-1].tolist() == sorted(cuts)
        assert_allclose(means, [run.mean(0) for run in np.split(x, sorted(cuts))], atol=1e-5)
        assert len(NUMPY.merge_frames(x, 0.99 * cost, longest=20)[1]) > len(sizes)


def test_a_size_weighs_as_that_many_copies():
    keys, values, queries = torch.randn(3, 6, 32, generator=torch.manual_seed(0))
    sizes, heads = np.int32([1, 3, 0, 8, 2, 1]), Heads(1, 32)
    window = np.empty(NUMPY.window_bytes(heads, 6), np.uint8)
    NUMPY.pack_window(keys.numpy(), values.numpy(), heads, window, sizes)
    keys, values = (each.repeat_interleave(torch.tensor(sizes), 0) for each in (keys, values))

    out = np.empty((6, 32), np.float32)
    NUMPY.attend_audio(queries.numpy(), (window,), array("i", [6]), heads, out)
    assert_allclose(out, functional.scaled_dot_product_attention(queries, keys, values), atol=1e-5)
    weights = np.zeros((6, 10), np.float32)
    NUMPY.add_attention(queries.numpy(), window, heads, 0, sizes, 2, weights)
    assert_allclose(weights, (queries @ keys[:12].T / 32**0.5).softmax(1)[:, 2:], atol=1e-5)
