"""Shares one client among a trainer's rollout objects, so that their calls are batched."""

import asyncio
import contextlib
import os
import threading
from collections import Counter
from collections.abc import AsyncIterator, Hashable

from maskworld._client import DEFAULT_TIMEOUT, AsyncClient, Client
from maskworld._embedded import find_server

_lock = threading.Lock()
_process_clients: dict[Hashable, Client] = {}
_loop_clients: dict[Hashable, AsyncClient] = {}
_users = Counter[Hashable]()


def process_client(
    url: str | None = None, api_key: str | None = None, timeout: float = DEFAULT_TIMEOUT
) -> Client:
    """Return this process's client for these settings. It stays open."""
    key = (os.getpid(), find_server(url, api_key), timeout)
    with _lock:
        if key not in _process_clients:
            _process_clients[key] = Client(url, api_key=api_key, timeout=timeout)
        return _process_clients[key]


@contextlib.asynccontextmanager
async def loop_client(
    url: str | None = None, api_key: str | None = None, timeout: float = DEFAULT_TIMEOUT
) -> AsyncIterator[AsyncClient]:
    """Yield the running event loop's client for these settings. Its last user closes it."""
    key = (asyncio.get_running_loop(), find_server(url, api_key), timeout)
    if key not in _loop_clients:
        _loop_clients[key] = AsyncClient(url, api_key=api_key, timeout=timeout)
    _users[key] += 1
    try:
        yield _loop_clients[key]
    finally:
        _users[key] -= 1
        if not _users[key]:
            del _users[key]
            await _loop_clients.pop(key).close()
