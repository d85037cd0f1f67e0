"""Time-slices an event loop, so that no request keeps it from answering the others.

Work that cannot be cut into short pieces, such as generating a task, goes to `in_thread`. Worlds
need not be thread-safe, so no other request may run meanwhile. `time_sliced` enforces that: its
coroutine resumes only while the thread is idle and the slice lasts. A long loop that never waits
for anything calls `pause` as well, which only keeps the server responsive. Routes that are not time
sliced, such as `/health`, are answered throughout.
"""

import asyncio
import functools
import heapq
import itertools
import time
import types
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

Item = TypeVar("Item")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

SLICE_SECONDS = 0.02
_TURNS_BETWEEN_SLICES = 4  # Enough to accept a connection, read its request and answer it.


class _Slice:
    """A slice lasts until both wall and CPU time run out, so a busy machine does not shorten it."""

    def __init__(self) -> None:
        self._end = time.perf_counter() + SLICE_SECONDS
        self._cpu_end = time.process_time() + SLICE_SECONDS

    def is_spent(self) -> bool:
        return time.perf_counter() > self._end and time.process_time() > self._cpu_end


@dataclass
class _Group:
    """The tasks of a group draw consecutive tickets, so together they get one caller's share."""

    last_ticket: int = 0


_group: ContextVar[_Group | None] = ContextVar("group", default=None)


class _Scheduler:
    """Decides who runs next by fair queueing on a virtual clock: the lowest ticket goes first."""

    def __init__(self) -> None:
        self._slice: _Slice | None = None
        self._thread = ThreadPoolExecutor(1, "maskworld-worker")
        self._thread_is_busy = False
        self._waiting: list[tuple[int, int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()
        self._clock = 0
        self._admitted = 0

    def must_pause(self) -> bool:
        if self._thread_is_busy:
            return True
        if self._slice is None:
            self._slice = _Slice()
            asyncio.get_running_loop().call_soon(self._end_slice, _TURNS_BETWEEN_SLICES)
            return False
        return self._slice.is_spent()

    async def wait(self) -> None:
        group = _group.get() or _Group()
        ticket = group.last_ticket = max(group.last_ticket, self._clock) + 1
        arrival = next(self._arrivals)
        while self.must_pause():
            woken = asyncio.get_running_loop().create_future()
            heapq.heappush(self._waiting, (ticket, arrival, woken))
            await woken
        self._clock, self._admitted = ticket, self._admitted + 1

    async def run_in_thread(self, work: Callable[[], Result]) -> Result:
        running = asyncio.get_running_loop().run_in_executor(self._thread, work)
        self._thread_is_busy = True
        running.add_done_callback(self._thread_is_done)
        return await asyncio.shield(running)  # A cancelled caller does not stop the thread.

    def _thread_is_done(self, _: object) -> None:
        self._thread_is_busy = False
        if self._slice is None:
            self._wake()

    def _end_slice(self, turns_left: int) -> None:
        if turns_left and self._slice and self._slice.is_spent():
            asyncio.get_running_loop().call_soon(self._end_slice, turns_left - 1)
        else:
            self._slice = None
            self._wake()

    def _wake(self) -> None:
        """Wake twice as many as the last slice had time for. The surplus queues again."""
        if self._thread_is_busy or not self._waiting:
            return
        count, self._admitted = 2 * self._admitted + 1, 0
        for _ in range(min(count, len(self._waiting))):
            *_, woken = heapq.heappop(self._waiting)
            if not woken.cancelled():
                woken.set_result(None)
        # The slice starts now, so that it ends and wakes others even if these were cancelled.
        self.must_pause()


_schedulers: WeakKeyDictionary[asyncio.AbstractEventLoop, _Scheduler] = WeakKeyDictionary()


def _scheduler() -> _Scheduler:
    loop = asyncio.get_running_loop()
    return _schedulers.get(loop) or _schedulers.setdefault(loop, _Scheduler())


def must_pause() -> bool:
    """Return whether the time slice is used up, or the worker thread is busy."""
    return _scheduler().must_pause()


async def pause() -> None:
    """Return at once while the slice lasts, and otherwise when it is the caller's turn."""
    if (scheduler := _scheduler()).must_pause():
        await scheduler.wait()


async def paced(items: Iterable[Item]) -> AsyncIterator[Item]:
    """Yield the items, with a pause before each."""
    scheduler = _scheduler()
    for item in items:
        if scheduler.must_pause():
            await scheduler.wait()
        yield item


def time_sliced(
    function: Callable[Arguments, Coroutine[Any, Any, Result]],
) -> Callable[Arguments, Coroutine[Any, Any, Result]]:
    """Make a coroutine function `pause` before it starts, and each time that it resumes."""

    @functools.wraps(function)
    async def sliced(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return await _run_in_slices(function(*args, **kwargs))

    return sliced


@types.coroutine
def _run_in_slices(coroutine: Coroutine[Any, Any, Result]) -> Generator[Any, None, Result]:
    """Drive `coroutine` as `await` would, but pause each time before resuming it."""
    scheduler = _scheduler()
    error: BaseException | None = None
    try:
        while True:
            try:
                if scheduler.must_pause():
                    yield from scheduler.wait().__await__()
            except asyncio.CancelledError as cancellation:
                error = cancellation
            try:
                awaited = coroutine.throw(error) if error else coroutine.send(None)
            except StopIteration as stop:
                result: Result = stop.value
                return result
            try:
                error = None
                yield awaited
            except (Exception, asyncio.CancelledError) as failure:
                error = failure
    finally:
        error = None  # Its traceback refers to this frame, and would make a cycle.
        coroutine.close()


async def in_thread(work: Callable[[], Result]) -> Result:
    """Run `work` in the loop's one worker thread, while time-sliced coroutines wait."""
    await pause()
    return await _scheduler().run_in_thread(work)


def share_one_turn() -> None:
    """Make the tasks that this one starts share one turn, so that a batch counts as one caller."""
    _group.set(_Group())
