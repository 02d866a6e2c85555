"""Faults of a microphone, injected through a stand-in for sounddevice."""

import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from whisper_ane import AudioError
from whisper_ane.audio import microphone
from whisper_ane.audio.microphone import Microphone


@pytest.fixture
def device(monkeypatch):
    """`device.deliver()` hands a piece of sound to the open stream."""
    device = SimpleNamespace(is_closed=False)

    def open_stream(rate, callback, **_):
        def deliver(overflow=False):
            status = SimpleNamespace(input_overflow=overflow)
            callback(np.ones((160, 1), np.float32), 160, None, status)

        device.deliver = deliver
        return SimpleNamespace(start=lambda: None, close=lambda: setattr(device, "is_closed", True))

    library = SimpleNamespace(
        InputStream=open_stream,
        query_devices=lambda *_: {"default_samplerate": 16_000.0},
        PortAudioError=OSError,
    )
    monkeypatch.setitem(sys.modules, "sounddevice", library)
    return device


@pytest.mark.parametrize("overflows", [0, 5])
def test_overflows_give_one_warning_and_the_sound_goes_on(device, caplog, overflows):
    heard = []
    with Microphone().recording(heard.append):
        for index in range(9):
            device.deliver(overflow=index < overflows)
    assert len(heard) == 9
    assert caplog.text.count("some sound was lost") == min(overflows, 1)


def test_a_microphone_that_stops_ends_in_an_error(device, monkeypatch):
    monkeypatch.setattr(microphone, "_CHECK_SECONDS", 0.001)
    failed = threading.Event()
    with pytest.raises(AudioError, match="stopped"), Microphone().recording(len, failed.set):
        device.deliver()
        assert failed.wait(60)
    assert device.is_closed


def test_an_error_of_the_receiver_is_not_lost(device):
    with pytest.raises(ZeroDivisionError), Microphone().recording(lambda sound: 1 / 0):
        device.deliver()
