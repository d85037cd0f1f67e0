"""One process that runs the large models and those on a GPU, so that workers share one copy.

Its engine batches the requests of all workers, and its passes take no time from their interpreters.
A small model on a CPU is not shared: there a copy in each worker is what uses the cores.
"""

import asyncio
import gc
import os
import socket
from contextlib import closing
from pathlib import Path
from typing import Any

from maskworld.errors import BackendError
from maskworld_server.backends.backend import Backend, DoesNotFitError
from maskworld_server.backends.forwarding import ForwardingBackend, Traits
from maskworld_server.backends.loading import is_small, is_transcript_model, load_local
from maskworld_server.episodes.metrics import Metrics, as_error
from maskworld_server.workers.channel import Answerer, Channel, PeerLostError


def load_or_share(address: Path, model: str, cache_mb: int | None) -> Backend:
    """Load the model in this worker, or have the process at `address` load it."""
    runs_on_cpu = os.environ.get("MASKWORLD_DEVICE", "").strip().lower() in ("", "cpu")
    if runs_on_cpu and (is_small(model) or is_transcript_model(model)):
        return load_local(model, cache_mb)

    async def traits() -> Traits:
        with closing(Channel(address)) as channel:
            found: Traits = await _call(channel, model, "traits")
            return found

    return _SharedBackend(Channel(address), model, asyncio.run(traits()))


class _SharedBackend(ForwardingBackend):
    def __init__(self, channel: Channel, model: str, traits: Traits) -> None:
        super().__init__(traits)
        self._channel, self._model = channel, model

    async def forward(self, method: str, *arguments: Any) -> Any:
        return await _call(self._channel, self._model, method, *arguments)

    async def close(self) -> None:
        self._channel.close()


async def _call(channel: Channel, model: str, method: str, *arguments: Any) -> Any:
    try:
        return await channel.call("run", model, method, *arguments)
    except PeerLostError:
        raise BackendError(f"the process that runs {model} has ended", retry_after=1) from None


async def serve_models(listener: socket.socket, cache_mb: int | None) -> None:
    """Answer the workers for ever. A model is loaded when it is first named."""
    loaded: dict[str, tuple[Backend, Metrics]] = {}
    loading = asyncio.Lock()

    async def run(model: str, method: str, *arguments: Any) -> Any:
        if model not in loaded:
            async with loading:
                if model not in loaded:
                    backend = await asyncio.to_thread(load_local, model, cache_mb)
                    loaded[model] = backend, Metrics([backend])
                    gc.freeze()
        backend, metrics = loaded[model]
        if method == "traits":
            return Traits.of(backend)
        try:
            return await getattr(backend, method)(*arguments)
        finally:
            metrics.count_engine_usage()

    def as_sendable(error: Exception) -> Exception:
        return error if isinstance(error, DoesNotFitError) else as_error(error)

    answerer = Answerer({"run": run}, as_sendable)
    await answerer.start(listener)
    await asyncio.Event().wait()
