"""Runs a world's code in other processes.

A thread cannot be stopped, and `9**9**9` in one would stop all others too. A process also has a
clock, random numbers and a hash seed of its own, which can be pinned without harm to the server.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Concatenate, ParamSpec, TypeVar

import cloudpickle  # type: ignore[import-untyped]

from maskworld.errors import InvalidRequestError
from maskworld_envs.tools.functions.toolbox import Toolbox

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")

_MAX_QUICK_REQUESTS = 4
_QUICK_SECONDS = 0.1
"""A request that takes longer gives up its place, so the next one gets another process."""
_MAX_PROCESSES = 32
"""With more, tools that are merely slow would starve each other until they time out."""
_PROGRAM = "from maskworld_envs.tools.functions.hosting import main; main()"


class ProcessEndedError(Exception):
    """The process ended before it answered, because its code took too long or crashed."""


class ToolProcesses:
    """A pool that starts on first use, and that any number of threads may share."""

    def __init__(self, make_toolbox: Callable[[], Toolbox]) -> None:
        self._make_toolbox = make_toolbox
        self._processes = threading.Semaphore(_MAX_PROCESSES)
        self._places = threading.Semaphore(_MAX_QUICK_REQUESTS)
        self._lock = threading.Lock()
        self._host: _Host | None = None

    def ask(
        self,
        method: Callable[Concatenate[Toolbox, Arguments], Answer],
        *arguments: Arguments.args,
        **_: Arguments.kwargs,
    ) -> Answer:
        """Call a method of the toolbox in one of the processes, and wait for its answer."""
        with self._processes:
            try:
                with self._places:
                    host, connection = self._connection()
                    connection.send((method, arguments))
                    connection.poll(_QUICK_SECONDS)
                answer: Answer = connection.recv()
            except (EOFError, OSError) as error:
                raise ProcessEndedError from error
            host.idle.append(connection)
        if isinstance(answer, InvalidRequestError):
            raise answer
        return answer

    def _connection(self) -> tuple["_Host", Connection]:
        with self._lock:
            if self._host is None or not self._host.is_usable():
                self._host = _Host(self._make_toolbox)
            while self._host.idle:
                if not (connection := self._host.idle.pop()).poll():  # Else its process has ended.
                    return self._host, connection
            return self._host, self._host.fork()


class _Host:
    """The process that forks the others. All of them end when this object is dropped."""

    def __init__(self, make_toolbox: Callable[[], Toolbox]) -> None:
        try:
            code = cloudpickle.dumps(make_toolbox)
        except Exception as error:
            raise InvalidRequestError(
                f"the world cannot be sent to another process ({error}). Put it in a file, and "
                "serve that, or read it with `FunctionWorld.load`"
            ) from error
        self._owner = os.getpid()
        self.idle: list[Connection] = []
        self._control, theirs = socket.socketpair()
        # With a random hash seed, a set of strings would have another order after each restart.
        variables = {"PYTHONHASHSEED": "0", "PYTHONPATH": os.pathsep.join(sys.path), "TZ": "UTC"}
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-P", "-c", _PROGRAM, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=2,  # What a tool prints must not mix with a command's own output.
                pass_fds=[theirs.fileno()],
                env=os.environ | variables,
                start_new_session=True,
            )
        weakref.finalize(self, _stop, self._control, self._process, self._owner)
        with Connection(os.dup(self._control.fileno())) as connection:
            connection.send_bytes(code)

    def is_usable(self) -> bool:
        """Whether it still runs, and this process is no fork of the one that started it."""
        return self._owner == os.getpid() and self._process.poll() is None

    def fork(self) -> Connection:
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._control, [b"!"], [theirs.fileno()])
        return Connection(ours.detach())


def _stop(control: socket.socket, process: "subprocess.Popen[bytes]", owner: int) -> None:
    control.close()
    if owner == os.getpid() and process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
