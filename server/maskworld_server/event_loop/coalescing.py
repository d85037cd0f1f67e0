"""Batches the calls of one event loop iteration, so that they share a commit or a round trip."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Coalescer(Generic[Item, Result]):
    """Collects the items submitted in one loop iteration, and passes them to `run` together."""

    def __init__(
        self, run: Callable[[list[Item]], Awaitable[Sequence[Result | BaseException]]]
    ) -> None:
        """Take a `run` that returns a result or exception per item. If it raises, all fail."""
        self._run = run
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._flushes: set[asyncio.Task[None]] = set()

    def submit(self, item: Item) -> asyncio.Future[Result]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            # The flush serves every caller, so it must not inherit the first one's pacing group.
            flush = loop.create_task(self._flush(), context=contextvars.Context())
            self._flushes.add(flush)
            flush.add_done_callback(self._flushes.discard)
        self._waiting.append((item, future := loop.create_future()))
        return future

    async def _flush(self) -> None:
        waiting, self._waiting = self._waiting, []
        try:
            results = await self._run([item for item, _ in waiting])
        except Exception as error:
            results = [error] * len(waiting)
        for (_, future), result in zip(waiting, results, strict=True):
            if future.cancelled():
                continue
            if isinstance(result, BaseException):
                future.set_exception(result)
            else:
                future.set_result(result)
