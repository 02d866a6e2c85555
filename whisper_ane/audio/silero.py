"""The Silero VAD network (v6.2, 16 kHz), run on our kernels.

Its makers' runtimes take one chunk at a time, which is slower than all the rest of a
transcription. Here only the LSTM is sequential.
"""

import zipfile
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whisper_ane.audio import silero_weights
from whisper_ane.common.errors import ModelError
from whisper_ane.kernels import Kernels
from whisper_ane.kernels.operands import Activation, Floats

CHUNK = 512  # samples per probability
CONTEXT = 64  # samples from before each chunk that the network also hears
HIDDEN = 128  # the LSTM's width: a stream's state is zeros of shape [2, HIDDEN] at its start

_FFT_SIZE = 256
_BINS = _FFT_SIZE // 2 + 1
_STRIDES = (1, 2, 2, 1)
_KERNEL_SIZE = 3
_WIDTH_STEP = 16  # the kernels take widths that are a multiple of this


def _read_tensors(path: Path) -> dict[str, Floats]:
    try:
        with np.load(path) as archive:
            return dict(archive)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ModelError(
            f"Silero VAD's weights, {path}, are missing or damaged. Install whisper-ane again, "
            "or turn speech detection off with --no-vad."
        ) from error


class Silero:
    def __init__(self, kernels: Kernels) -> None:
        self._kernels = kernels
        tensors = _read_tensors(silero_weights.WEIGHTS)
        self._window = tensors["stft.forward_basis_buffer"][0, 0]  # the basis at frequency 0
        self._convolutions = []
        for index in range(len(_STRIDES)):
            name = f"encoder.{index}.reparam_conv"
            weight = tensors[f"{name}.weight"].transpose(0, 2, 1)
            weight = np.pad(weight, [(0, 0), (0, 0), (0, -weight.shape[2] % _WIDTH_STEP)])
            weight, bias = weight.reshape(len(weight), -1), tensors[f"{name}.bias"]
            self._convolutions.append(kernels.layer(weight, bias=bias, activation=Activation.RELU))
        bias = tensors["decoder.rnn.bias_ih"] + tensors["decoder.rnn.bias_hh"]
        self._input_gates = kernels.layer(tensors["decoder.rnn.weight_ih"], bias=bias)
        self._recurrent_weight = tensors["decoder.rnn.weight_hh"].T.copy()
        self._output_weight = tensors["decoder.decoder.2.weight"].ravel()
        self._output_bias = tensors["decoder.decoder.2.bias"]

    def __call__(self, chunks: Floats, state: Floats) -> Floats:
        """The probability of speech in each row of CONTEXT + CHUNK samples. Updates `state`."""
        features = self._encode(self._magnitudes(chunks))
        gates = self._kernels.project(features, self._input_gates)
        hidden = self._kernels.lstm(gates, self._recurrent_weight, state)
        logits = (np.maximum(hidden, 0) * self._output_weight).sum(axis=1) + self._output_bias
        return 0.5 + 0.5 * np.tanh(0.5 * logits)  # the sigmoid, in a form that cannot overflow

    def _magnitudes(self, chunks: Floats) -> Floats:
        """The short-time Fourier transform, as [chunk, frame, bin]."""
        padded = np.pad(np.asarray(chunks, np.float32), [(0, 0), (0, CONTEXT)], mode="reflect")
        in_chunk = np.arange(0, padded.shape[1] - _FFT_SIZE + 1, _FFT_SIZE // 2)
        starts = np.add.outer(np.arange(0, padded.size, padded.shape[1]), in_chunk).ravel()
        power = np.empty((len(starts), _BINS), np.float32)
        self._kernels.power_spectra(padded.ravel(), starts, self._window, power)
        return np.sqrt(power, out=power).reshape(len(chunks), -1, _BINS)

    def _encode(self, x: Floats) -> Floats:
        """Four convolutions over the frames, each as one product. They leave one frame a chunk."""
        count = len(x)
        for layer, stride in zip(self._convolutions, _STRIDES, strict=True):
            channels = layer.width // _KERNEL_SIZE
            padded = np.zeros((count, x.shape[1] + 2, channels), np.float32)
            padded[:, 1:-1, : x.shape[2]] = x
            patches = sliding_window_view(padded.reshape(count, -1), layer.width, axis=1)
            patches = patches[:, :: stride * channels].reshape(-1, layer.width)
            x = self._kernels.project(patches, layer).reshape(count, -1, layer.outputs)
        return x[:, 0]
