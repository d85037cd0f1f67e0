"""`maskworld serve`."""

import argparse
import gc
import logging
import os
import socket
import sys
import threading

import uvicorn

from maskworld.errors import InvalidRequestError
from maskworld_envs.registry import all_worlds
from maskworld_server.api.app import create_app
from maskworld_server.backends.loading import ModelSettings, backends_for
from maskworld_server.episodes.episode import EpisodeStore
from maskworld_server.episodes.service import Hosted, Service


def serve(arguments: argparse.Namespace) -> None:
    logging.basicConfig(format="maskworld: %(levelname)s: %(message)s")
    if arguments.embedded:
        arguments.host, arguments.port = "127.0.0.1", 0
        threading.Thread(target=_end_with_owner, daemon=True).start()
    listener = _bind(arguments.host, arguments.port)

    worlds = all_worlds(arguments.world or _listed("MASKWORLD_WORLD", os.pathsep))
    settings = ModelSettings(
        arguments.model or _listed("MASKWORLD_MODEL", ","),
        arguments.backend_url,
        arguments.backend_api_key,
        arguments.backend_timeout,
        arguments.cache_mb,
        lazy=arguments.embedded,
    )
    backends = backends_for(worlds, settings)
    hosted = [Hosted(world, backends[world.name]) for world in worlds]
    service = Service(hosted, EpisodeStore(arguments.idle_seconds))
    app = create_app(service, api_key=arguments.api_key)
    gc.freeze()  # Otherwise each full collection walks all that was imported, in mid-step.

    listener.listen(2048)
    host = f"[{arguments.host}]" if ":" in arguments.host else arguments.host
    url = f"http://{host}:{listener.getsockname()[1]}"
    if arguments.embedded:
        print(url, flush=True)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Nobody reads that pipe any more.
    else:
        print(f"Serving {', '.join(service.hosted)} at {url} (API docs: {url}/docs)", flush=True)
    config = uvicorn.Config(app, log_level="warning", access_log=False, timeout_keep_alive=75)
    uvicorn.Server(config).run([listener])


def _listed(variable: str, separator: str) -> list[str]:
    return [
        entry.strip() for entry in os.environ.get(variable, "").split(separator) if entry.strip()
    ]


def _bind(host: str, port: int) -> socket.socket:
    """Before the models load, so that a taken port is a quick error."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    if os.name == "posix":
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        raise InvalidRequestError(f"cannot listen on {host}:{port}: {error.strerror}") from error
    return listener


def _end_with_owner() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)
