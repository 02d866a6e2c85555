"""Keeping a Mac from idle sleep while work goes on."""

import os
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from whisper_ane.common import machine

CHECK_SECONDS = 5.0  # work that is over by then starts no process


class _Watcher:
    """Runs `caffeinate` from the first check that finds work until the first that finds none."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open_jobs = 0
        self._is_watching = False
        # A loop of short calls is a long job too, though a check may fall between two of them.
        self._job_began = False

    def enter(self) -> None:
        with self._lock:
            self._open_jobs += 1
            self._job_began = self._is_watching
            if not self._is_watching:
                self._is_watching = True
                threading.Thread(target=self._watch, name="whisper-ane awake", daemon=True).start()

    def leave(self) -> None:
        with self._lock:
            self._open_jobs -= 1

    def _finds_work_at_next_check(self) -> bool:
        time.sleep(CHECK_SECONDS)
        with self._lock:
            self._is_watching = self._open_jobs > 0 or self._job_began
            self._job_began = False
            return self._is_watching

    def _watch(self) -> None:
        if not self._finds_work_at_next_check():
            return
        caffeinate = _start_caffeinate()
        while self._finds_work_at_next_check():
            pass
        if caffeinate:
            caffeinate.terminate()
            caffeinate.wait()


def _start_caffeinate() -> subprocess.Popen[bytes] | None:
    # -i leaves the display and the lid alone. -w ends it with this process, however that dies.
    command = [machine.system_command("caffeinate"), "-i", "-w", str(os.getpid())]
    quiet = subprocess.DEVNULL
    try:
        return subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet)
    except OSError:  # a sandbox may forbid it, which is no reason to stop the work
        return None


_watchers: dict[int, _Watcher] = {}  # by process, as a forked child inherits no thread


@contextmanager
def stay_awake() -> Iterator[None]:
    """No idle sleep inside this block. It may be nested, and entered from any thread."""
    if not machine.is_mac():
        yield
        return
    watcher = _watchers.setdefault(os.getpid(), _Watcher())
    watcher.enter()
    try:
        yield
    finally:
        watcher.leave()
