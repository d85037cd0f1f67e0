"""Merges the concurrent calls of one client into requests to `/v1/batch` (dynamic batching).

The server runs its model once for each batch, so few large batches are fastest. As in Nagle's
algorithm, a call goes at once if nothing is in flight, and otherwise queues for the next batch. A
batch makes a single attempt. Each caller keeps its own deadline and its own retries.
"""

import asyncio
import concurrent.futures
import copy
import functools
import math
import threading
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import httpx

from maskworld import _calls, wire
from maskworld._calls import Call
from maskworld._retries import RETRYABLE_STATUSES, RawReply

MAX_BATCHES_IN_FLIGHT = 32
MAX_DIRECT_REQUESTS = 32
PIPELINE_DELAY_SECONDS = 0.05
MAX_LINGER_SECONDS = 0.02

_Outcome = RawReply | Exception | None
"""None tells the caller to send its call by itself."""


@dataclass(eq=False, slots=True)
class _Entry:
    """An entry is one caller's call, with the future on which that caller waits."""

    call: Call[Any]
    deadline: float
    future: asyncio.Future[_Outcome] | concurrent.futures.Future[_Outcome]
    alone: bool = False
    """This is true if its batch has no other call, so that resending it would be no faster."""

    @property
    def seconds_left(self) -> float:
        return max(0.001, self.deadline - time.monotonic())


class _Batch:
    """A batch holds the entries that travel in one HTTP request."""

    def __init__(self, entries: list[_Entry]) -> None:
        self.entries, self.sent_at = entries, time.monotonic()
        self.episode_ids = {entry.call.episode_id for entry in entries}
        self.timeout = max(0.001, max(entry.deadline for entry in entries) - self.sent_at)
        entries[0].alone = len(entries) == 1

    def call(self) -> Call[Any]:
        if len(self.entries) == 1:
            return self.entries[0].call
        return _calls.batch([entry.call.item for entry in self.entries if entry.call.item])

    def outcomes(self, response: httpx.Response | Exception | None) -> list[_Outcome]:
        """Split the batch's response into one outcome for each entry."""
        count = len(self.entries)
        if count == 1 or not isinstance(response, httpx.Response):
            return [response] * count
        if response.status_code in RETRYABLE_STATUSES:
            return [response] * count
        if results := _calls.batch_results(response.content, count):
            return list(results)
        # The batch may be too large, or hold one invalid call. Each caller resends its own.
        return [None] * count


class _Scheduler:
    """Decides when the queued calls are sent as a batch. It does no I/O and takes no locks."""

    def __init__(self) -> None:
        self.queue: dict[_Entry, None] = {}
        self.in_flight: list[_Batch] = []
        self._expected, self._linger_until = 0, 0.0

    def must_interrupt(self, call: Call[Any]) -> bool:
        """Return whether the call closes an episode that has a request in flight.

        Such a call bypasses the queue, because only an unbatched close cancels a running step.
        """
        return call.method == "DELETE" and any(
            call.episode_id in batch.episode_ids for batch in self.in_flight
        )

    def due_at(self) -> float:
        """Return the monotonic time at which the next batch is due, or infinity if none is."""
        if not self.queue or len(self.in_flight) >= MAX_BATCHES_IN_FLIGHT:
            return math.inf
        due = self._linger_until if len(self.queue) < self._expected else 0.0
        if self.in_flight and len(self.queue) < wire.MAX_BATCH:
            # Pipeline behind a slow batch. The delay grows, which limits the connections.
            wait = PIPELINE_DELAY_SECONDS * (len(self.in_flight) + 1)
            due = max(due, self.in_flight[-1].sent_at + wait)
        return due

    def take(self) -> _Batch | None:
        """Move the next batch from the queue to `in_flight`, if it is due."""
        if self.due_at() > time.monotonic():
            return None
        batch = _Batch(list(self.queue)[: wire.MAX_BATCH])
        for entry in batch.entries:
            del self.queue[entry]
        self.in_flight.append(batch)
        self._expected = 0
        return batch

    def finish(self, batch: _Batch, outcomes: list[_Outcome]) -> None:
        """Deliver the outcomes, and delay the next batch briefly so these callers can join it."""
        self.in_flight = [other for other in self.in_flight if other is not batch]
        now = time.monotonic()
        self._expected = len(self.queue)
        self._linger_until = now + min((now - batch.sent_at) / 2, MAX_LINGER_SECONDS)
        for entry, outcome in zip(batch.entries, outcomes, strict=True):
            if not entry.future.done():
                self._expected += 1
                entry.future.set_result(outcome)

    def withdraw(self, entry: _Entry) -> None:
        self.queue.pop(entry, None)
        entry.future.cancel()


def _outcome(entry: _Entry) -> RawReply | None:
    """Return the entry's reply or raise its error. Return None if it has neither."""
    outcome = entry.future.result() if entry.future.done() else None
    if isinstance(outcome, httpx.HTTPError):
        raise copy.copy(outcome) from outcome.__cause__  # Callers must not share a traceback.
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


