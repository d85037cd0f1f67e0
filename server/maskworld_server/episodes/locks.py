"""Lets one request at a time work on an episode, and limits how many may wait in all."""

import asyncio
from collections import deque
from collections.abc import Collection
from types import TracebackType
from typing import Any

from maskworld.errors import EpisodeNotFoundError, OverloadedError


class EpisodeLocks:
    def __init__(self, max_waiting: int) -> None:
        self.max_waiting = max_waiting
        self.queues: dict[str, deque[_Hold]] = {}
        """For each episode in use, the request that holds its lock, and then those that wait."""
        self.depth = 0

    @property
    def busy(self) -> Collection[str]:
        return self.queues.keys()

    def hold(self, key: str, *, interruptible: bool = False) -> "_Hold":
        """Return an asynchronous context manager that holds the episode's lock."""
        return _Hold(self, key, asyncio.current_task() if interruptible else None)

    def interrupt(self, key: str) -> None:
        """Cancel the request that holds the episode's lock, if it is interruptible."""
        if (queue := self.queues.get(key)) and queue[0].task and not queue[0].is_interrupted:
            queue[0].is_interrupted = queue[0].task.cancel()


class _Hold:
    """One request's place in an episode's queue. Taking a free lock allocates no future."""

    def __init__(self, locks: EpisodeLocks, key: str, task: asyncio.Task[Any] | None) -> None:
        self._locks, self._key, self.task = locks, key, task
        self._first_in_line: asyncio.Event | None = None
        self.is_interrupted = False

    async def __aenter__(self) -> None:
        locks = self._locks
        if locks.depth >= locks.max_waiting:
            raise OverloadedError(
                f"{locks.max_waiting} requests are waiting already; see --max-queue"
            )
        locks.depth += 1
        queue = locks.queues.setdefault(self._key, deque())
        queue.append(self)
        if len(queue) > 1:
            self._first_in_line = asyncio.Event()
            try:
                await self._first_in_line.wait()
            except BaseException as error:
                await self.__aexit__(type(error), error, None)
                raise

    async def __aexit__(
        self, _: type[BaseException] | None, error: BaseException | None, __: TracebackType | None
    ) -> None:
        self._locks.depth -= 1
        queue = self._locks.queues[self._key]
        queue.remove(self)
        if not queue:
            del self._locks.queues[self._key]
        elif queue[0]._first_in_line:
            queue[0]._first_in_line.set()
        if self.task and self.is_interrupted and isinstance(error, asyncio.CancelledError):
            self.task.uncancel()
            raise EpisodeNotFoundError("the episode was closed in mid-step") from None
