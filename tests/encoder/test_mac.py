"""On a pretend Mac: the set-ups that cannot work, `doctor`, and idle sleep."""

import os
import re
import sys

import pytest

from tests.support import is_alive, until
from whisper_ane import ModelError, load_model
from whisper_ane.cli import main
from whisper_ane.common import sleep
from whisper_ane.diagnosis import diagnose
from whisper_ane.encoder.coreml import limits
from whisper_ane.encoder.coreml.cache import Stage
from whisper_ane.encoder.coreml.fallback import Backoff

CAFFEINATE = """
import json, os, signal, sys
with open(os.environ["FAULTS"] + "/events", "a") as file:
    file.write(json.dumps(dict(event="caffeinate", pid=os.getpid(), flags=sys.argv[1:])) + "\\n")
signal.pause()
"""
UNSUITED = [
    ({"processor": "x86_64", "translated": "1"}, "under Rosetta.*Install an arm64 Python"),
    ({"processor": "x86_64"}, "Intel processor"),
    ({"version": "13.6"}, "macOS 14 or later. Update macOS"),
]


@pytest.mark.parametrize(("mac", "message"), UNSUITED)
def test_an_unsuited_mac_is_told_first_and_gets_the_cpu_encoder(
    mini_path, pretend_mac, caplog, mac, message
):
    pretend_mac(**mac)
    with pytest.raises(ModelError):
        load_model("no-such-model")
    assert re.search(message, caplog.text)  # before a model was even looked for
    assert load_model(mini_path, threads=1).encoder == "cpu"
    assert re.search(message, diagnose()["problems"][0])


def test_doctor_shows_the_size_of_macos_s_cache_and_notices_growth(home, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    sizes = {"org.python.python": 300e6, "com.apple.photos": 9e9}
    for program, size in sizes.items():
        folder = tmp_path / "Library/Caches" / program / "com.apple.e5rt.e5bundlecache/24A335"
        folder.mkdir(parents=True)
        (folder / "model").touch()
        os.truncate(folder / "model", int(size))  # sparse
    report = diagnose()
    assert (report["macOS's cache"], report["problems"]) == ("300 MB", [])

    os.truncate(next(tmp_path.glob("Library/Caches/org.*/*/*/model")), int(7e9))
    (problem,) = diagnose()["problems"]
    assert "7,000 MB" in problem and "org.python.python/com.apple.e5rt.e5bundlecache" in problem


@pytest.mark.skipif(sys.platform == "darwin", reason="a Mac has a compiler")
def test_doctor_explains_why_no_compiler_is_no_problem(home, capsys):
    assert main(["doctor"]) == 0
    report = " ".join(capsys.readouterr().out.split())
    assert "not needed: Core ML runs only on a Mac" in report and "No problems" in report


def test_a_long_job_keeps_the_mac_awake_and_no_longer(pretend_mac, faults, monkeypatch):
    pretend_mac()
    faults.add_command("caffeinate", CAFFEINATE)
    monkeypatch.setattr(sleep, "CHECK_SECONDS", 0.02)
    with sleep.stay_awake():
        with sleep.stay_awake():
            (event,) = until(lambda: faults.events("caffeinate"))
        assert event["flags"] == ["-i", "-w", str(os.getpid())] and is_alive(event["pid"])
    until(lambda: not is_alive(event["pid"]))
    assert len(faults.events("caffeinate")) == 1


def test_time_limits_leave_room_for_the_slowest_reported_load(tmp_path, monkeypatch):
    (tmp_path / "weights").touch()
    os.truncate(tmp_path / "weights", 1270_000_000)
    turbo = [Stage(tmp_path, tmp_path, simulated=False)]
    usual = limits.ANE_LOAD.seconds(turbo)
    assert usual > 3 * 610 and limits.ANE_LOAD.seconds([]) <= 60
    assert limits.OTHER_LOAD.seconds(turbo) > 3 * 529
    monkeypatch.setenv(limits.FACTOR_VARIABLE, "2.5")
    assert limits.ANE_LOAD.seconds(turbo) == 2.5 * usual


def test_repeated_failures_are_left_alone_for_longer_up_to_an_hour(faults):
    backoff = Backoff()
    for seconds in (10, 60, 360, 2160, 3600, 3600):
        backoff.fail()
        faults.pass_time(seconds / 2)
        assert backoff.is_waiting()
        faults.pass_time(seconds / 2)
        assert not backoff.is_waiting()
