"""A back end that stands in for one in another process."""

import asyncio
from abc import abstractmethod
from typing import Any, NamedTuple

from maskworld.errors import BackendError
from maskworld.wire import PredictReply
from maskworld_server.backends.backend import Backend, FillRequest, FillResult, Message

_PROBE_TIMEOUT_SECONDS = 2


class Traits(NamedTuple):
    """These are the attributes of a `Backend` that a `ForwardingBackend` copies."""

    name: str
    large: bool
    min_temperature: float
    samples: bool

    @classmethod
    def of(cls, backend: Backend) -> "Traits":
        return cls(backend.name, backend.large, backend.min_temperature, backend.samples)


class ForwardingBackend(Backend):
    """This proxy sends each call to the real back end. A subclass supplies the transport."""

    def __init__(self, traits: Traits) -> None:
        self.name, self.large, self.min_temperature, self.samples = traits

    @abstractmethod
    async def forward(self, method: str, *arguments: Any) -> Any:
        """Call the real back end's method. Raise `BackendError` if its process is lost."""

    async def fill(self, request: FillRequest) -> FillResult:
        result: FillResult = await self.forward("fill", request)
        return result

    async def chat(self, chat: list[Message], max_tokens: int, temperature: float) -> PredictReply:
        reply: PredictReply = await self.forward("chat", chat, max_tokens, temperature)
        return reply

    async def is_ready(self) -> bool:
        try:
            return bool(await asyncio.wait_for(self.forward("is_ready"), _PROBE_TIMEOUT_SECONDS))
        except (TimeoutError, BackendError):
            return False
