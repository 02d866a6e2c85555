"""Making speech audible: rumble is filtered out, and quiet voices are raised.

Audio without either fault passes unchanged, because the model does best on what it was trained on.
"""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.silero import CHUNK
from whisper_ane.kernels.operands import Array, Floats

FILTER_SAMPLES = 2048  # the high-pass filter forgets a sample after this many
_CUTOFF, _ORDER = 150, 8  # Hz; Butterworth. Speech is understood without its lowest harmonic.
_RUMBLE_BLOCK = 64  # means of this many samples keep what is below about 110 Hz
_RUMBLE_SHARE = 0.6  # of all power. A deep voice has less than half there.

LEVEL, MAX_GAIN = 0.25, 1000.0  # faint audio is raised to this peak, by at most 60 dB
_FAINT = 0.03  # a window that peaks below this is faint
_QUIET_VOICE = 1 / 8  # of a window's peak: speech that stays below this is raised to it
_GAIN_CHUNKS = 16  # the gain follows the peak within half a second on each side


def chunk_rows(samples: Floats) -> Floats:
    missing = -len(samples) % CHUNK
    return (np.pad(samples, (0, missing)) if missing else samples).reshape(-1, CHUNK)


def mean_squares(rows: Floats) -> Floats:
    """On short rows, `einsum` is several times as quick as `mean`."""
    return np.einsum("rs,rs->r", rows, rows) / rows.shape[1]


def rumble_excess(rows: Floats) -> Floats:
    """Each row's low power beyond the share that speech may have. A positive sum is rumble."""
    low = np.einsum("rbs->rb", rows.reshape(len(rows), -1, _RUMBLE_BLOCK)) / _RUMBLE_BLOCK
    return mean_squares(low) - _RUMBLE_SHARE * mean_squares(rows)


def high_pass(samples: Floats) -> Floats:
    """Causal, so it delays nothing, and suits a stream."""
    size = 1 << (len(samples) + FILTER_SAMPLES).bit_length()
    filtered = np.fft.irfft(np.fft.rfft(samples, size) * _response(size))
    return np.asarray(filtered[: len(samples)], np.float32)


@lru_cache(4)
def _response(size: int) -> Array:
    s = 1j * np.fft.rfftfreq(size, 1 / SAMPLE_RATE) / _CUTOFF
    poles = np.exp(1j * np.pi * (2 * np.arange(_ORDER) + _ORDER + 1) / (2 * _ORDER))
    return np.prod([s / (s - pole) for pole in poles], 0).astype(np.complex64)


def gain_for(peak: Floats) -> Floats:
    """What brings a peak to between LEVEL and full scale."""
    return np.divide(np.clip(peak, LEVEL, 1), np.maximum(peak, LEVEL / MAX_GAIN))


def condition(samples: Floats, is_speech: Array) -> Floats:
    """A window as the encoder should hear it. `is_speech` has a flag for each chunk."""
    if rumble_excess(chunk_rows(samples)).sum() > 0:
        samples = high_pass(samples)
    peaks = np.abs(chunk_rows(samples)).max(1)
    peak = peaks.max(keepdims=True)
    gains = _voice_gains(peaks, is_speech[: len(peaks)])
    if not _FAINT < peak <= 1:
        gains *= gain_for(peak)
    if (gains == 1).all():
        return samples
    return samples * _ramps(gains)[: len(samples)]


def _ramps(gains: Array) -> Floats:
    """A gain for each sample, on straight lines between the middles of the chunks."""
    ends = np.pad(gains, 1, "edge").astype(np.float32)[:, None]
    ramps = np.diff(ends, axis=0) * np.linspace(0, 1, CHUNK, endpoint=False, dtype=np.float32)
    ramps += ends[:-1]
    return ramps.ravel()[CHUNK // 2 :]


def _voice_gains(peaks: Floats, is_speech: Array) -> Array:
    """A slow automatic gain. Pauses take their neighbours' gain, so their noise is not raised."""
    spoken = np.flatnonzero(is_speech)
    if not len(spoken) or not peaks.any():
        return np.ones(len(peaks))
    nearby = sliding_window_view(np.pad(peaks, _GAIN_CHUNKS), 2 * _GAIN_CHUNKS + 1).max(1)
    room = peaks.max() / np.maximum(nearby, peaks.max() / MAX_GAIN)
    wanted = np.log(np.maximum(_QUIET_VOICE * room[spoken], 1))
    return np.minimum(np.exp(np.interp(np.arange(len(peaks)), spoken, wanted)), room)


def sound_levels(samples: Floats) -> Floats:
    """Each chunk's level in dB of full scale, weighted against low tones, as hearing is."""
    power = mean_squares(chunk_rows(np.diff(samples, prepend=samples[:1])))
    return 10 * np.log10(power + 1e-12)
