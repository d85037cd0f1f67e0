"""Chooses and loads each world's back end. Nothing here imports torch until a model is loaded."""

import asyncio
import functools
import gc
import json
import logging
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from maskworld.errors import BackendError, InvalidRequestError
from maskworld.files import read_text
from maskworld_envs import World
from maskworld_envs.registry import BUILT_IN
from maskworld_server.backends.backend import Backend, FillRequest, FillResult, Usage
from maskworld_server.backends.remote import RemoteBackend

_log = logging.getLogger("maskworld")
_LOADED = {"event": "loaded"}

SHIPPED = Path(__file__).parent.parent / "models"

ModelLoader = Callable[[str, int | None], Backend]
"""Loads a model into our own engine, from its name and the size of its cache in megabytes."""


@dataclass(frozen=True)
class ModelSettings:
    """These settings say which models to serve, and where they run."""

    models: Sequence[str] = ()
    """Each entry is either a model for all worlds, or `WORLD=MODEL`."""
    backend_url: str | None = None
    backend_api_key: str | None = None
    backend_timeout: float = 45
    cache_mb: int | None = None
    lazy: bool = False
    """Load a shipped model at its first request, so that `rules` never pays for torch."""
    load: ModelLoader | None = None
    """Workers that share a model set this, to use it in place of `load_local`."""

    def load_local(self, model: str) -> Backend:
        return (self.load or load_local)(model, self.cache_mb)


def backends_for(worlds: Iterable[World[Any]], settings: ModelSettings) -> dict[str, Backend]:
    """Map each world's name to its back end. Worlds with the same model share one."""
    by_name = {world.name: world for world in worlds}
    chosen: dict[str, str] = {}
    for entry in settings.models:
        world, equals, model = entry.partition("=")
        if not equals or Path(entry).exists():
            world, model = "", entry
        elif world not in by_name:
            raise InvalidRequestError(
                f"--model names `{world}`, which is none of {', '.join(by_name)}"
            )
        if chosen.setdefault(world, model) != model:
            raise InvalidRequestError(f"two models for {world or 'all worlds'}; write WORLD=MODEL")
    if settings.backend_url and not chosen:
        raise InvalidRequestError("--backend-url needs --model, the remote server's name for it")

    loaded: dict[str | None, Backend] = {None: _NoModel()}
    config_of = functools.cache(_maskworld_config)
    backends = {}
    for name, hosted in by_name.items():
        if hosted.own_model and name not in chosen:
            own, is_worker = str(hosted.own_model.resolve()), settings.load is not None
            # A worker would otherwise load torch for a world that its user never asked for.
            is_lazy = name in BUILT_IN and (settings.lazy or is_worker)
            backends[name] = _LazyBackend(own, settings) if is_lazy else settings.load_local(own)
            backends[name].name = name
            continue
        wanted = chosen.get(name) or chosen.get("") or hosted.small_model
        # A small model can play only some worlds. If it was given for all worlds, the others keep
        # their default models.
        plays = config_of(wanted).get("plays") if wanted else None
        if plays is not None and (hosted.small_model or name) not in plays:
            if name in chosen:
                raise InvalidRequestError(f"the small model {wanted} cannot play `{name}`")
            wanted = hosted.small_model
        if wanted and wanted not in loaded:
            loaded[wanted] = _backend(wanted, config_of(wanted), settings)
        backends[name] = loaded[wanted]
    return backends


def chat_backend(model: str, settings: ModelSettings) -> Backend:
    if is_small(model):
        raise InvalidRequestError(f"{model} is a small world model, and cannot chat")
    return _backend(model, {}, settings)


def folder_of(model: str) -> Path:
    """Return the folder of the shipped model with this name, or else the name as a path."""
    return next((folder for folder in SHIPPED.iterdir() if folder.name == model), Path(model))


def is_small(model: str) -> bool:
    """Return whether this is a small model. Only those list the worlds that they can play."""
    return _maskworld_config(model).get("plays") is not None


def is_transcript_model(model: str) -> bool:
    return _maskworld_config(model).get("method") == "transcript"


