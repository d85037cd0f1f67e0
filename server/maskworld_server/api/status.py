"""Defines the routes for health probes and for Prometheus."""

import math

from fastapi import APIRouter, Response

from maskworld.errors import BackendError, StoreError
from maskworld_server.episodes.service import Service


def status_routes(service: Service) -> APIRouter:
    router = APIRouter()

    @router.get("/health")
    async def health() -> dict[str, str]:
        """Report that the process is alive. Use this as a liveness probe."""
        return {"status": "healthy"}

    @router.get("/ready")
    async def ready() -> dict[str, str]:
        """Check that the store and any remote model servers answer. Use this as a readiness probe.

        Local models are loaded before the port opens.
        """
        try:
            await service.store.count()
        except StoreError as error:  # No key guards this route, so it names no address.
            raise StoreError("the store does not answer") from error
        for backend in service.backends:
            if not await backend.is_ready():
                raise BackendError(f"the remote server for {backend.name} does not answer")
        return {"status": "ready"}

    @router.get(
        "/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}}
    )
    async def metrics() -> Response:
        """Return the server's metrics, in Prometheus's text format."""
        try:
            episodes: float = await service.store.count()
        except StoreError:  # The other metrics must still be served while the store is down.
            episodes = math.nan
        text = service.metrics.render(episodes, await service.queue_depth())
        return Response(text, media_type="text/plain; version=0.0.4")

    return router
