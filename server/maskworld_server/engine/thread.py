"""Runs engines in their own threads, so that they never block the event loop."""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Sequence

import torch

from maskworld_server.engine.engine import BaseEngine
from maskworld_server.engine.requests import Completion, Request
from maskworld_server.engine.scheduler import Job

_Waiter = asyncio.Future[None]
_Arrivals = dict[Job, _Waiter]

_MIN_REQUESTS_PER_WORKER = 12
"""Fewer requests than this are not worth a separate forward pass."""


class EngineThreads:
    """Runs each engine in a thread, and distributes the requests among them.

    A small model's operations are too short to split over cores, so it runs fastest as several
    engines with one torch thread each. Those also never wait for each other on a busy machine.
    """

    def __init__(self, engines: Sequence[BaseEngine], torch_threads: int | None = None) -> None:
        self._workers = [_Worker(engine, torch_threads) for engine in engines]
        self._arrivals: _Arrivals = {}

    async def complete(self, request: Request) -> Completion:
        job = self._workers[0].engine.plan(request)
        if not job.sequence.done:
            loop = asyncio.get_running_loop()
            if not self._arrivals:  # Requests of one loop iteration are dispatched together.
                loop.call_soon(self._dispatch)
            waiter = self._arrivals[job] = loop.create_future()
            try:
                await waiter
            except asyncio.CancelledError:
                job.cancelled = True
                raise
        return job.result()

    def close(self) -> None:
        for worker in self._workers:
            worker.inbox.put(None)
            worker.join()

    def _dispatch(self) -> None:
        """Deal the new requests to the workers round-robin, in order of length."""
        arrivals = sorted(self._arrivals.items(), key=lambda arrival: arrival[0].sequence.capacity)
        self._arrivals = {}
        workers = self._workers[: max(1, len(arrivals) // _MIN_REQUESTS_PER_WORKER)]
        for index, worker in enumerate(workers):
            worker.inbox.put(dict(arrivals[index :: len(workers)]))


class _Worker(threading.Thread):
    def __init__(self, engine: BaseEngine, torch_threads: int | None) -> None:
        super().__init__(name="maskworld-engine", daemon=True)
        self.engine, self._torch_threads = engine, torch_threads
        self.inbox: queue.SimpleQueue[_Arrivals | None] = queue.SimpleQueue()
        self.start()

    def run(self) -> None:
        if self._torch_threads:
            # torch resets the count on a thread's first call, so make that call first.
            torch.get_num_threads()
            torch.set_num_threads(self._torch_threads)
        waiters: _Arrivals = {}
        while True:
            while self.engine.idle or not self.inbox.empty():
                if (arrivals := self.inbox.get()) is None:
                    return
                waiters |= arrivals
                for job in arrivals:
                    self.engine.add(job)
            try:
                over = self.engine.tick()
            except Exception as error:
                over = self.engine.scheduler.abandon(error)
            if finished := [waiters.pop(job) for job in over]:
                with contextlib.suppress(RuntimeError):  # The loop has closed.
                    finished[0].get_loop().call_soon_threadsafe(_wake, finished)


def _wake(waiters: list[_Waiter]) -> None:
    for waiter in waiters:
        if not waiter.done():
            waiter.set_result(None)
