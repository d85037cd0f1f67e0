"""Manages the embedded server, a private child process that is started when no URL is given."""

import atexit
import logging
import multiprocessing
import os
import socket
import threading
from urllib.parse import urlsplit

from maskworld.server_process import Address, ServerProcess

_ADDRESS_VARIABLE = "_MASKWORLD_EMBEDDED"

_log = logging.getLogger("maskworld")


_lock = threading.RLock()
_server: ServerProcess | None = None
_losses: dict[str, str] = {}
"""This maps the URL of each embedded server that has exited to a message about its exit."""


def named_url(url: str | None) -> str | None:
    return url or os.environ.get("MASKWORLD_URL") or None


def find_server(url: str | None, api_key: str | None) -> Address:
    """Return the address of the server at `url` or MASKWORLD_URL, or else of the embedded one."""
    if url := named_url(url):
        return Address(url.strip().rstrip("/"), api_key or os.environ.get("MASKWORLD_API_KEY"))
    return embedded_server()


def embedded_server() -> Address:
    """Return the embedded server's address, after starting one if none is running."""
    global _server
    with _lock:
        if address := _running():
            return address
        if loss := last_loss():
            _log.warning("Starting a new server: %s", loss)
        if _server:
            _server.stop()
        _server = ServerProcess()
        atexit.register(_server.stop)
        _losses.pop(_server.address.url, None)  # The OS may reuse a dead server's port.
        os.environ[_ADDRESS_VARIABLE] = f"{_server.address.url} {_server.address.api_key}"
        return _server.address


def is_running() -> bool:
    with _lock:
        return _running() is not None


def loss_of(url: str) -> str | None:
    """Describe how the embedded server at `url` exited. Return None if it still runs."""
    with _lock:
        if url not in _losses and _refuses_connections(url):
            ending = _server.ending(wait=1) if _server and _server.address.url == url else None
            _note_loss(url, ending or "has ended")
        return _losses.get(url)


def last_loss() -> str | None:
    """Describe the most recent exit of an embedded server, if there has been one."""
    return next(reversed(_losses.values()), None)


def _running() -> Address | None:
    """Return the address of this process's or its parent's embedded server, if that still runs."""
    if _server:
        address = _server.address
        if ending := _server.ending():
            _note_loss(address.url, ending)
    elif multiprocessing.parent_process() and _ADDRESS_VARIABLE in os.environ:
        address = Address(*os.environ[_ADDRESS_VARIABLE].split())  # The parent's server.
    else:
        return None
    return None if address.url in _losses else address


def _note_loss(url: str, ending: str) -> None:
    _losses[url] = f"the embedded server at {url} {ending}, and its episodes are lost"


def _refuses_connections(url: str) -> bool:
    """Probe the port, since a worker process cannot poll a server that its parent started."""
    parts = urlsplit(url)
    try:
        socket.create_connection((parts.hostname, parts.port or 0), timeout=1).close()
    except OSError as error:
        return isinstance(error, ConnectionRefusedError)
    return False
