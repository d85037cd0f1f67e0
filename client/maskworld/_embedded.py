"""The private server that a process gets when it names no URL."""

import atexit
import importlib.util
import multiprocessing
import os
import secrets
import subprocess
import sys
import threading
from collections.abc import Sequence
from typing import NamedTuple

from maskworld.errors import ServerUnreachableError

_HANDOVER = "_MASKWORLD_EMBEDDED"
_FLAGS = ("--embedded", "--store=memory", "--log-format=text", "--log-level=warning")


class Address(NamedTuple):
    url: str
    api_key: str | None


class ServerProcess:
    """A server on a free loopback port, behind a random key.

    It runs apart so that torch stays out of the trainer's process. It ends when its standard input
    closes, so it goes even when its owner is killed.
    """

    def __init__(self, arguments: Sequence[str] = ()) -> None:
        if importlib.util.find_spec("uvicorn") is None:
            raise ServerUnreachableError(
                "no server: pass `url`, set MASKWORLD_URL, or install maskworld's `server` extra"
            )
        key = secrets.token_hex()
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "maskworld_server", "serve", *_FLAGS, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"MASKWORLD_API_KEY": key},
            start_new_session=True,  # Ctrl-C in a notebook must not end it.
        )
        self._owner = os.getpid()
        assert self.process.stdout is not None
        url = next((line.strip() for line in self.process.stdout if line.startswith("http")), None)
        if url is None:
            self.stop()
            raise ServerUnreachableError("the embedded server did not start; its error is above")
        self.address = Address(url, key)

    def stop(self) -> None:
        if os.getpid() == self._owner:
            with self.process:
                self.process.kill()


_lock = threading.Lock()
_server: ServerProcess | None = None


def find_server(url: str | None, api_key: str | None) -> Address:
    """The server at `url` or MASKWORLD_URL, or else the embedded one, started if need be."""
    global _server
    if url := url or os.environ.get("MASKWORLD_URL"):
        return Address(url.strip().rstrip("/"), api_key or os.environ.get("MASKWORLD_API_KEY"))
    if multiprocessing.parent_process() and _HANDOVER in os.environ:
        return Address(*os.environ[_HANDOVER].split())  # Workers share their parent's.
    with _lock:
        if _server is None:
            _server = ServerProcess()
            atexit.register(_server.stop)
            os.environ[_HANDOVER] = f"{_server.address.url} {_server.address.api_key}"
        return _server.address
