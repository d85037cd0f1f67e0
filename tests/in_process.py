"""Runs `maskworld` commands in the test's own process, which saves importing torch each time."""

import contextlib
import io
import itertools
import os
import re
import signal
import sys
from dataclasses import make_dataclass
from subprocess import CompletedProcess
from unittest import mock

from filelock import FileLock

from forked import forkserver
from maskworld_server.cli import main


def run(*arguments, cwd="."):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.chdir(cwd), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
    if isinstance(status, str):
        err.write(f"{status}\n")
    return CompletedProcess(arguments, int(bool(status)), out.getvalue(), err.getvalue())


def succeed(*arguments, cwd="."):
    result = run(*arguments, cwd=cwd)
    assert result.returncode == 0, result.stderr
    return result


def run_until_killed(command, pattern, count=1):
    """Run a command in a child process, and return its exit code.

    The child gets SIGKILL just before it renames or removes a matching path for the `count`th
    time. It trains a tiny model, and is forked from a process that has done the slow imports.
    """
    child = forkserver.Process(target=_run_as_child, args=(command, pattern, count))
    child.start()
    child.join()
    return child.exitcode


def _run_as_child(command, pattern, count):
    matches = itertools.count(1)

    def kill(event, arguments):
        is_change = event in ("os.rename", "os.remove", "os.rmdir")
        if is_change and re.search(pattern, str(arguments[0])) and next(matches) == count:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(kill)
    with tiny_training():
        os._exit(run(*command).returncode)


def training_with(**settings):
    """Patch `learn` to train its small models with other defaults."""
    from maskworld_server.learning.small import supervised

    fields = [(name, int, value) for name, value in settings.items()]
    config = make_dataclass("Config", fields, bases=(supervised.TrainConfig,), frozen=True)
    return mock.patch.object(supervised, "TrainConfig", config)


def tiny_training():
    """Train a tiny model with frequent checkpoints, for tests that ask nothing of its quality."""
    return training_with(batch_size=16, width=32, layers=1, round_steps=2)


@contextlib.contextmanager
def shared_folder(tmp_path_factory, config, name):
    """Lock a folder that all of a run's xdist workers share, so that only one of them fills it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if hasattr(config, "workerinput") else base) / name
    folder.mkdir(exist_ok=True)
    with FileLock(folder / ".fixture.lock"):
        yield folder
