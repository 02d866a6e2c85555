"""The CPU encoder: exact windows, and the shortcuts that a model's check allows."""

import logging
import threading

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.mel import encoder_frames
from whisper_ane.bundle.bundle import Bundle
from whisper_ane.common.control import POLL_SECONDS, Control
from whisper_ane.decoder.cache import EncodedWindow
from whisper_ane.encoder import short, shortcuts
from whisper_ane.encoder.base import Encoder, Pending
from whisper_ane.encoder.network import AudioNetwork
from whisper_ane.encoder.shortcuts import Shortcuts
from whisper_ane.kernels import Kernels
from whisper_ane.kernels.operands import Floats

UNSETTLED_FRAMES = 75  # the last 1.5 s of live audio, which what follows can still change
OPENING_FRAMES = 25  # its first 0.5 s too, which the decoder reads for the first word and the style
SENTENCE_FRAMES = 400  # up to 8 s, merging speech would save little, so only its padding is merged

log = logging.getLogger(__name__)


class CpuEncoder(Encoder):
    name = "cpu"

    def __init__(self, bundle: Bundle, kernels: Kernels) -> None:
        self._bundle, self._network = bundle, AudioNetwork(bundle.encoder_weights(kernels))
        self._folder = shortcuts.folder_for(bundle.identity, kernels.name)
        self._shortcuts: Shortcuts | None = None
        self._checking = threading.Lock()

    def submit(
        self, mel: Floats, control: Control, frames: int | None = None, merge: bool = False
    ) -> Pending:
        def encode() -> EncodedWindow:
            merging = self.shortcuts(control).merging if merge else None
            if frames is not None and frames < short.MAX_SHORT_FRAMES:
                stored = self.shortcuts(control).stored
                if stored and len(stored.extra.positions(frames)) <= short.MAX_SHORT_FRAMES:
                    spared = frames if frames <= SENTENCE_FRAMES else 0
                    return short.encode(
                        self._network, mel, frames, stored, control, merging, spared
                    )
            return self._network.encode(mel, control, merging)

        return encode

    def extend(
        self, shorter: EncodedWindow | None, mel: Floats, control: Control, frames: int
    ) -> Pending:
        """The shorter window's keys and values stand in for the older speech, as for padding."""

        def encode() -> EncodedWindow:
            stored = self.shortcuts(control).stored
            if stored is None:
                return self._network.encode(mel, control)
            heard = encoder_frames(round(shorter.duration * SAMPLE_RATE)) if shorter else 0
            # The older frames go stale, so all are computed again whenever the audio has doubled.
            is_fresh = heard.bit_length() == frames.bit_length()
            settled = range(OPENING_FRAMES, heard - UNSETTLED_FRAMES if is_fresh else 0)
            return short.extend(self._network, mel, frames, stored, control, shorter, settled)

        return encode

    def shortcuts(self, control: Control) -> Shortcuts:
        """The first call for a model runs the check. Later ones read its result from disk."""
        while self._shortcuts is None:
            control.check()
            if self._checking.acquire(timeout=POLL_SECONDS):
                try:
                    self._shortcuts = self._shortcuts or self._load_or_check(control)
                finally:
                    self._checking.release()
        return self._shortcuts

    def _load_or_check(self, control: Control) -> Shortcuts:
        found = shortcuts.load(self._folder)
        if found is None:
            log.debug("Checking which shortcuts %s can take.", self._bundle.name)
            found = self.check(Control(cancel=control.cancel))  # no part of the call's timings
            shortcuts.save(self._folder, found)
        return found

    def check(self, control: Control) -> Shortcuts:
        """Runs the check afresh, and saves nothing."""
        return shortcuts.check(self._bundle, self._network, control)