def _maskworld_config(model: str) -> dict[str, Any]:
    """Return the `maskworld` section of a local model's `config.json`, or {} if it has none."""
    try:
        return dict(json.loads(read_text(folder_of(model) / "config.json"))["maskworld"])
    except (ValueError, LookupError, TypeError):
        return {}


def _backend(model: str, config: dict[str, Any], settings: ModelSettings) -> Backend:
    if settings.backend_url and config.get("plays") is None:
        return RemoteBackend(
            settings.backend_url,
            model,
            api_key=settings.backend_api_key,
            timeout=settings.backend_timeout,
            short_prompt=config.get("prompt") == "short",
        )
    if settings.lazy and folder_of(model).parent == SHIPPED:
        return _LazyBackend(folder_of(model).name, settings)
    return settings.load_local(model)


def load_local(model: str, cache_mb: int | None = None) -> Backend:
    """Load a model into our own engine, by a shipped name, a folder or a Hugging Face id."""
    is_path = model.startswith((".", "/", "~")) or model.count("/") != 1
    if is_path and not folder_of(model).is_dir():
        shipped = ", ".join(sorted(folder.name for folder in SHIPPED.iterdir() if folder.is_dir()))
        raise InvalidRequestError(
            f"no model `{model}`: give a folder, a hub id, or one of {shipped}"
        )
    # OpenMP reads these when torch loads. By default its threads spin while they wait, which is
    # several times slower than one thread as soon as anything else wants a core.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.update(OMP_WAIT_POLICY="PASSIVE", GOMP_SPINCOUNT="3000")
    from maskworld_server.backends.devices import choose_device, describe
    from maskworld_server.engine.device import limits_for

    if is_transcript_model(model):
        from maskworld_server.backends.transcript.backend import TranscriptBackend
        from maskworld_server.backends.transcript.checkpoint import TranscriptModel

        folder = folder_of(model)
        return TranscriptBackend(folder.resolve().name, TranscriptModel.load(folder), cache_mb)

    if is_small(model):
        from maskworld_server.backends.small import SmallBackend
        from maskworld_server.backends.small_checkpoint import SmallModel

        # A small model is fast on a CPU, and leaves the GPU to a trainer whose ranks may each start
        # a server.
        folder, device = folder_of(model), choose_device(prefer_gpu=False)
        small = SmallBackend(folder.resolve().name, SmallModel.load(folder), device, frozen=True)
        _log.info("%s runs on %s", small.name, describe(device), extra=_LOADED)
        return small

    from maskworld_server.backends.chat import ChatBackend
    from maskworld_server.backends.checkpoints import load_checkpoint

    checkpoint = load_checkpoint(model, device := choose_device())
    name = Path(model).resolve().name if Path(model).is_dir() else model
    large = ChatBackend(name, checkpoint, limits_for(checkpoint.network, cache_mb))
    attention = large.engine.runner.attention
    _log.info("%s runs on %s, with %s attention", name, describe(device), attention, extra=_LOADED)
    return large


class _LazyBackend(Backend):
    """This back end loads its model on the first request."""

    def __init__(self, name: str, settings: ModelSettings) -> None:
        self.name, self._load = name, functools.partial(settings.load_local, name)
        self.samples = is_transcript_model(name)
        self._backend: Backend | None = None
        self._loading = asyncio.Lock()

    async def fill(self, request: FillRequest) -> FillResult:
        if self._backend is None:
            async with self._loading:
                try:
                    self._backend = self._backend or await asyncio.to_thread(self._load)
                except ImportError as error:
                    raise BackendError(f"{error}: install maskworld's `server` extra") from error
                gc.freeze()  # Keep the garbage collector from walking torch's objects again.
        return await self._backend.fill(request)

    def usage(self) -> Usage | None:
        return self._backend.usage() if self._backend else None

    async def close(self) -> None:
        if self._backend:
            await self._backend.close()


class _NoModel(Backend):
    """This back end serves a world that has no model, and fails every request."""

    name = "none"

    async def fill(self, request: FillRequest) -> FillResult:
        raise BackendError("this world has no model: serve one with --model, or ask for `rules`")

    async def close(self) -> None:
        """There is nothing to close."""
