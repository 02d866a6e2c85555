import json
import os
import shutil
import sys

import pytest

from tests.support import ROOT, is_alive, until
from whisper_ane.common.files import is_locked, replacing

_XCRUN = """#!{python}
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
    def __init__(self, folder):
        self.folder = folder
        (folder / "bin").mkdir(parents=True)
        (folder / "events").touch()

    def plan(self, **faults):
        with replacing(self.folder / "plan.json") as draft:
            draft.write_text(json.dumps(faults))

    def events(self, kind=None):
        found = map(json.loads, (self.folder / "events").read_text().split("\n")[:-1])
        return [event for event in found if kind in (None, event["event"])]

    def add_xcrun(self, lacks_coremlc=False):
        path, events = self.folder / "bin/xcrun", str(self.folder / "events")
        path.write_text(
            _XCRUN.format(python=sys.executable, lacks_coremlc=lacks_coremlc, events=events)
        )
        path.chmod(0o755)

    def evict(self):
        shutil.rmtree(self.folder / "specialized")


@pytest.fixture
def faults(tmp_path, home, monkeypatch):
    faults = Faults(tmp_path / "faults")
    monkeypatch.setenv("FAULTS", str(faults.folder))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests/encoder/faults"), os.pathsep)
    monkeypatch.setenv("PATH", str(faults.folder / "bin"), os.pathsep)
    yield faults
    faults.plan()
    until(lambda: not any(map(is_locked, home.glob("compiled/*/*/warm.lock"))))
    until(lambda: not any(is_alive(event["pid"]) for event in faults.events()))
