"""A real server in this process, whose model can be told to fail."""

import contextlib
import socket
import threading

import uvicorn

from maskworld.errors import BackendError
from maskworld_envs.registry import find_world
from maskworld_server.api.app import create_app
from maskworld_server.episodes.episode import Hosted
from maskworld_server.episodes.service import Service
from maskworld_server.stores.sqlite import SqliteStore
from support import EXAMPLES, Scripted


@contextlib.contextmanager
def flaky_server():
    """Yield a service with a `url`. Its model fails `outages` times, and is wrong otherwise."""

    def write(_):
        if service.outages:
            service.outages -= 1
            raise BackendError("the model is down")
        return "?"

    worlds = map(find_world, ("household", str(EXAMPLES / "library.yaml")))
    service = Service([Hosted(world, Scripted(write)) for world in worlds], SqliteStore())
    server = uvicorn.Server(uvicorn.Config(create_app(service), log_level="error"))
    with contextlib.closing(socket.create_server(("127.0.0.1", 0))) as listener:
        service.url, service.outages = f"http://127.0.0.1:{listener.getsockname()[1]}", 0
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield service
        server.should_exit = True
        thread.join()
