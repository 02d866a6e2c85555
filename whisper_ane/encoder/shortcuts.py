"""The check that allows a model short windows and merged frames, and its result on disk."""

import bisect
import logging
import zlib
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from whisper_ane.audio.mel import Mel, encoder_frames
from whisper_ane.bundle.bundle import Bundle
from whisper_ane.bundle.home import padding_folder
from whisper_ane.common.control import Control
from whisper_ane.common.errors import StorageError
from whisper_ane.common.files import replacing
from whisper_ane.decoder.network import Network
from whisper_ane.decoder.sample_text import SampleText, divergence
from whisper_ane.decoder.tokenizer import Tokenizer
from whisper_ane.encoder import short
from whisper_ane.encoder.network import AudioNetwork, Merging
from whisper_ane.encoder.short import ExtraFrames, StoredWindow
from whisper_ane.kernels.operands import Floats

# The margins and the numbers of sinks that the check tries, cheapest first.
SHORT_CANDIDATES = ((50, 32), (50, 64), (50, 128), (100, 128), (200, 256))
# The share of the layers that comes before merging, and the share of its frames that unbroken
# speech keeps. For the same work, merging a little early harms less than merging much later.
MERGING_CANDIDATES = ((1 / 8, 0.82), (1 / 3, 0.82), (1 / 2, 0.9))
# The decoder's mean KL against the exact window, in nats per token.
MAX_SHORT_DIVERGENCE, MAX_MERGED_DIVERGENCE = 0.003, 0.02

VERSION = 3  # raise it with any change to the stored clip, the check or the packed layout
_RECORD, _ARRAYS = "check.json", ("self_attention", "cross_attention", "run_starts")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Shortcuts:
    stored: StoredWindow | None  # None when the model needs full windows
    merging: Merging | None  # None when it needs every frame
    divergence: float  # of the last short window that was tried


def check(bundle: Bundle, network: AudioNetwork, control: Control) -> Shortcuts:
    """Finds the cheapest ways with which the decoder reads a sentence as in an exact window."""
    weights = bundle.decoder_weights(network.kernels)
    to_mel, decoder = Mel(weights.file.mel_filters, network.kernels), Network(weights)
    tokenizer = Tokenizer(weights.file.vocabulary, bundle.description.special_tokens)
    text = SampleText(tokenizer, network.dims.n_text_ctx)
    arrays, attention, speech = short.encode_stored(network, short.stored_mel(to_mel), control)

    audio = short.check_audio()
    mel, frames = short.level(to_mel(audio)), encoder_frames(len(audio))
    exact = text.logprobs(decoder, network.encode(mel, control))

    def divergence_of(stored: StoredWindow | None, merging: Merging | None = None) -> float:
        if stored:
            window = short.encode(network, mel, frames, stored, control, merging)
        else:
            window = network.encode(mel, control, merging)
        return divergence(exact, text.logprobs(decoder, window))

    stored: StoredWindow | None
    for margin, count in SHORT_CANDIDATES:
        first = short.STORED_FRAMES + margin
        sinks = first + np.argsort(-attention[first:], kind="stable")[:count]
        stored = StoredWindow(ExtraFrames(margin, tuple(sorted(sinks.tolist()))), *arrays)
        short_divergence = divergence_of(stored)
        log.debug("A margin of %d frames and %d sinks: KL %.4f.", margin, count, short_divergence)
        if short_divergence <= MAX_SHORT_DIVERGENCE:
            break
    else:
        stored = None

    for depth, kept in MERGING_CANDIDATES:
        layer = max(1, round(depth * len(network.layers)))
        if layer < len(network.layers):
            merging = _merging_that_keeps(kept, speech[layer], layer, network)
            found = divergence_of(stored, merging)
            log.debug("%s: KL %.4f.", merging, found)
            if found <= MAX_MERGED_DIVERGENCE:
                return Shortcuts(stored, merging, short_divergence)
    return Shortcuts(stored, None, short_divergence)


def _merging_that_keeps(share: float, x: Floats, layer: int, network: AudioNetwork) -> Merging:
    """Each model and layer has a scale of its own, so the cost is found from what it leaves."""
    gain, costs = network.gain(layer), np.geomspace(1e-3, 2, 400).tolist()

    def leaves_too_few(cost: float) -> bool:
        return len(network.kernels.merge_frames(x, cost, gain=gain)[1]) < share * len(x)

    index = bisect.bisect_left(costs, True, key=leaves_too_few)
    return Merging(layer, costs[index - 1] if index else 0.0, gain)


@dataclass
class _Record:
    extra: ExtraFrames | None
    merging: Merging | None
    divergence: float | None  # JSON has no NaN
    checksum: int


def folder_for(identity: str, kernels: str) -> Path:
    """Each form of the kernels packs keys and values in its own way."""
    return padding_folder(identity) / f"{kernels}-{VERSION}"


def save(folder: Path, found: Shortcuts) -> None:
    stored = found.stored
    record = _Record(
        stored.extra if stored else None, found.merging, found.divergence, _checksum(found)
    )
    try:
        with replacing(folder) as draft:
            draft.mkdir()
            if stored:
                for name in _ARRAYS:
                    np.save(draft / f"{name}.npy", getattr(stored, name))
            (draft / _RECORD).write_bytes(msgspec.json.encode(record))
    except StorageError as error:
        log.warning("The encoder's shortcuts will be prepared again at the next start. %s", error)


def load(folder: Path) -> Shortcuts | None:
    """None when nothing is saved, or it is damaged: either way it is computed afresh."""
    try:
        record = msgspec.json.decode((folder / _RECORD).read_bytes(), type=_Record)
        arrays = (np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in _ARRAYS)
        stored = StoredWindow(record.extra, *arrays) if record.extra else None
    except (OSError, EOFError, ValueError, msgspec.DecodeError):
        return None
    found = Shortcuts(stored, record.merging, record.divergence or 0.0)
    return found if _checksum(found) == record.checksum else None


def _checksum(found: Shortcuts) -> int:
    stored = found.stored
    checksum = zlib.crc32(msgspec.json.encode([found.merging, stored and stored.extra]))
    for name in _ARRAYS if stored else ():
        checksum = zlib.crc32(getattr(stored, name).data, checksum)
    return checksum
