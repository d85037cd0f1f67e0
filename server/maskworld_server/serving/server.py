"""Runs the application in one process, under uvicorn."""

import logging
import os
import signal
import sys
from dataclasses import replace

import uvicorn
from fastapi import FastAPI

from maskworld_server.episodes.service import Service
from maskworld_server.event_loop.collector import keep_collections_short
from maskworld_server.serving.app import build_app
from maskworld_server.serving.config import ServeConfig
from maskworld_server.serving.listening import bind, exit_when_stdin_closes, http_url
from maskworld_server.serving.logs import set_up_logs

_log = logging.getLogger("maskworld")

_KEEP_ALIVE_SECONDS = 75
_BACKLOG = 2048


def serve(config: ServeConfig) -> None:
    """Serve until SIGTERM or Ctrl-C, then let running requests finish."""
    if config.embedded:
        exit_when_stdin_closes()
    set_up_logs(config.log_format, config.log_level)
    listener = bind(config.host, config.port)  # First, so that a taken port is a quick error.
    address, port, *_ = listener.getsockname()
    app = build_app(replace(config, host=address, port=port))
    server = HttpServer(app, config)
    listener.listen(_BACKLOG)
    announce(app.state.service, http_url(config.host, port), embedded=config.embedded)
    server.run([listener])


class HttpServer(uvicorn.Server):
    """Sets up uvicorn, the signal handler and the garbage collector for this process."""

    def __init__(self, app: FastAPI, config: ServeConfig) -> None:
        super().__init__(
            uvicorn.Config(
                app,
                log_config=None,
                access_log=False,
                backlog=_BACKLOG,
                timeout_keep_alive=_KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=config.drain_seconds,
                ws_max_size=config.max_body_bytes,
            )
        )
        # uvicorn drains, then raises the signal again. The default handler would exit as a failure.
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "should_exit", True))
        keep_collections_short()


def announce(service: Service, url: str, *, embedded: bool) -> None:
    """Print the server's URL. The owner of an embedded server reads it from standard output."""
    if embedded:
        print(url, flush=True)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # The owner reads only that one line.
    else:
        print(f"Serving {', '.join(service.hosted)} at {url} (API docs: {url}/docs)", flush=True)
    store = service.store.name
    started = {"event": "started", "url": url, "store": store}
    _log.info("Episodes are kept in %s", store, extra=started)
