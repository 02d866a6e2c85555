import json
import os
import shutil
import sys
import time

import pytest

from tests.support import ROOT, is_alive, until
from whisper_ane.common import machine
from whisper_ane.common.files import is_locked, replacing
from whisper_ane.encoder.coreml import fallback, session

_XCRUN = """
import json, os, pathlib, shutil, sys
if {lacks_coremlc}:
    sys.exit('xcrun: error: unable to find utility "coremlc", not a developer tool or in PATH')
if sys.argv[1:3] == ["coremlc", "compile"]:
    package, folder = map(pathlib.Path, sys.argv[3:])
    shutil.copytree(package, folder / (package.stem + ".mlmodelc"))
    with open({events!r}, "a") as file:
        file.write(json.dumps(dict(event="coremlc", pid=os.getpid(), package=str(package))) + "\\n")
"""


class Faults:
    """The test's side of faults/sitecustomize.py."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "bin").mkdir(parents=True)
        (folder / "events").touch()
        (folder / "clock").touch()
        self.plan()

    def plan(self, **faults):
        with replacing(self.folder / "plan.json") as draft:
            draft.write_text(json.dumps(faults))

    def events(self, kind=None):
        found = map(json.loads, (self.folder / "events").read_text().split("\n")[:-1])
        return [event for event in found if kind in (None, event["event"])]

    def pass_time(self, seconds):
        with (self.folder / "clock").open("a") as file:
            file.write(f"{seconds}\n")

    def now(self):
        return time.monotonic() + sum(map(float, (self.folder / "clock").read_text().split()))

    def add_command(self, name, source):
        path = self.folder / "bin" / name
        path.write_text(f"#!{sys.executable}\n{source}")
        path.chmod(0o755)

    def add_xcrun(self, lacks_coremlc=False):
        events = str(self.folder / "events")
        self.add_command("xcrun", _XCRUN.format(lacks_coremlc=lacks_coremlc, events=events))

    def evict(self):
        shutil.rmtree(self.folder / "prepared")


@pytest.fixture
def faults(tmp_path, home, monkeypatch):
    faults = Faults(tmp_path / "faults")
    monkeypatch.setenv("FAULTS", str(faults.folder))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests/encoder/faults"), os.pathsep)
    monkeypatch.setenv("PATH", str(faults.folder / "bin"), os.pathsep)
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)  # it would unbuffer C's stdout too
    for module in (fallback, session):
        monkeypatch.setattr(module, "monotonic", faults.now)
    yield faults
    faults.plan()
    until(lambda: not any(map(is_locked, home.glob("compiled/*/*/warm.lock"))))
    until(lambda: not any(is_alive(event["pid"]) for event in faults.events()))


@pytest.fixture
def pretend_mac(faults, monkeypatch):
    """Changes what `platform` and `sysctl` say."""

    def pretend(processor="arm64", version="15.1", translated="0"):
        monkeypatch.setattr("platform.system", lambda: "Darwin")
        monkeypatch.setattr("platform.machine", lambda: processor)
        monkeypatch.setattr("platform.mac_ver", lambda: (version, ("", "", ""), processor))
        answers = {"sysctl.proc_translated": translated}
        faults.add_command("sysctl", f"import sys; print({answers}.get(sys.argv[2], ''))")
        machine.sysctl.cache_clear()

    yield pretend
    machine.sysctl.cache_clear()
