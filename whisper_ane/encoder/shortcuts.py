"""The check that allows a model short windows and merged frames, and its result on disk."""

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

# The margins and the numbers of sinks that the check tries, cheapest first.
SHORT_CANDIDATES = ((50, 32), (50, 64), (100, 128), (200, 256))
# The decoder's mean KL against the exact window, in nats per token.
MAX_SHORT_DIVERGENCE, MAX_MERGED_DIVERGENCE = 0.004, 0.02

VERSION = 2  # raise it with any change to the stored clip, the check or the packed layout
_RECORD, _ARRAYS = "check.json", ("self_attention.npy", "cross_attention.npy")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Shortcuts:
    stored: StoredWindow | None  # None when the model needs full windows
    merging: Merging | None  # None when it needs every frame
    divergence: float  # of the last short window that was tried

    @property
    def padding(self) -> StoredWindow | None:
        return self.stored


def check(bundle: Bundle, network: AudioNetwork, control: Control) -> Shortcuts:
    """Finds the cheapest ways with which the decoder reads a sentence as in an exact window."""
    weights = bundle.decoder_weights(network.kernels)
    to_mel, decoder = Mel(weights.file.mel_filters, network.kernels), Network(weights)
    tokenizer = Tokenizer(weights.file.vocabulary, bundle.description.special_tokens)
    text = SampleText(tokenizer, network.dims.n_text_ctx)
    *windows, attention = short.encode_stored(network, short.stored_mel(to_mel), control)

    audio = short.check_audio()
    mel, frames = short.level(to_mel(audio)), encoder_frames(len(audio))
    exact = text.logprobs(decoder, network.encode(mel, control))
    for margin, count in SHORT_CANDIDATES:
        first = short.STORED_FRAMES + margin
        sinks = first + np.argsort(-attention[first:], kind="stable")[:count]
        stored = StoredWindow(ExtraFrames(margin, tuple(sorted(sinks.tolist()))), *windows)
        window = short.encode(network, mel, frames, stored, control)
        found = divergence(exact, text.logprobs(decoder, window))
        log.debug("A margin of %d frames and %d sinks: KL %.4f.", margin, count, found)
        if found <= MAX_SHORT_DIVERGENCE:
            return Shortcuts(stored, None, found)
    return Shortcuts(None, None, found)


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
                arrays = stored.self_attention, stored.cross_attention
                for name, values in zip(_ARRAYS, arrays, strict=True):
                    np.save(draft / name, values)
            (draft / _RECORD).write_bytes(msgspec.json.encode(record))
    except StorageError as error:
        log.warning("Short windows will be prepared again at the next start. %s", error)


def load(folder: Path) -> Shortcuts | None:
    """None when nothing is saved, or it is damaged: either way it is computed afresh."""
    try:
        record = msgspec.json.decode((folder / _RECORD).read_bytes(), type=_Record)
        arrays = (np.asarray(np.load(folder / name, mmap_mode="r")) for name in _ARRAYS)
        stored = StoredWindow(record.extra, *arrays) if record.extra else None
    except (OSError, EOFError, ValueError, msgspec.DecodeError):
        return None
    found = Shortcuts(stored, record.merging, record.divergence or 0.0)
    return found if _checksum(found) == record.checksum else None


def _checksum(found: Shortcuts) -> int:
    checksum = zlib.crc32(repr(found.merging).encode())
    if stored := found.stored:
        checksum = zlib.crc32(repr(stored.extra).encode(), checksum)
        for values in (stored.self_attention, stored.cross_attention):
            checksum = zlib.crc32(np.asarray(values).data, checksum)
    return checksum
