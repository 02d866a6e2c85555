"""`whisper-ane listen`: live text from the microphone, or from PCM on stdin."""

import argparse
import os
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from whisper_ane.audio import SAMPLE_RATE
from whisper_ane.audio.microphone import Microphone
from whisper_ane.cli import live_display, terminal
from whisper_ane.cli.flags import add_runtime_flags, open_model
from whisper_ane.cli.transcription_flags import add_transcription_flags, given_transcription_options
from whisper_ane.common.errors import AudioError, OptionError, WhisperAneError
from whisper_ane.kernels.operands import Array
from whisper_ane.live.options import LiveOptions, live_options
from whisper_ane.live.stream import LiveStream

EXAMPLES = [
    "whisper-ane listen --language en",
    "ffmpeg -re -i talk.mp4 -f s16le -ac 1 -ar 16000 - | whisper-ane listen --json",
]
COMMON_FLAGS = ["--model", "--language", "--dictation", "--hotwords", "--device", "--json"]

_SAMPLE_TYPES = {"s16le": "<i2", "f32le": "<f4"}
# After Ctrl-C, a speaker's last words are still transcribed. A longer backlog is dropped.
_LONGEST_BACKLOG_TO_FINISH = 2.0  # seconds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", nargs="?", choices=["-"], help="read mono PCM from stdin, even if it is no pipe"
    )
    add = parser.add_argument_group("input and output").add_argument
    add("--device", help="a microphone's name or number")
    add("--sample-rate", type=int, help="of stdin (16000)")
    add("--sample-format", choices=list(_SAMPLE_TYPES), help="of stdin (s16le)")
    add("--json", action="store_true", help="print each update as a line of JSON")
    add("--debug", action="store_true", help="show what became of each window")
    add_runtime_flags(parser)
    add_transcription_flags(parser, LiveOptions)


def execute(arguments: argparse.Namespace) -> None:
    if arguments.debug:
        terminal.show_debug_lines()
    options = given_transcription_options(arguments, LiveOptions)
    live_options(options)  # wrong usage shows before anything slow
    microphone = _choose_microphone(arguments)
    if microphone:
        rate = microphone.sample_rate
    else:
        terminal.require_piped_stdin("Pipe PCM to it, or leave out the flags that describe it.")
        rate = SAMPLE_RATE if arguments.sample_rate is None else arguments.sample_rate
    display = live_display.for_stdout(is_flowing=bool(options.get("dictation")))
    show = live_display.print_json if arguments.json else display.show

    with open_model(arguments, warm=True) as model, model.stream(rate, **options) as live:
        if microphone:
            feeding = microphone.recording(live.feed, on_failure=live.finish)
        else:
            feeding = _reading_stdin(live, _SAMPLE_TYPES[arguments.sample_format or "s16le"])
        with feeding:
            try:
                terminal.say("Listening. Ctrl-C ends it.")
                for update in live:
                    show(update)
            except KeyboardInterrupt:
                if live.backlog > _LONGEST_BACKLOG_TO_FINISH:
                    raise
        live.finish()
        for update in live:
            show(update)
    display.close()


def _choose_microphone(arguments: argparse.Namespace) -> Microphone | None:
    """None if the audio comes from stdin."""
    device = arguments.device
    pcm_flags = (arguments.source, arguments.sample_rate, arguments.sample_format)
    describes_pcm = any(value is not None for value in pcm_flags)
    if device is not None:
        if describes_pcm:
            raise OptionError(
                "--device is for a microphone, and the other flags for stdin. Choose one."
            )
        return Microphone(int(device) if device.isdecimal() else device)
    stdin_is_a_device = stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)
    return Microphone() if stdin_is_a_device and not describes_pcm else None


@contextmanager
def _reading_stdin(live: LiveStream, sample_type: str) -> Iterator[None]:
    """Feeds the stream from a thread, no faster than it is transcribed."""
    errors: list[Exception] = []

    def read() -> None:
        try:
            for samples in _samples_from(descriptor, np.dtype(sample_type)):
                live.feed(samples)
                live.wait_for_room()
        except (OSError, WhisperAneError) as error:
            errors.append(error)
        finally:
            live.finish()

    descriptor = sys.stdin.fileno()
    threading.Thread(target=read, name="whisper-ane stdin", daemon=True).start()
    yield
    if errors:
        raise AudioError(f"Cannot read stdin: {errors[0]}. Pipe PCM to it.")


def _samples_from(descriptor: int, sample_type: np.dtype[np.generic]) -> Iterator[Array]:
    """A read may end in the middle of a sample, which then waits for its other bytes."""
    data = b""
    while more := os.read(descriptor, 1 << 16):
        data += more
        whole = len(data) - len(data) % sample_type.itemsize
        yield np.frombuffer(data[:whole], sample_type)
        data = data[whole:]
