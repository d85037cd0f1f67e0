"""Starts a server as a child process.

This module is not public: maskworld's own packages share it, and it may change in any release.
"""

import contextlib
import importlib.util
import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Sequence
from typing import NamedTuple

from maskworld.errors import ServerUnreachableError

_FLAGS = ("--embedded", "--store=memory", "--log-format=text", "--log-level=warning")


class Address(NamedTuple):
    url: str
    api_key: str | None


class ServerProcess:
    """Runs a server on a free loopback port, protected by a random API key.

    A separate process keeps torch out of the trainer's. The server exits when its standard input
    closes, so it stops even when its owner is killed.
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

    def ending(self, wait: float = 0) -> str | None:
        """Describe how the process exited. Return None if it runs, or if we did not start it."""
        if os.getpid() != self._owner:
            return None
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(wait)
        if (code := self.process.returncode) is None:
            return None
        if code >= 0:
            return f"exited with status {code}"
        hint = ", as when memory runs out" if -code == signal.SIGKILL else ""
        return f"was ended by signal {-code} ({signal.strsignal(-code)}{hint})"
