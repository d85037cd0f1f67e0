"""Forwards a back end's calls to the `model` deployment."""

from typing import Any, NamedTuple

from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from maskworld.errors import BackendError
from maskworld_server.backends.forwarding import ForwardingBackend, Traits
from maskworld_server.event_loop.coalescing import Coalescer


class Call(NamedTuple):
    method: str
    arguments: tuple[Any, ...] = ()


class RayBackend(ForwardingBackend):
    def __init__(self, models: DeploymentHandle[Any], world: str, traits: Traits) -> None:
        super().__init__(traits)
        self._models, self._world = models, world
        # A call through Ray costs more than a small model's work, so concurrent calls are batched.
        self._calls = Coalescer[Call, Any](self._send)

    async def forward(self, method: str, *arguments: Any) -> Any:
        return await self._calls.submit(Call(method, arguments))

    async def close(self) -> None:
        """Do nothing, since Ray stops the replicas."""

    async def _send(self, calls: list[Call]) -> list[Any]:
        try:
            return list(await self._models.run_batch.remote(self._world, calls))
        except (RayError, RayServeException) as error:
            message = f"a replica of {self.name} failed ({type(error).__name__})"
            raise BackendError(message, retry_after=1) from error
