"""The Silero VAD network (v6.2, 16 kHz), run on our kernels.

Its makers' runtimes take one chunk at a time, which is slower than all the rest of a
transcription. Here only the LSTM is sequential.
"""

import zipfile
from pathlib import Path

import numpy as np

from whisper_ane.audio import silero_weights
from whisper_ane.common.errors import ModelError
from whisper_ane.kernels import Kernels
from whisper_ane.kernels.operands import Activation, Floats, Linear

CHUNK = 512  # samples per probability
CONTEXT = 64  # samples from before each chunk that the network also hears
HIDDEN = 128  # the LSTM's width: a stream's state is zeros of shape [2, HIDDEN] at its start

_FFT_SIZE, _FRAMES = 256, 4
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
        self._convolutions, frames = [], _FRAMES
        for index, stride in enumerate(_STRIDES):
            name = f"encoder.{index}.reparam_conv"
            weight, bias = tensors[f"{name}.weight"], tensors[f"{name}.bias"]
            centres = range(0, frames, stride)
            self._convolutions.append([_taps(kernels, weight, bias, at, frames) for at in centres])
            frames = len(centres)
        bias = tensors["decoder.rnn.bias_ih"] + tensors["decoder.rnn.bias_hh"]
        self._input_gates = kernels.layer(tensors["decoder.rnn.weight_ih"], bias=bias)
        self._recurrent_weight = kernels.recurrent(tensors["decoder.rnn.weight_hh"].T)
        self._output_weight = tensors["decoder.decoder.2.weight"].ravel()
        self._output_bias = tensors["decoder.decoder.2.bias"]

    def __call__(self, chunks: Floats, state: Floats) -> Floats:
        """The probability of speech in each row of CONTEXT + CHUNK samples. Updates `state`."""
        return self.probabilities(self.gates(chunks), state)

    def gates(self, chunks: Floats) -> Floats:
        """Each chunk's input to the LSTM, which no other chunk affects."""
        return self._kernels.project(self._encode(self._magnitudes(chunks)), self._input_gates)

    def probabilities(self, gates: Floats, state: Floats) -> Floats:
        hidden = self._kernels.lstm(gates, self._recurrent_weight, state)
        logits = np.einsum("ch,h->c", np.maximum(hidden, 0), self._output_weight)
        logits += self._output_bias
        return 0.5 + 0.5 * np.tanh(0.5 * logits)  # the sigmoid, in a form that cannot overflow

    def _magnitudes(self, chunks: Floats) -> Floats:
        """The short-time Fourier transform, as [chunk, frame * bin]."""
        padded = np.pad(np.asarray(chunks, np.float32), [(0, 0), (0, CONTEXT)], mode="reflect")
        in_chunk = np.arange(_FRAMES) * _FFT_SIZE // 2
        starts = np.add.outer(np.arange(0, padded.size, padded.shape[1]), in_chunk).ravel()
        power = np.empty((len(starts), _BINS), np.float32)
        self._kernels.power_spectra(padded.ravel(), starts, self._window, power)
        return np.sqrt(power, out=power).reshape(len(chunks), -1)

    def _encode(self, x: Floats) -> Floats:
        """Four convolutions over the frames. They leave one frame a chunk."""
        for frames in self._convolutions:
            x = np.hstack([self._kernels.project(x[:, read], layer) for read, layer in frames])
        return x


def _taps(
    kernels: Kernels, weight: Floats, bias: Floats, centre: int, frames: int
) -> tuple[slice, Linear]:
    """One frame of a convolution as a product: the columns that it reads, and its layer.

    A quarter of the taps would fall on padding, so they are left out.
    """
    outputs, channels, _ = weight.shape
    dense = np.zeros((outputs, frames + 2, channels), np.float32)
    dense[:, centre : centre + _KERNEL_SIZE] = weight.transpose(0, 2, 1)
    first, stop = max(0, centre - 1) * channels, min(frames, centre + 2) * channels
    spare = (first - stop) % _WIDTH_STEP
    read = slice(first - spare, stop) if first else slice(0, stop + spare)
    matrix = dense[:, 1:-1].reshape(outputs, -1)[:, read]
    return read, kernels.layer(matrix, bias=bias, activation=Activation.RELU)
