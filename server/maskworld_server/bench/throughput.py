"""Times a fresh server over HTTP. It caches no answers, so each round does the full work."""

import asyncio
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from maskworld import AsyncClient, Client, wire
from maskworld.batches import exchange
from maskworld.server_process import Address, ServerProcess
from maskworld_server.bench.workload import Script
from maskworld_server.stores.opening import default_store

_ROUNDS = 5
_TIMEOUT = 600


@dataclass(frozen=True)
class Timing:
    steps_per_second: float
    """This counts only correct steps. With a model, they must be its own unrepaired answers."""
    right: float
    p50_ms: float
    p99_ms: float
    server_mb: float
    """This is the resident memory of all the server's processes."""
    worker_mb: float
    """This is the resident memory of the largest process."""


@dataclass(frozen=True)
class _Sample:
    script: Script
    step: int
    reply: wire.StepReply
    seconds: float


@dataclass(frozen=True)
class _Server:
    process: psutil.Process
    address: Address
    clients: list[Client]


Player = Callable[[_Server, list[Script], list[str]], list[_Sample]]


def in_batches(server: _Server, scripts: list[Script], ids: list[str]) -> list[_Sample]:
    """Send one request for all episodes' next steps, as a vector environment does."""
    samples = []
    for step in range(max(len(script.actions) for script in scripts)):
        live = [(s, i) for s, i in zip(scripts, ids, strict=True) if step < len(s.actions)]
        started = time.perf_counter()
        replies = exchange(
            server.clients[0],
            [
                {"op": "step", "episode_id": i, "action": s.actions[step], "step": step + 1}
                for s, i in live
            ],
        )
        seconds = time.perf_counter() - started
        for (script, _), reply in zip(live, replies, strict=True):
            assert isinstance(reply, wire.StepReply)
            samples.append(_Sample(script, step, reply, seconds))
    return samples


def one_by_one(server: _Server, scripts: list[Script], ids: list[str]) -> list[_Sample]:
    """Send single steps, with a client and a thread for each episode."""

    def play(client: Client, script: Script, episode_id: str) -> list[_Sample]:
        samples = []
        for step, action in enumerate(script.actions):
            started = time.perf_counter()
            reply = client.step(episode_id, action, step=step + 1)
            samples.append(_Sample(script, step, reply, time.perf_counter() - started))
        return samples

    with ThreadPoolExecutor(len(scripts)) as pool:
        played = pool.map(play, server.clients, scripts, ids)
        return [sample for samples in played for sample in samples]


def from_coroutines(server: _Server, scripts: list[Script], ids: list[str]) -> list[_Sample]:
    """Send single steps on one `AsyncClient`, with a coroutine for each episode, as verl does."""

    async def play(client: AsyncClient, script: Script, episode_id: str) -> list[_Sample]:
        samples = []
        for step, action in enumerate(script.actions):
            started = time.perf_counter()
            reply = await client.step(episode_id, action, step=step + 1)
            samples.append(_Sample(script, step, reply, time.perf_counter() - started))
        return samples

    async def play_all() -> list[_Sample]:
        url, api_key = server.address
        async with AsyncClient(url, api_key=api_key, timeout=_TIMEOUT) as client:
            played = await asyncio.gather(
                *(play(client, script, i) for script, i in zip(scripts, ids, strict=True))
            )
        return [sample for samples in played for sample in samples]

    return asyncio.run(play_all())


def time_server(
    scripts: list[Script],
    grounding: wire.Grounding,
    player: Player,
    *,
    workers: int,
    rounds: int = _ROUNDS,
) -> Timing:
    """Time the median round, after a warm-up. Resets are left out, as for the real simulator."""
    source = "rules" if grounding == "rules" else "model"
    rates, latencies = [], []
    with _fresh_server(len(scripts) if player is one_by_one else 1, workers) as server:
        for warm in [False, *[True] * rounds]:
            ids = _reset(server.clients[0], scripts, grounding)
            started = time.perf_counter()
            samples = player(server, scripts, ids)
            seconds = time.perf_counter() - started
            processes = [server.process, *server.process.children()]
            megabytes = [process.memory_info().rss / 1e6 for process in processes]
            server.clients[0].batch({"op": "close", "episode_id": episode_id} for episode_id in ids)
            right = sum(
                s.reply.info["source"] == source
                and s.reply.observation == s.script.observations[s.step]
                for s in samples
            )
            if warm:
                rates.append(right / seconds)
                latencies += [1000 * sample.seconds for sample in samples]
    latencies.sort()
    p50, p99 = (latencies[len(latencies) * percent // 100] for percent in (50, 99))
    rate = statistics.median(rates)
    return Timing(rate, right / len(samples), p50, p99, sum(megabytes), max(megabytes))


@contextmanager
def _fresh_server(client_count: int, workers: int) -> Iterator[_Server]:
    """Start a server with the default kind of store, on the disk where that is kept."""
    (home := Path(default_store(0)).parent).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home) as folder:
        store = Path(folder, "episodes.sqlite")
        server = ServerProcess([f"--store={store}", f"--workers={workers}"])
        url, api_key = server.address
        clients = [Client(url, api_key=api_key, timeout=_TIMEOUT) for _ in range(client_count)]
        try:
            yield _Server(psutil.Process(server.process.pid), server.address, clients)
        finally:
            for client in clients:
                client.close()
            server.stop()


def _reset(client: Client, scripts: list[Script], grounding: wire.Grounding) -> list[str]:
    settings = {"op": "reset", "grounding": grounding, "strict": True, "seed": 0}
    requests = [settings | {"task": s.task, "max_steps": len(s.actions) + 1} for s in scripts]
    return [r.episode_id for r in exchange(client, requests) if isinstance(r, wire.ResetReply)]
