"""Assembles the FastAPI application."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

import maskworld
from maskworld import wire
from maskworld.errors import StoreError
from maskworld_server.api.access import Access
from maskworld_server.api.docs import ASSETS_PATH, add_examples, declare_bearer_key
from maskworld_server.api.failures import Failures
from maskworld_server.api.gate import Gate
from maskworld_server.api.mcp import mcp_routes
from maskworld_server.api.openenv import openenv_routes
from maskworld_server.api.playground import playground_routes
from maskworld_server.api.proxy import proxy_routes
from maskworld_server.api.routes import episode_routes
from maskworld_server.api.status import status_routes
from maskworld_server.api.tasks import task_routes
from maskworld_server.episodes.service import Service

_log = logging.getLogger("maskworld")


def create_app(
    service: Service, access: Access | None = None, max_body_bytes: int = 16 << 20
) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        sweeper = asyncio.create_task(_sweep(service))
        yield
        sweeper.cancel()
        await service.shut_down()
        _log.info("Stopped", extra={"event": "stopped"})

    failure = {"model": wire.ErrorReply}
    app = FastAPIOffline(  # Serves Swagger UI itself, where FastAPI would link to a CDN.
        static_url=ASSETS_PATH,
        title="maskworld",
        version=maskworld.__version__,
        summary="Text environments for agent RL, played by a masked diffusion world model.",
        lifespan=lifespan,
        responses={"4XX": failure, "5XX": failure},
    )
    app.state.service = service
    Failures(service.metrics).handle_for(app)
    for routes in (episode_routes, status_routes, openenv_routes, mcp_routes, proxy_routes):
        app.include_router(routes(service))
    app.include_router(task_routes())
    app.include_router(playground_routes())
    add_examples(app)
    if access and access.owners:
        declare_bearer_key(app)
    app.add_middleware(Gate, access or Access(), max_body_bytes, service.metrics)
    return app


async def _sweep(service: Service) -> None:
    """Delete idle episodes, a few times in each idle period."""
    interval = min(10, max(service.limits.idle_seconds / 4, 0.05))
    while True:
        service.metrics.count_engine_usage()
        try:
            await service.store.keep_time(interval)
            if count := await service.expire():
                _log.info("%d episodes expired", count, extra={"event": "expired", "count": count})
        except StoreError as error:
            service.metrics.count_failure(error)
        await asyncio.sleep(interval)
