"""--cluster, on a scheduler and workers that these tests start on loopback."""

import json
import re
import socket
import sys
import threading
from contextlib import ExitStack, contextmanager
from subprocess import DEVNULL

import pytest

from scripts.speech_set import write_wav
from tests.support import COMMAND, ROOT, THANKS, join, start, until, words
from whisper_ane.archive import cluster_worker

FILES = 200
FLAGS = "-f txt,json --language en"


@contextmanager
def dask_process(*arguments):
    command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
    with start(
        *command, "--dashboard-address", "127.0.0.1:0", stdout=DEVNULL, stderr=DEVNULL, cwd=ROOT
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def cluster(tmp_path):
    """The scheduler's address, and two workers."""
    file = tmp_path / "scheduler.json"
    with ExitStack() as stack:
        stack.enter_context(dask_process("scheduler", "--port", "0", "--scheduler-file", file))
        worker = ["worker", "--scheduler-file", file, "--nthreads", "1", "--no-nanny"]
        workers = [stack.enter_context(dask_process(*worker)) for _ in range(2)]
        until(lambda: file.exists() and file.read_text().strip().endswith("}"))
        yield json.loads(file.read_text())["address"], workers


@pytest.mark.slow
def test_200_files_a_killed_worker_and_a_killed_client(
    transcribe, tiny_ggml, cluster, make, texts_in, tmp_path
):
    from distributed import Client

    address, workers = cluster
    make("in/bad.mp3", "not audio")
    for number in range(FILES):
        # Each has a length of its own, so a result under the wrong name would show.
        write_wav(tmp_path / f"in/{number:03}.wav", join(THANKS, number / 1000))

    def kill_a_worker():
        until(lambda: (tmp_path / "shared/060.txt").exists())
        workers[0].kill()

    killer = threading.Thread(target=kill_a_worker, daemon=True)
    killer.start()
    shared = transcribe(
        "in -o shared --table shared.csv --debug --cluster", address, FLAGS, status=1
    )
    killer.join()
    local = transcribe("in -o local --table local.csv", FLAGS, status=1)

    assert workers[0].poll() is not None and len(texts_in("local")) == 2 * FILES
    assert texts_in("shared") == texts_in("local")
    assert shared.stdout == local.stdout and words(local.stdout) == ["thank", "you"] * FILES
    assert shared.stderr.splitlines()[-3:] == local.stderr.splitlines()[-3:]
    tables = [
        (tmp_path / f"{name}.csv").read_text().replace(name, "") for name in ("shared", "local")
    ]
    assert tables[0] == tables[1]
    loads = re.findall(r"Process (\d+) loaded the model at", shared.stderr)
    assert sorted(map(int, loads)) == sorted(worker.pid for worker in workers)

    # The worker lets go of its model even if the client is killed.
    with Client(address) as client:
        line = ["run", "in", "--model", tiny_ggml, "--encoder", "cpu", "--cluster", address]

        def models():
            return sum(client.run(lambda: len(cluster_worker._models)).values())

        assert models() == 0
        with start(*COMMAND, *line, cwd=tmp_path) as process:
            until(models)
            process.kill()
        until(lambda: models() == 0)

    missing = transcribe("in/000.wav --model nonesuch --cluster", address, status=1)
    assert "There is no model 'nonesuch'" in missing.stderr


@pytest.mark.slow
def test_no_scheduler_at_the_address(command):
    import dask

    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        shown = command("run", THANKS, "--cluster", address, status=1).stderr
    assert "Cannot reach a Dask scheduler" in shown and shown.count("\n") == 1


def test_without_dask(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "[cluster] extra" in command("run", THANKS, "--cluster inproc://none", status=1).stderr
