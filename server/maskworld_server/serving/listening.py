"""Binds a server's port, and makes a server exit with its parent. It has no slow imports."""

import os
import socket
import sys
import threading
from collections.abc import Callable

from maskworld.errors import InvalidRequestError


def bind(host: str, port: int) -> socket.socket:
    """Return a socket that holds the port, and does not listen yet."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    if os.name == "posix":
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        raise InvalidRequestError(f"cannot listen on {host}:{port}: {error.strerror}") from error
    return listener


def http_url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def exit_when_stdin_closes(clean_up: Callable[[], None] = lambda: None) -> None:
    """End this process when its parent does, even if the parent is killed."""

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        clean_up()
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
