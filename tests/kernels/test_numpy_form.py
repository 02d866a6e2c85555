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
