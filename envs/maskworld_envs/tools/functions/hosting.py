"""The program that holds a world's code. It loads the code once, and forks the tool processes.

Forking is safe here, unlike in the server, since this process has no threads or clients.
"""

import contextlib
import gc
import os
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from maskworld.errors import InvalidRequestError
from maskworld_envs.tools.base import DEFAULT_TODAY
from maskworld_envs.tools.functions.repeatable import pinned
from maskworld_envs.tools.functions.toolbox import Toolbox


def main() -> None:
    """Fork a process for each socket that arrives. End all of them once the server is gone."""
    control = socket.socket(fileno=int(sys.argv[1]))
    del sys.argv[1:]
    toolbox = _loaded(Connection(os.dup(control.fileno())))
    gc.freeze()  # A collection in a child would copy every page that it shares with this process.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The system then reaps the children.
    while sockets := socket.recv_fds(control, 1, 1)[1]:
        if os.fork() == 0:
            control.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            _serve(Connection(sockets[0]), toolbox)
        os.close(sockets[0])
    os.killpg(0, signal.SIGKILL)  # This process started a session, so the group is its own.


def _loaded(control: Connection) -> Toolbox | InvalidRequestError:
    with control, pinned(DEFAULT_TODAY, "import"):
        try:
            make: Callable[[], Toolbox] = control.recv()
            toolbox = make()
        except (Exception, SystemExit) as error:
            return _described(error)
    with contextlib.suppress(Exception):  # It comes up again when the task is asked for.
        toolbox.draft(0)  # Tasks often share their state, which every fork then has ready.
    return toolbox


def _serve(connection: Connection, toolbox: Toolbox | InvalidRequestError) -> NoReturn:
    try:
        while True:
            method, arguments = connection.recv()
            try:
                is_loaded = isinstance(toolbox, Toolbox)
                answer = method(toolbox, *arguments) if is_loaded else toolbox
            except Exception as error:
                answer = _described(error)
            connection.send(answer)
    finally:
        os._exit(0)


def _described(error: BaseException) -> InvalidRequestError:
    """Return an error that names the cause and its place, and that any process can unpickle."""
    if isinstance(error, InvalidRequestError):
        return InvalidRequestError(str(error))
    ours = (str(Path(__file__).parent), "<frozen")
    frames = [
        f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(ours)
    ]
    place = f"{frames[0].filename}:{frames[0].lineno}: " if frames else ""
    return InvalidRequestError(f"{place}{type(error).__name__}: {error}")
