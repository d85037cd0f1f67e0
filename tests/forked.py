"""Starts `maskworld` commands as forks of a process that has done the slow imports once.

A fork has its own memory, signals and exit code, like a command that a user starts. It shares its
hash seed, and whatever a library reads from the environment on import, with the other forks.
"""

import gc
import multiprocessing
import os
import subprocess
import sys
from multiprocessing.connection import Connection

from maskworld._embedded import _ADDRESS_VARIABLE
from maskworld_server.cli import main

forkserver = multiprocessing.get_context("forkserver")
forkserver.set_forkserver_preload(
    [
        "maskworld_server.backends.chat",
        "maskworld_server.backends.checkpoints",
        "maskworld_server.backends.small",
        "maskworld_server.backends.transcript.backend",
        "maskworld_server.learning.spec.method",
        "maskworld_server.learning.stages",
        "maskworld_server.serving.server",
        "maskworld_server.training.learn",
        "pytest",
        "torch._dynamo",
    ]
)


class Command(forkserver.Process):
    """A running command, with the methods of `subprocess.Popen` that the tests use."""

    def __init__(self, arguments, stdin, stdout, stderr, cwd=None):
        # Wrapped in a connection, a file descriptor can be sent to another process.
        streams = [Connection(os.dup(file.fileno())) for file in (stdin, stdout, stderr)]
        arguments = list(map(str, arguments))
        super().__init__(target=_run, args=(arguments, streams, dict(os.environ), cwd or "."))
        self.start()
        for stream in streams:
            stream.close()

    def send_signal(self, number):
        os.kill(self.pid, number)

    def wait(self, timeout=None):
        self.join(timeout)
        if self.exitcode is None:
            raise subprocess.TimeoutExpired("maskworld", timeout)
        return self.exitcode

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.join()


def _run(arguments, streams, variables, cwd):
    gc.freeze()  # A collection would otherwise walk, and so copy, all that was imported.
    for number, stream in enumerate(streams):
        os.dup2(stream.fileno(), number)
        stream.close()
    os.environ.clear()
    os.environ.update(variables)
    os.environ.pop(_ADDRESS_VARIABLE, None)  # It must not share the test's embedded server.
    os.chdir(cwd)
    with open(0) as sys.stdin:
        main(arguments)
