"""Runs an engine beside an event loop, never on it."""

import asyncio
import contextlib
import queue
import threading

from maskworld_server.engine.engine import Engine
from maskworld_server.engine.requests import Completion, Request
from maskworld_server.engine.scheduler import Job

_Waiter = asyncio.Future[None]


class EngineThread:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._arrivals: dict[Job, _Waiter] = {}
        self._inbox: queue.SimpleQueue[dict[Job, _Waiter] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="maskworld-engine", daemon=True)
        self._thread.start()

    async def complete(self, request: Request) -> Completion:
        job = self.engine.plan(request)
        if not job.draft.done:
            loop = asyncio.get_running_loop()
            if not self._arrivals:  # Whatever comes in this turn of the loop shares a pass.
                loop.call_soon(self._hand_over)
            waiter = self._arrivals[job] = loop.create_future()
            try:
                await waiter
            except asyncio.CancelledError:
                job.cancelled = True
                raise
        return job.draft.completion()

    def close(self) -> None:
        self._inbox.put(None)
        self._thread.join()

    def _hand_over(self) -> None:
        arrivals, self._arrivals = self._arrivals, {}
        self._inbox.put(arrivals)

    def _run(self) -> None:
        waiters: dict[Job, _Waiter] = {}
        while True:
            while self.engine.idle or not self._inbox.empty():
                if (arrivals := self._inbox.get()) is None:
                    return
                waiters |= arrivals
                for job in arrivals:
                    self.engine.add(job)
            try:
                over, failure = self.engine.tick(), None
            except Exception as error:
                over, failure = self.engine.scheduler.abandon(), error
            if settled := [waiters.pop(job) for job in over]:
                with contextlib.suppress(RuntimeError):  # The loop has closed.
                    settled[0].get_loop().call_soon_threadsafe(_settle, settled, failure)


def _settle(waiters: list[_Waiter], failure: Exception | None) -> None:
    for waiter in waiters:
        if waiter.done():
            continue
        if failure:
            waiter.set_exception(failure)
        else:
            waiter.set_result(None)
