"""Builds the ASGI application from a `ServeConfig`. Workers and Ray use the same parts."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fastapi import FastAPI

from maskworld.errors import InvalidRequestError
from maskworld_envs import World
from maskworld_envs.learned.world import LearnedWorld
from maskworld_envs.registry import all_worlds
from maskworld_server.api.access import Access, is_loopback
from maskworld_server.api.app import create_app
from maskworld_server.backends.backend import Backend
from maskworld_server.backends.block_profile import Profile
from maskworld_server.backends.loading import (
    ModelLoader,
    ModelSettings,
    backends_for,
    chat_backend,
    load_local,
)
from maskworld_server.episodes.episode import Hosted
from maskworld_server.episodes.fitness import admit
from maskworld_server.episodes.service import Limits, Service
from maskworld_server.serving.config import ServeConfig
from maskworld_server.stores.opening import default_store, open_store

__all__ = ["build_app"]

_log = logging.getLogger("maskworld")


def build_app(config: ServeConfig) -> FastAPI:
    """Load the worlds and models, and open the store. The app's shutdown closes them.

    It listens nowhere: run it with any ASGI server, at `config.host`.
    """
    access = build_access(config, exposed=not is_loopback(config.host))
    worlds = open_worlds(config)
    store = open_store(config.store or default_store(config.port))
    hosted = host_worlds(config, worlds, load_backends(config, worlds))
    service = Service(hosted, store, limits_of(config))
    return create_app(service, access, config.max_body_bytes)


def open_worlds(config: ServeConfig, *, are_checked: bool = False) -> list[World[Any]]:
    """Load the worlds, and refuse one that is unfit to train on.

    Pass `are_checked` if another process of this server has done that.
    """
    worlds = all_worlds(config.worlds)
    chosen = dict(entry.partition("=")[::2] for entry in config.models)
    for world in worlds:
        if config.allow_unfit or not are_checked:
            admit(world, allow_unfit=config.allow_unfit, model=chosen.get(world.name))
    return worlds


def build_access(config: ServeConfig, *, exposed: bool) -> Access:
    """Check the API keys. A server that is `exposed` to other machines must have one."""
    keys = config.api_keys
    if not all(key.strip() and key.isascii() and key.strip().isprintable() for key in keys):
        raise InvalidRequestError("an API key must be printable ASCII, and not blank")
    if exposed and not (keys or config.allow_unauthenticated):
        raise InvalidRequestError(
            "other machines could reach this server, and it has no key: "
            "set --api-key (MASKWORLD_API_KEY), or pass --allow-unauthenticated"
        )
    return Access.of(keys, public=config.allow_unauthenticated)


def load_backends(
    config: ServeConfig, worlds: Iterable[World[Any]], load: ModelLoader = load_local
) -> dict[str, Backend]:
    settings = _model_settings(config, load)
    if (config.user_model or config.judge_model) and not config.models:
        # The remote server is only for those, and the worlds keep their own models.
        settings = replace(settings, backend_url=None)
    return backends_for(worlds, settings)


def _model_settings(config: ServeConfig, load: ModelLoader) -> ModelSettings:
    return ModelSettings(
        config.models,
        config.backend_url,
        config.backend_api_key,
        config.backend_timeout,
        config.cache_mb,
        lazy=config.embedded,
        load=load,
    )


def limits_of(config: ServeConfig) -> Limits:
    return Limits(
        config.idle_seconds, config.max_episodes, config.max_queue, config.cached_episodes
    )


def host_worlds(
    config: ServeConfig,
    worlds: Sequence[World[Any]],
    backends: Mapping[str, Backend],
    load: ModelLoader = load_local,
) -> list[Hosted]:
    """Pair each world with its back end, its block sizes, and the user and judge models."""
    names = [world.name for world in worlds]
    profile = Profile.read(config.blocks, names) if config.blocks else Profile()
    for name in names:
        if (measured := profile.of(name).model) not in ("", backends[name].name):
            _log.warning(
                "The block sizes of `%s` were measured with another model, %s", name, measured
            )
    for world in worlds:
        if isinstance(world, LearnedWorld):
            world.warm_up()
    settings = _model_settings(config, load)
    chat_models = {
        name: chat_backend(name, settings)
        for name in {config.user_model, config.judge_model}
        if name
    }
    user, judge = (chat_models.get(name or "") for name in (config.user_model, config.judge_model))
    return [
        Hosted(world, backends[world.name], profile.of(world.name), user, judge) for world in worlds
    ]