class AsyncBatcher:
    """Batches the calls of the coroutines on one event loop."""

    def __init__(self, request: Callable[[Call[Any], float], Awaitable[httpx.Response]]) -> None:
        self.loop = asyncio.get_running_loop()
        self._request, self._scheduler = request, _Scheduler()
        # httpx's pool rescans all waiting requests on every change, so requests wait here instead.
        self._direct = asyncio.Semaphore(MAX_DIRECT_REQUESTS)
        self._senders: set[asyncio.Task[httpx.Response | Exception]] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = math.inf

    async def attempt(self, call: Call[Any], seconds: float) -> RawReply:
        """Make one attempt at the call, in a batch if possible, within `seconds`."""
        future: asyncio.Future[_Outcome] = self.loop.create_future()
        entry = _Entry(call, time.monotonic() + seconds, future)
        try:
            if call.item and not self._scheduler.must_interrupt(call):
                self._scheduler.queue[entry] = None
                self._schedule()
                await asyncio.wait([future], timeout=seconds / 2)
                if entry.alone and not future.done():
                    await asyncio.wait([future], timeout=entry.seconds_left)
            return _outcome(entry) or await self._send_directly(entry)
        finally:
            self._scheduler.withdraw(entry)

    async def close(self) -> None:
        for sender in self._senders:
            sender.cancel()
        await asyncio.gather(*self._senders, return_exceptions=True)

    async def _send_directly(self, entry: _Entry) -> RawReply:
        """Send the call unbatched. This also hedges a batch that has used half the timeout."""
        self._scheduler.queue.pop(entry, None)
        try:
            async with asyncio.timeout(entry.seconds_left), self._direct:
                return _outcome(entry) or await self._request(entry.call, entry.seconds_left)
        except (TimeoutError, httpx.TimeoutException):
            if answer := _outcome(entry):
                return answer
            raise httpx.ReadTimeout("timed out") from None

    def _schedule(self) -> None:
        """Set the flush timer. Even with no delay, calls of this loop iteration can join."""
        if (due := self._scheduler.due_at()) < self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer_at = due
            self._timer = self.loop.call_later(max(0, due - time.monotonic()), self._flush)

    def _flush(self) -> None:
        self._timer, self._timer_at = None, math.inf
        while batch := self._scheduler.take():
            self._senders.add(sender := self.loop.create_task(self._send(batch)))
            sender.add_done_callback(functools.partial(self._finish, batch))
        self._schedule()

    async def _send(self, batch: _Batch) -> httpx.Response | Exception:
        try:
            return await self._request(batch.call(), batch.timeout)
        except Exception as error:
            return error

    def _finish(self, batch: _Batch, sender: asyncio.Task[httpx.Response | Exception]) -> None:
        self._senders.discard(sender)
        response = None if sender.cancelled() or sender.exception() else sender.result()
        self._scheduler.finish(batch, batch.outcomes(response))
        self._schedule()


class ThreadBatcher:
    """Batches the calls of threads. A caller sends a lone call, and a new thread sends a batch."""

    def __init__(self, request: Callable[[Call[Any], float], httpx.Response]) -> None:
        self._request, self._scheduler = request, _Scheduler()
        self._lock = threading.RLock()
        self._direct = threading.Semaphore(MAX_DIRECT_REQUESTS)
        self._timer: threading.Timer | None = None
        self._timer_at = math.inf

    def attempt(self, call: Call[Any], seconds: float) -> RawReply:
        """Make one attempt at the call, in a batch if possible, within `seconds`."""
        if not call.item:
            return self._request(call, seconds)
        future: concurrent.futures.Future[_Outcome] = concurrent.futures.Future()
        entry = _Entry(call, time.monotonic() + seconds, future)
        try:
            with self._lock:
                merged = not self._scheduler.must_interrupt(call)
                if merged:
                    self._scheduler.queue[entry] = None
                own = self._dispatch(entry)
            if own:
                self._send(own)
            elif merged:
                concurrent.futures.wait([future], seconds / 2)
                if entry.alone:
                    concurrent.futures.wait([future], entry.seconds_left)
            return _outcome(entry) or self._send_directly(entry)
        finally:
            with self._lock:
                self._scheduler.withdraw(entry)
                # Ctrl-C can come after this thread has taken its batch, and before it sends it.
                in_flight = self._scheduler.in_flight
                in_flight[:] = [batch for batch in in_flight if batch.entries != [entry]]

    def _send_directly(self, entry: _Entry) -> RawReply:
        with self._lock:
            self._scheduler.queue.pop(entry, None)
        if self._direct.acquire(timeout=entry.seconds_left):
            try:
                return _outcome(entry) or self._request(entry.call, entry.seconds_left)
            except httpx.TimeoutException:
                pass
            finally:
                self._direct.release()
        if answer := _outcome(entry):
            return answer
        raise httpx.ReadTimeout("timed out")

    def _dispatch(self, caller: _Entry | None = None) -> _Batch | None:
        """Start a thread for each batch that is due. The lock must be held.

        A batch that holds only `caller` is returned instead, for the calling thread to send.
        """
        while batch := self._scheduler.take():
            if batch.entries == [caller]:
                return batch
            threading.Thread(target=self._send, args=[batch], daemon=True).start()
        if (due := self._scheduler.due_at()) < self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer = threading.Timer(due - time.monotonic(), self._on_timer)
            self._timer.daemon = True
            self._timer.start()
            self._timer_at = due
        return None

    def _on_timer(self) -> None:
        with self._lock:
            if self._timer is threading.current_thread():
                self._timer, self._timer_at = None, math.inf
            self._dispatch()

    def _send(self, batch: _Batch) -> None:
        response: httpx.Response | Exception | None = None
        try:
            response = self._request(batch.call(), batch.timeout)
        except Exception as error:
            response = error
        finally:
            outcomes = batch.outcomes(response)
            with self._lock:
                self._scheduler.finish(batch, outcomes)
                self._dispatch()
