"""Starts a server's processes, replaces those that die, and stops them. It serves no request.

It holds each process's Unix socket, and starts a process when somebody first connects to it (socket
activation). That is how workers ask for the shared models, and for more workers.
"""

import logging
import os
import pickle
import selectors
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from maskworld_server.serving.config import ServeConfig
from maskworld_server.serving.listening import bind, exit_when_stdin_closes, http_url
from maskworld_server.serving.logs import set_up_logs
from maskworld_server.workers.folder import MODELS, ServerFolder
from maskworld_server.workers.placement import Placement

_log = logging.getLogger("maskworld")

_POLL_SECONDS = 0.05
_MAX_RESTART_DELAY_SECONDS = 30
_SECONDS_TO_EXIT = 10


@dataclass(frozen=True)
class Assignment:
    """All that a new process needs to know. It arrives on the process's standard input."""

    name: int | str
    config: ServeConfig
    folder: ServerFolder
    unix_socket: int
    http_socket: int
    url: str | None
    """Only the first worker gets the server's URL, to announce when all workers are ready."""


def inherited(descriptor: int) -> socket.socket:
    """Return a socket of an `Assignment`, which this process's own children will not get."""
    found = socket.socket(fileno=descriptor)
    found.set_inheritable(False)
    return found


@dataclass
class _Child:
    name: int | str
    listener: socket.socket
    is_wanted: bool = False
    process: subprocess.Popen[bytes] | None = None
    started_at: float = 0.0
    restart_at: float = 0.0
    restart_delay: float = 0.0


def supervise(config: ServeConfig) -> int:
    """Serve until SIGTERM or Ctrl-C, and return the exit status."""
    set_up_logs(config.log_format, config.log_level)
    with bind(config.host, config.port) as http:
        folder = ServerFolder.create()
        if config.embedded:
            exit_when_stdin_closes(folder.delete)
        supervisor = _Supervisor(config, folder, http)
        try:
            return supervisor.run()
        finally:
            supervisor.stop()
            folder.delete()


class _Supervisor:
    def __init__(self, config: ServeConfig, folder: ServerFolder, http: socket.socket) -> None:
        address, port, *_ = http.getsockname()
        self._url = http_url(config.host, port)
        self._config = replace(config, host=address, port=port)
        self._folder, self._http = folder, http
        self._placement = Placement(folder.placement)
        self._workers = [_Child(n, folder.listen(n)) for n in range(config.max_workers)]
        self._models = _Child(MODELS, folder.listen(MODELS))
        self._has_started = self._must_stop = False

    def run(self) -> int:
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_must_stop", True))
        # The first worker starts alone, so that a mistake in the flags is reported once.
        for count in (1, self._config.min_workers):
            for child in self._workers[:count]:
                child.is_wanted = True
            while len(self._placement.ready_workers()) < count and not self._must_stop:
                if status := self._tend():
                    return status
        self._has_started = True
        while not self._must_stop:
            self._tend()
        return 0

    def stop(self) -> None:
        """Let the workers finish their requests, and only then stop the models that they use."""
        self._http.close()
        for group in (self._workers, [self._models]):
            for child in group:
                child.listener.close()
                if child.process:
                    child.process.terminate()
            deadline = time.monotonic() + self._config.drain_seconds + _SECONDS_TO_EXIT
            for process in filter(None, [child.process for child in group]):
                with suppress(subprocess.TimeoutExpired):
                    process.wait(deadline - time.monotonic())
                process.kill()

    def _tend(self) -> int | None:
        """Start what is wanted, and wait briefly. Return a status if start-up has failed."""
        with selectors.DefaultSelector() as asked_for:
            for child in (*self._workers, self._models):
                if child.process and (status := child.process.poll()) is not None:
                    if not self._has_started:
                        return status if status > 0 else _report_signal(child, -status)
                    self._clean_up_after(child, status)
                if not child.is_wanted:
                    asked_for.register(child.listener, selectors.EVENT_READ, child)
                elif child.process is None and time.monotonic() >= child.restart_at:
                    self._start(child)
            for key, _ in asked_for.select(_POLL_SECONDS):
                key.data.is_wanted = True
        return None

    def _start(self, child: _Child) -> None:
        announces = child.name == 0 and not self._has_started
        sockets = child.listener.fileno(), self._http.fileno()
        variables = {"PROMETHEUS_MULTIPROC_DIR": str(self._folder.metrics)}
        if child.name != MODELS:
            variables["OMP_NUM_THREADS"] = "1"  # Each worker has one core's share.
        child.started_at = time.monotonic()
        child.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "maskworld_server.workers", str(child.name)],
            stdin=subprocess.PIPE,
            stdout=None if announces else sys.stderr.fileno(),
            env=os.environ | variables,
            pass_fds=sockets[:1] if child.name == MODELS else sockets,
            start_new_session=True,  # Ctrl-C reaches only us, and we stop them in order.
        )
        url = self._url if announces else None
        assignment = Assignment(child.name, self._config, self._folder, *sockets, url)
        assert child.process.stdin is not None
        with suppress(BrokenPipeError):  # It has died already, which the next poll finds.
            pickle.dump(assignment, child.process.stdin)
            child.process.stdin.flush()

    def _clean_up_after(self, child: _Child, status: int) -> None:
        if isinstance(child.name, int):
            self._placement.remove_worker(child.name)
        # Closing the socket tells those who have connected meanwhile that nobody will answer.
        child.listener.close()
        child.listener, child.process = self._folder.listen(child.name), None
        # Exponential backoff, for a process that keeps dying soon after it starts.
        if time.monotonic() - child.started_at > _MAX_RESTART_DELAY_SECONDS:
            child.restart_delay = 0
        child.restart_at = time.monotonic() + child.restart_delay
        child.restart_delay = min(2 * child.restart_delay + 1, _MAX_RESTART_DELAY_SECONDS)
        _log.warning(
            "Worker `%s` ended with status %d, and will be replaced",
            *(child.name, status),
            extra={"event": "worker_lost", "worker": child.name, "status": status},
        )


def _report_signal(child: _Child, number: int) -> int:
    _log.error("Worker `%s` was ended by signal %d as it started", child.name, number)
    return 1
