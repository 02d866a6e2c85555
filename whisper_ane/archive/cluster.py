"""Files are sent to the workers of a Dask cluster, and results come back.

Audio travels inside each task, so the machines need no shared disk, and the scheduler can give a
lost worker's files to another without asking for them again.
"""

import logging
import os
import sys
import threading
import time
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from whisper_ane.archive import cluster_worker
from whisper_ane.archive.cluster_worker import Message, Reply, Settings
from whisper_ane.archive.inputs import STDIN
from whisper_ane.common.control import Control
from whisper_ane.common.errors import AudioError, Keyword, OptionError, WhisperAneError
from whisper_ane.transcribe.results import Result

MAX_BYTES_SENT = 2 * 10**9  # at any one time, which the scheduler holds in memory
_FILES_PER_WORKER = 2  # one to work on, and the next
_POLL_SECONDS = 1.0  # how soon a worker that joins is given files
_NEEDS_PACKAGE = "The scheduler and every worker need this release of whisper-ane installed."
_CLUSTER = Keyword("cluster")

log = logging.getLogger(__name__)


class Cluster:
    def __init__(
        self, address: str, load: Callable[[], Any], options: dict[str, Any], control: Control
    ) -> None:
        if not address.strip():  # Dask would start a cluster of its own
            raise OptionError("%s needs an address, as `dask scheduler` prints it.", _CLUSTER)
        try:
            import distributed
        except ImportError:
            raise WhisperAneError(
                "%s needs the [cluster] extra. "
                "In whisper-ane's checkout, run `pip install '.[cluster]'`.",
                _CLUSTER,
            ) from None
        self._dask, self._address, self._control = distributed, address, control
        self._settings = Settings(uuid.uuid4().hex, load, options, log.getEffectiveLevel())
        self._running: dict[Any, int] = {}  # each unfinished future, and the bytes sent with it
        self._one_is_done = threading.Event()
        self._said_once: set[Message] = set()
        # Dask logs its own tracebacks for the failures that are reported here in a line.
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        try:
            self._client = distributed.Client(address, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise WhisperAneError(
                f"Cannot reach a Dask scheduler at {address}: {error}. "
                "Give the address that `dask scheduler` prints."
            ) from None

    def __enter__(self) -> "Cluster":
        try:
            run, client = self._settings.run, self._client.id
            self._client.run_on_scheduler(cluster_worker.release_when_gone, run, client)
        except Exception as error:
            self._client.close()
            message = f"The scheduler cannot take the work: {error!r}. {_NEEDS_PACKAGE}"
            raise WhisperAneError(message) from None
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(Exception):  # the scheduler may be gone, and then so is the work
            if self._client.status == "running":
                self._client.cancel(list(self._running))
                self._client.run(cluster_worker.release, self._settings.run, on_error="ignore")
            self._client.close()

    def replies(self, paths: Sequence[str]) -> Iterator[Reply]:
        """A reply for each path, in order."""
        unsent = deque(paths)
        sent: deque[tuple[str, Any]] = deque()  # with a future, or the error that kept it here
        while unsent or sent:
            self._control.check()
            self._running = {task: size for task, size in self._running.items() if not task.done()}
            room = _FILES_PER_WORKER * self._count_workers()
            while unsent and len(self._running) < room and self._fits(unsent[0]):
                path = unsent.popleft()
                sent.append((path, self._send(path)))
            if sent and sent[0][1] not in self._running:
                yield self._receive(*sent.popleft())
            else:
                self._wait()

    def outcome(self, reply: Reply) -> Result:
        """Shows what the worker logged. Then returns its result, or raises its error."""
        for message in reply.messages_about_model:
            self._say_once(message)
        for message in reply.messages:
            log.log(message.level, message.text, *message.keywords)
        if isinstance(reply.outcome, WhisperAneError):
            raise reply.outcome
        return reply.outcome

    def _count_workers(self) -> int:
        try:
            if self._client.status != "running":
                raise ConnectionError
            count = len(self._client.nthreads())
        except OSError:
            raise self._lost_scheduler() from None
        if count == 0:
            text = f"Waiting for a worker: `dask worker {self._address}`."
            self._say_once(Message(logging.INFO, text))
        return count

    def _fits(self, path: str) -> bool:
        in_flight = sum(self._running.values())
        return in_flight == 0 or in_flight + _size_of(path) <= MAX_BYTES_SENT

    def _send(self, path: str) -> Any:
        try:
            audio = _read(path)
        except AudioError as error:
            return error
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # A partial hides the arguments from Dask, which would take some for its own keys.
            task = partial(cluster_worker.transcribe, self._settings, path, audio)
            future = self._client.submit(task, key=f"whisper-ane-{uuid.uuid4().hex}")
        future.add_done_callback(lambda _: self._one_is_done.set())
        self._running[future] = len(audio)
        return future

    def _wait(self) -> None:
        if self._running:
            self._one_is_done.wait(_POLL_SECONDS)
            self._one_is_done.clear()
        else:
            time.sleep(_POLL_SECONDS)

    def _receive(self, path: str, future: Any) -> Reply:
        if isinstance(future, AudioError):
            return Reply(future)
        try:
            return future.result()
        except self._dask.KilledWorker:
            message = "Each worker that was given %s died. Try without %s, or with more memory."
            return Reply(AudioError(message, path, _CLUSTER))
        except self._dask.CancelledError:
            raise self._lost_scheduler() from None
        except Exception as error:
            raise WhisperAneError(
                f"The cluster could not work on {path}: {error!r}. {_NEEDS_PACKAGE}"
            ) from None

    def _lost_scheduler(self) -> WhisperAneError:
        return WhisperAneError(
            f"The scheduler at {self._address} is gone, or has cancelled the work. "
            "Run the same again, and it goes on with the unfinished files."
        )

    def _say_once(self, message: Message) -> None:
        if message not in self._said_once:
            self._said_once.add(message)
            log.log(message.level, message.text, *message.keywords)


def _size_of(path: str) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0


def _read(path: str) -> bytes:
    if _size_of(path) > MAX_BYTES_SENT:
        raise AudioError(
            "%s is over %g GB, too large to send. Run it without %s, or give only its audio.",
            path,
            MAX_BYTES_SENT / 10**9,
            _CLUSTER,
        )
    try:
        return sys.stdin.buffer.read() if path == STDIN else Path(path).read_bytes()
    except OSError as error:
        raise AudioError(
            f"Cannot read {path}: {error.strerror}. Pass a file that you may read."
        ) from None
