"""Child processes: a fresh interpreter that runs one function and talks in lines of JSON.

Not `multiprocessing`: its fork crashes Core ML, and its spawn runs an unguarded script again.
"""

import importlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO, Any, NoReturn

from whisper_ane.common import errors

Message = dict[str, Any]

_TASK_VARIABLE = "WHISPER_ANE_CHILD"
_BOOTSTRAP = (
    "import json, os, sys; "
    f"sys.path[:] = json.loads(os.environ['{_TASK_VARIABLE}'])['path']; "
    "import whisper_ane.common.processes as child; child.freeze_support()"
)
_KILL_SECONDS = 5
_freeze_support_called = False


class ChildDied(errors.WhisperAneError):
    """The other process ended without an answer."""


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._unread = b""

    def send(self, **message: Any) -> None:
        with suppress(OSError):  # a dead peer is reported by `receive`
            self._socket.sendall(json.dumps(message).encode() + b"\n")

    def receive(self, timeout: float | None = None) -> Message | None:
        """The next message, or None after `timeout`. Raises EOFError when the peer has gone."""
        while b"\n" not in self._unread:
            waiting = select.poll()
            waiting.register(self._socket, select.POLLIN)
            if not waiting.poll(None if timeout is None else timeout * 1000):
                return None
            data = b""
            with suppress(ConnectionError):
                data = self._socket.recv(65536)
            if not data:
                raise EOFError
            self._unread += data
        line, self._unread = self._unread.split(b"\n", 1)
        return json.loads(line)

    def close(self) -> None:
        self._socket.close()


class ChildProcess:
    """Runs `module:function(channel, **arguments)`. It dies with this process unless `detached`."""

    def __init__(
        self,
        target: str,
        arguments: Message,
        *,
        share: Sequence[int] = (),
        environment: Mapping[str, str] | None = None,
        detached: bool = False,
    ) -> None:
        require_freeze_support()
        command = [sys.executable] if is_frozen() else [sys.executable, "-P", "-c", _BOOTSTRAP]
        ours, theirs = socket.socketpair()
        # Nothing is sent through this pair: the child only waits for our end to close.
        lifeline, self._lifeline = socket.socketpair()
        self._channel = Channel(ours)
        self._log: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        self._log_read = 0
        task = {
            "target": target,
            "arguments": arguments,
            "channel": theirs.fileno(),
            "lifeline": None if detached else lifeline.fileno(),
            "path": [os.path.abspath(entry) for entry in sys.path],
        }
        variables = {**os.environ, **(environment or {}), _TASK_VARIABLE: json.dumps(task)}
        if detached:  # a one-file app deletes its unpacked copy on exit; this one needs its own
            variables["PYINSTALLER_RESET_ENVIRONMENT"] = "1"
        with theirs, lifeline:
            self._process = subprocess.Popen(
                command,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=(theirs.fileno(), lifeline.fileno(), *share),
                start_new_session=True,  # Ctrl-C is for the caller
            )

    def send(self, **message: Any) -> None:
        self._channel.send(**message)

    def receive(self, timeout: float | None = None) -> Message | None:
        """The child's next message. Its errors are raised here."""
        try:
            message = self._channel.receive(timeout)
        except EOFError:
            raise ChildDied(self._describe_end()) from None
        if message and "error" in message:
            parts = [p if isinstance(p, str) else errors.Keyword(*p) for p in message["error"]]
            raise getattr(errors, message["kind"], ChildDied)("%s" * len(parts), *parts)
        return message

    def new_output(self) -> str:
        """What the child has printed since the last call."""
        # pread, because the child writes at the file position that it shares with us.
        unread = os.fstat(self._log.fileno()).st_size - self._log_read
        data = os.pread(self._log.fileno(), unread, self._log_read)
        self._log_read += len(data)
        return data.decode(errors="replace")

    def _describe_end(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        status = self._process.returncode or 0
        ending = f"signal {-status}" if status < 0 else f"status {status}"
        description = f"its process ended with {ending}"
        if lines := self.new_output()[-300:].strip().splitlines():
            description += f" after: {lines[-1]}"
        return description

    def wait(self) -> None:
        self._process.wait()
        self._release()

    def stop(self) -> None:
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):  # a process stuck in a driver cannot be killed
            self._process.wait(_KILL_SECONDS)
        self._release()

    def _release(self) -> None:
        self._channel.close()
        self._lifeline.close()
        self._log.close()

    def __enter__(self) -> "ChildProcess":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def is_frozen() -> bool:
    return bool(getattr(sys, "frozen", False))


def require_freeze_support() -> None:
    if is_frozen() and not _freeze_support_called:
        raise errors.WhisperAneError(
            "This frozen app cannot start the Core ML worker. "
            "Call whisper_ane.freeze_support() first thing in its main script."
        )


def freeze_support() -> None:
    """Lets a frozen app's own executable be a child: then it never returns. Call it first."""
    global _freeze_support_called
    _freeze_support_called = True
    if _TASK_VARIABLE in os.environ:
        _serve(json.loads(os.environ.pop(_TASK_VARIABLE)))


def _parts_of(error: errors.WhisperAneError) -> list[Any]:
    """Text and keywords in turn, so that the parent's front end can still spell the keywords."""
    mark = os.urandom(8).hex()
    text = error.spelled(lambda keyword: mark + json.dumps([keyword.name, keyword.value]) + mark)
    return [json.loads(part) if index % 2 else part for index, part in enumerate(text.split(mark))]


def _serve(task: Message) -> NoReturn:
    # A program that inherited the socket would keep it open, and the parent would miss our exit.
    os.set_inheritable(task["channel"], False)
    channel = Channel(socket.socket(fileno=task["channel"]))
    if task["lifeline"] is not None:
        # No Python thread could do this while Core ML holds the GIL. The shell's read returns
        # when the parent's end closes, however it died, and the kill takes this whole group.
        subprocess.Popen(["/bin/sh", "-c", "read _; kill -9 0"], stdin=task["lifeline"])
    try:
        module, function = task["target"].split(":")
        getattr(importlib.import_module(module), function)(channel, **task["arguments"])
    except errors.WhisperAneError as error:
        kind = next(kind for kind in type(error).__mro__ if kind.__module__ == errors.__name__)
        channel.send(error=_parts_of(error), kind=kind.__name__)
    except Exception as error:
        summary = traceback.format_exception_only(error)[-1].strip()
        channel.send(error=[f"it failed with {summary}"], kind="ChildDied")
    os._exit(0)  # Core ML's late release of its inputs can crash an orderly shutdown
