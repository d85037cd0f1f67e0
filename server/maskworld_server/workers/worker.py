"""One worker: the whole application, on the port that it shares with the others."""

import asyncio
import fcntl
import functools
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import IO

from maskworld_server.api.access import is_loopback
from maskworld_server.api.app import create_app
from maskworld_server.serving.app import (
    build_access,
    host_worlds,
    limits_of,
    load_backends,
    open_worlds,
)
from maskworld_server.serving.server import HttpServer, announce
from maskworld_server.stores.opening import default_store, is_memory, open_store
from maskworld_server.workers.folder import MODELS
from maskworld_server.workers.routing import RoutingService
from maskworld_server.workers.shared_models import load_or_share
from maskworld_server.workers.supervisor import Assignment, inherited

_POLL_SECONDS = 0.02


class Worker(HttpServer):
    def __init__(self, assignment: Assignment) -> None:
        config, folder = assignment.config, assignment.folder
        access = build_access(config, exposed=not is_loopback(config.host))
        worlds = open_worlds(config)
        url = config.store or default_store(config.port)
        store = open_store(
            str(folder.temporary_store) if is_memory(url) else url,
            functools.partial(_locked, folder.write_lock.open("ab")),
        )
        load = functools.partial(load_or_share, folder.address(MODELS))
        self._service = RoutingService(
            host_worlds(config, worlds, load_backends(config, worlds, load), load),
            store,
            limits_of(config),
            folder=folder,
            number=int(assignment.name),
            max_workers=config.max_workers,
        )
        self._assignment = assignment
        super().__init__(create_app(self._service, access, config.max_body_bytes), config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        config, url = self._assignment.config, self._assignment.url
        await self._service.join(inherited(self._assignment.unix_socket))
        while url and len(self._service.placement.ready_workers()) < config.min_workers:
            if self.should_exit:
                return
            await asyncio.sleep(_POLL_SECONDS)
        await super().startup(sockets)
        if url:
            announce(self._service, url, embedded=config.embedded)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._service.leave()
        super().handle_exit(sig, frame)


@contextmanager
def _locked(file: IO[bytes]) -> Iterator[None]:
    """Hold a lock that the kernel hands to the next waiter at once, and frees if we die."""
    fcntl.flock(file, fcntl.LOCK_EX)
    try:
        yield
    finally:
        fcntl.flock(file, fcntl.LOCK_UN)
