"""Defines two deployments: `api` runs the worlds and routes, and `model` runs the models."""

import asyncio
import gc
import shlex
from dataclasses import replace
from typing import Any

from fastapi import FastAPI
from ray import serve
from ray.serve.handle import DeploymentHandle

from maskworld.errors import InvalidRequestError
from maskworld_server.api.access import Access
from maskworld_server.api.app import create_app
from maskworld_server.backends.backend import Backend
from maskworld_server.backends.forwarding import Traits
from maskworld_server.episodes.service import Service
from maskworld_server.event_loop.collector import keep_collections_short
from maskworld_server.ray_serve.backend import Call, RayBackend
from maskworld_server.serving.app import (
    build_access,
    host_worlds,
    limits_of,
    load_backends,
    open_worlds,
)
from maskworld_server.serving.config import ServeConfig
from maskworld_server.serving.flags import parse_serve_flags, with_list_variables
from maskworld_server.serving.logs import set_up_logs
from maskworld_server.stores.opening import is_redis, open_store

_FAST_SCALING = {"look_back_period_s": 12, "upscale_delay_s": 3}  # Rollouts come in bursts.


def build(args: dict[str, Any]) -> serve.Application:
    """Build the application for a Serve config. `args["flags"]` has flags of `maskworld serve`."""
    if unknown := set(args) - {"flags"}:
        raise InvalidRequestError(f"the only argument is `flags`, not `{min(unknown)}`")
    flags = args.get("flags") or []
    flags = shlex.split(flags) if isinstance(flags, str) else list(map(str, flags))
    config = parse_serve_flags(flags)
    return application(config, build_access(config, exposed=True))


def application(config: ServeConfig, access: Access) -> serve.Application:
    if not is_redis(config.store or ""):
        raise InvalidRequestError("replicas need a shared store: pass --store redis://HOST")
    shared: dict[str, Any] = {
        # The service has its own limit, and answers 429 past it.
        "max_ongoing_requests": 2 * config.max_queue,
        "graceful_shutdown_timeout_s": config.drain_seconds,
        "health_check_period_s": 2,
        "logging_config": {"enable_access_log": False},
    }

    def options(name: str, replicas: tuple[int, int], target: int) -> dict[str, Any]:
        scaling = {"min_replicas": replicas[0], "max_replicas": replicas[1]}
        return shared | {
            "name": name,
            "autoscaling_config": scaling | _FAST_SCALING | {"target_ongoing_requests": target},
            "ray_actor_options": {"num_cpus": 0},
        }

    # One call to a model replica is a whole batch, so two at once mean that one is waiting.
    models = serve.deployment(Models, **options("model", config.model_replicas, 2))
    api = serve.deployment(serve.ingress()(Api), **options("api", config.api_replicas, 16))
    config = replace(config, api_keys=())  # Ray stores what it binds. `access` has only digests.
    app: serve.Application = api.bind(config, access, models.bind(config))
    return app


class Models:
    """A replica of the `model` deployment loads the back ends and runs batches of calls to them."""

    def __init__(self, config: ServeConfig) -> None:
        config = with_list_variables(config)  # A worker's variables may differ from the head's.
        self._backends = load_backends(config, open_worlds(config))
        gc.freeze()

    async def traits(self) -> dict[str, Traits]:
        return {world: Traits.of(backend) for world, backend in self._backends.items()}

    async def run_batch(self, world: str, calls: list[Call]) -> list[Any]:
        backend = self._backends[world]
        results = (getattr(backend, call.method)(*call.arguments) for call in calls)
        return await asyncio.gather(*results, return_exceptions=True)


class Api:
    """A replica of the `api` deployment serves the HTTP API, and calls `Models` for inference."""

    async def __init__(  # type: ignore[misc]  # Ray awaits it.
        self, config: ServeConfig, access: Access, models: DeploymentHandle[Any]
    ) -> None:
        config = with_list_variables(config)
        set_up_logs(config.log_format, config.log_level)
        traits: dict[str, Traits] = await models.traits.remote()
        backends: dict[str, Backend] = {
            world: RayBackend(models, world, found) for world, found in traits.items()
        }
        assert config.store
        store = open_store(config.store)
        hosted = host_worlds(config, open_worlds(config, are_checked=True), backends)
        service = Service(hosted, store, limits_of(config))
        service.metrics.labels["replica"] = serve.get_replica_context().replica_id.unique_id
        self._app = create_app(service, access, config.max_body_bytes)
        keep_collections_short()

    def __serve_build_asgi_app__(self) -> FastAPI:
        return self._app
