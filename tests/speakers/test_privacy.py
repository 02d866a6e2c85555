"""Telling speakers apart sends nothing anywhere."""

import os
import socket
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from tests.support import COMMAND, THANKS, run, tool
from whisper_ane.common.control import Control
from whisper_ane.speakers import models

SWITCH = "ORT_DISABLE_TELEMETRY"


def network_calls(folder, *command, env=None):
    """What a command and its children ask of the network, seen from the kernel and refused."""
    calls = "connect,sendto,sendmsg,sendmmsg"
    trace = [tool("strace"), "-f", "--seccomp-bpf", "-qq", "-o", folder / "trace"]
    trace += ["-e", f"trace={calls}", "-e", f"inject={calls}:error=ENETUNREACH"]
    run(*trace, *command, env=env)
    return [line for line in (folder / "trace").read_text().splitlines() if "AF_INET" in line]


@pytest.mark.skipif(sys.platform != "linux", reason="strace is Linux's")
def test_the_trace_sees_a_child_s_connection(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        child = f"import socket; socket.socket().connect_ex({server.getsockname()})"
        parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
        assert len(network_calls(tmp_path, sys.executable, "-c", parent)) == 1


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="strace is Linux's")
def test_with_the_models_at_hand_a_page_with_speakers_needs_no_network(
    tiny_ggml, speaker_model, tmp_path, monkeypatch
):
    models.fetch(models.SEGMENTATION, Control())
    for name in (SWITCH, "HF_HUB_OFFLINE", "CI", "GITHUB_ACTIONS"):  # as on a user's machine
        monkeypatch.delenv(name, raising=False)
    flags = ["-m", tiny_ggml, "--diarize", "-f", "html", "-o", tmp_path]
    assert network_calls(tmp_path, *COMMAND, "run", THANKS, *flags) == []
    assert "SPEAKER_00" in (tmp_path / "thanks.html").read_text()


def test_telemetry_is_forbidden_before_the_import(tmp_path, monkeypatch):
    """The uploader waits before it sends, so a short run alone would not show it."""
    stand_in = f"import os\nseen = os.environ.get({SWITCH!r})\ndisable_telemetry_events = int\n"
    (tmp_path / "onnxruntime.py").write_text(stand_in)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)  # so that the stand-in goes afterwards
    del sys.modules["onnxruntime"]
    monkeypatch.setenv(SWITCH, "0")
    assert models._import_without_telemetry().seen == "1"


def test_an_app_that_imported_onnxruntime_first_has_its_events_stopped(monkeypatch, caplog):
    imported = SimpleNamespace(disable_telemetry_events=Mock())
    monkeypatch.setitem(sys.modules, "onnxruntime", imported)
    monkeypatch.setenv(SWITCH, "")
    for _ in range(2):
        models._import_without_telemetry()
    assert imported.disable_telemetry_events.called and os.environ[SWITCH] == "1"
    assert caplog.text.count(f"Set {SWITCH}=1 before the import") == 1
