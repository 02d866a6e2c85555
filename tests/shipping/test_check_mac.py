"""scripts/check_mac.sh, with stand-ins for macOS's commands and for the steps that take minutes."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, TRAIN, run

STAND_INS = {
    "uname": "echo Darwin arm64",
    "sysctl": "echo Apple M9",
    "sw_vers": "echo 15.1",
    "python": 'echo "ran python $*"',
    "whisper-ane": """echo "ran whisper-ane $*"
if [ "$*" = "generate tiny" ] && [ -n "$REFUSE" ]; then echo "self-check failed" >&2; exit 1; fi
[ "$1" != doctor ]""",
}
STEPS = ("bench tiny", "sweep.py tiny", "doctor tiny", "mac_peers.py tiny", "pytest -q -m mac")


@pytest.fixture
def check(tmp_path):
    scripts, commands = shutil.copytree(ROOT / "scripts", tmp_path / "scripts"), tmp_path / "bin"
    with (scripts / "environment.sh").open("a") as file:
        file.write("install() { :; }\n")
    commands.mkdir()
    for name, source in STAND_INS.items():
        (commands / name).write_text(f"#!/bin/sh\n{source}\n")
        (commands / name).chmod(0o755)

    def check(status=0, **variables):
        env = {"PATH": f"{commands}:/usr/bin:/bin", **variables}
        return run(scripts / "check_mac.sh", "tiny", status=status, env=env).stdout

    return check


def test_the_report_has_every_step(check):
    report = check()
    assert "Apple M9, macOS 15.1" in report and report.endswith("Every step passed.\n")
    assert all(step in report for step in STEPS) and "--cpu-only" not in report


def test_it_goes_on_after_a_refused_self_check(check):
    report = check(status=1, REFUSE="1")
    assert "self-check failed" in report and report.endswith("Failed: Self-check.\n")
    assert all(step in report for step in (*STEPS, "generate tiny --cpu-only"))


@pytest.mark.slow
def test_the_sweep_and_missing_peers(tiny_ggml):
    sweep = run(sys.executable, ROOT / "scripts/sweep.py", tiny_ggml, TRAIN, 0.1).stdout
    assert "Batch of 16" in sweep and "\n| 1 | cpu | " in sweep
    path = {"PATH": str(Path(sys.executable).parent)}
    table = run(sys.executable, ROOT / "scripts/mac_peers.py", tiny_ggml, TRAIN, env=path).stdout
    assert "news" in table and "| whisper.cpp f16 | not installed |" in table
