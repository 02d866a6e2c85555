import argparse
import os
import shutil
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.microphone import Microphone
from whisper_ane.cli.flags import add_runtime_flags, open_model
from whisper_ane.cli.terminal import say
from whisper_ane.cli.transcription_flags import add_transcription_flags, given_transcription_options
from whisper_ane.common.errors import AudioError, OptionError
from whisper_ane.output.subtitles import width_of
from whisper_ane.transcribe.live import LiveStream
from whisper_ane.transcribe.options import WindowOptions
from whisper_ane.transcribe.results import Update

_SAMPLE_TYPES = {"s16le": "<i2", "f32le": "<f4"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source",
        nargs="?",
        choices=["-"],
        help="read mono PCM from stdin, as is done when it is a pipe",
    )
    add("--device", help="a microphone's name or number")
    add("--sample-rate", type=int, help="of stdin (16000)")
    add("--sample-format", choices=list(_SAMPLE_TYPES), help="of stdin (s16le)")
    add_runtime_flags(parser)
    add_transcription_flags(parser, WindowOptions)


def execute(arguments: argparse.Namespace) -> None:
    device = arguments.device
    describes_pcm = arguments.source or arguments.sample_rate or arguments.sample_format
    if device is not None and describes_pcm:
        raise OptionError(
            "--device is for a microphone, and the other flags for stdin. Choose one."
        )
    microphone = None
    if not describes_pcm and (device is not None or stat.S_ISCHR(os.fstat(0).st_mode)):
        microphone = Microphone(int(device) if device and device.isdigit() else device)
    rate = microphone.sample_rate if microphone else arguments.sample_rate or SAMPLE_RATE
    options, display = given_transcription_options(arguments, WindowOptions), _Display()
    with open_model(arguments, warm=True) as model, model.stream(rate, **options) as live:
        dtype = np.dtype(_SAMPLE_TYPES[arguments.sample_format or "s16le"])
        with microphone.recording(live.feed) if microphone else _piping(live, dtype):
            say("Listening. Ctrl-C ends it.")
            with suppress(KeyboardInterrupt):
                for update in live:
                    display.show(update)
        live.finish()
        for update in live:
            display.show(update)


@contextmanager
def _piping(live: LiveStream, dtype: np.dtype[np.generic]) -> Iterator[None]:
    def pump() -> None:
        pending = b""
        with suppress(AudioError, OSError):  # the stream was finished by Ctrl-C
            while data := os.read(0, 1 << 16):
                pending += data
                whole = len(pending) - len(pending) % dtype.itemsize
                live.feed(np.frombuffer(pending[:whole], dtype))
                pending = pending[whole:]
        live.finish()

    threading.Thread(target=pump, daemon=True).start()
    yield


class _Display:
    """A line per utterance. A terminal also shows the guess, dimmed, on its last line."""

    def __init__(self) -> None:
        self._line = ""

    def show(self, update: Update) -> None:
        if sys.stdout.isatty():
            self._redraw(update)
        else:
            print(update.committed if self._line else update.committed.lstrip(), end="")
            self._line += update.committed
        if update.is_utterance_end and self._line:
            print()
            self._line = ""
        sys.stdout.flush()

    def _redraw(self, update: Update) -> None:
        room = shutil.get_terminal_size().columns - 1
        line, guess = (self._line + update.committed).lstrip(), update.tentative
        while width_of(line) > room * 0.6 and not (
            update.is_utterance_end and width_of(line) <= room
        ):
            fits = max(
                n for n in range(1, len(line) + 1) if width_of(line[:n]) <= max(2, room * 0.6)
            )
            cut = line.rfind(" ", 1, fits + 1) if " " in line[1 : fits + 1] else fits
            print(f"\r{line[:cut]}\x1b[K")
            line = line[cut:].lstrip()
        while guess and width_of(line + guess) > room:
            guess = guess[1:]
        print(f"\r{line}\x1b[2m{guess}\x1b[0m\x1b[K", end="")
        self._line = line
