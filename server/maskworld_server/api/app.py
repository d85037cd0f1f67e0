"""Assembles the FastAPI application."""

import asyncio
import hmac
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from starlette.types import ASGIApp, Receive, Scope, Send

import maskworld
from maskworld.errors import UnauthorizedError
from maskworld_server.api.failures import error_response, handle_failures
from maskworld_server.api.mcp import mcp_routes
from maskworld_server.api.openenv import openenv_routes
from maskworld_server.api.proxy import proxy_routes
from maskworld_server.api.routes import episode_routes, status_routes
from maskworld_server.episodes.service import Service

_SECONDS_BETWEEN_SWEEPS = 10


def create_app(service: Service, *, api_key: str | None = None) -> FastAPI:
    async def sweep() -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_SWEEPS)
            service.store.expire()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        sweeper = asyncio.create_task(sweep())
        yield
        sweeper.cancel()
        await service.shut_down()

    app = FastAPI(
        title="maskworld",
        version=maskworld.__version__,
        summary="Text environments for agent RL, played by a masked diffusion world model.",
        lifespan=lifespan,
    )
    handle_failures(app)
    for routes in (episode_routes, status_routes, openenv_routes, mcp_routes, proxy_routes):
        app.include_router(routes(service))
    if api_key:
        app.add_middleware(_KeyGuard, api_key)
    return app


class _KeyGuard:
    def __init__(self, app: ASGIApp, api_key: str) -> None:
        self._app, self._key = app, api_key.strip().encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan" and scope["path"] not in ("/health", "/ready"):
            scheme, _, key = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(key, self._key):
                app = error_response(
                    UnauthorizedError("send the key as `Authorization: Bearer KEY`")
                )
        await app(scope, receive, send)
