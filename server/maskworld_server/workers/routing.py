"""A worker's service, which forwards each request to the worker that has its episode in memory."""

import asyncio
import os
import socket
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from maskworld import wire
from maskworld.errors import MaskworldError, WorkerError
from maskworld_server.episodes.batch import episode_id_of, error_as_json
from maskworld_server.episodes.episode import Hosted
from maskworld_server.episodes.metrics import as_error
from maskworld_server.episodes.service import Limits, Service, key_of
from maskworld_server.stores.store import Store
from maskworld_server.workers.channel import Answerer, Channel, PeerLostError, Procedure
from maskworld_server.workers.folder import ServerFolder
from maskworld_server.workers.placement import Placement

REQUESTS_FOR_EACH_WORKER = 16
"""Under `--workers auto`, this many concurrent requests keep one more worker busy."""
_SECONDS_FOR_A_REPORT = 2


class RoutingService(Service):
    """Forwards each request that needs an episode's state. Transcripts need only the store."""

    def __init__(
        self,
        hosted: Iterable[Hosted],
        store: Store,
        limits: Limits,
        *,
        folder: ServerFolder,
        number: int,
        max_workers: int,
    ) -> None:
        super().__init__(hosted, store, limits)
        self._number, self.placement = number, Placement(folder.placement)
        self._channels = [Channel(folder.address(worker)) for worker in range(max_workers)]
        self._own: dict[str, Procedure] = {
            "reset": super().reset,
            "step": super().step_as_json,
            "batch": super().batch,
            "fork": super().fork,
            "close": super().close,
            "state": super().state,
            "report": self._report,
        }
        self._answerer = Answerer(self._own, as_error)
        self._running, self._asked_for = 0, 1
        self._asking: set[asyncio.Task[object]] = set()

    async def join(self, listener: socket.socket) -> None:
        """Start answering the other workers, and take a share of the episodes."""
        await self._answerer.start(listener)
        self.placement.add_worker(self._number)

    def leave(self) -> None:
        """Take no more of the other workers' requests."""
        self.placement.remove_worker(self._number)

    async def reset(self, request: wire.ResetRequest, owner: str = "") -> wire.ResetReply:
        episode_id = request.episode_id or uuid.uuid4().hex
        request = request.model_copy(update={"episode_id": episode_id})
        reply: wire.ResetReply = await self._route("reset", episode_id, request, owner)
        return reply

    async def step_as_json(self, request: wire.StepRequest, owner: str = "") -> bytes:
        reply: bytes = await self._route("step", request.episode_id, request, owner)
        return reply

    async def fork(self, request: wire.ForkRequest, owner: str = "") -> wire.ForkReply:
        reply: wire.ForkReply = await self._route("fork", request.episode_id, request, owner)
        return reply

    async def close(self, episode_id: str, owner: str = "") -> wire.CloseReply:
        reply: wire.CloseReply = await self._route("close", episode_id, episode_id, owner)
        return reply

    async def state(self, episode_id: str, owner: str = "") -> wire.StateReply:
        reply: wire.StateReply = await self._route("state", episode_id, episode_id, owner)
        return reply

    async def batch(self, requests: Sequence[Any], owner: str = "") -> list[bytes]:
        """Scatter the requests over the workers, and gather their results in order."""
        results = [b""] * len(requests)

        async def answer_share(worker: int, indices: list[int]) -> None:
            try:
                answers = await self._call(worker, "batch", [requests[i] for i in indices], owner)
            except MaskworldError as error:
                answers = [error_as_json(self.metrics.count_failure(error)) for _ in indices]
            for index, answer in zip(indices, answers, strict=True):
                results[index] = answer

        shares = self._shares(requests, owner)
        own_share = shares.pop(self._number, [])
        with self._counting(len(requests)):
            async with asyncio.TaskGroup() as tasks:
                for worker, indices in shares.items():
                    tasks.create_task(answer_share(worker, indices))
                await answer_share(self._number, own_share)  # Its work starts after theirs is sent.
        return results

    async def queue_depth(self) -> int:
        reports: dict[int, tuple[int, int]] = {}

        async def ask(worker: int) -> None:
            with suppress(TimeoutError, WorkerError):  # The others' figures are still of use.
                async with asyncio.timeout(_SECONDS_FOR_A_REPORT):
                    reports[worker] = await self._call(worker, "report")

        await asyncio.gather(*map(ask, self._ready_workers()))
        self.metrics.processes = {str(worker): pid for worker, (pid, _) in reports.items()}
        return sum(depth for _, depth in reports.values())

    async def shut_down(self) -> None:
        await self._answerer.finish()
        await super().shut_down()

    async def _report(self) -> tuple[int, int]:
        return os.getpid(), await super().queue_depth()

    def _ready_workers(self) -> list[int]:
        return self.placement.ready_workers() or [self._number]

    def _shares(self, requests: Sequence[Any], owner: str) -> dict[int, list[int]]:
        """Return the indices of each worker's requests. Those of one episode stay together."""
        keys, last_ops = [], {}
        for fields in requests:
            # A request with no id is malformed, or is a reset that leaves the id to us.
            keys.append(key := key_of(owner, episode_id_of(fields) or uuid.uuid4().hex))
            last_ops[key] = fields.get("op") if isinstance(fields, dict) else None
        ready = self._ready_workers()
        closed = [key for key, op in last_ops.items() if op == "close"]
        new = [key for key, op in last_ops.items() if op == "reset"]
        live = [key for key, op in last_ops.items() if op not in ("close", "reset")]
        workers = self.placement.place(closed, ready) | self.placement.place(live, ready, new=new)
        shares: dict[int, list[int]] = {}
        for index, key in enumerate(keys):
            shares.setdefault(workers[key], []).append(index)
        return shares

    async def _route(self, procedure: str, episode_id: str, argument: Any, owner: str) -> Any:
        key = key_of(owner, episode_id)
        old, new = ([], [key]) if procedure == "reset" else ([key], [])
        worker = self.placement.place(old, self._ready_workers(), new=new)[key]
        with self._counting(1):
            return await self._call(worker, procedure, argument, owner)

    async def _call(self, worker: int, procedure: str, *arguments: Any) -> Any:
        if worker == self._number:
            return await self._own[procedure](*arguments)
        try:
            return await self._channels[worker].call(procedure, *arguments)
        except PeerLostError:
            raise WorkerError(f"worker {worker} ended in mid-request") from None

    @contextmanager
    def _counting(self, requests: int) -> Iterator[None]:
        """Count running requests, and ask for as many workers as they would keep busy."""
        self._running += requests
        wanted = min(self._running // REQUESTS_FOR_EACH_WORKER, len(self._channels))
        for channel in self._channels[self._asked_for : wanted]:
            self._asking.add(asyncio.create_task(channel.wake()))
        self._asked_for = max(self._asked_for, wanted)
        try:
            yield
        finally:
            self._running -= requests
