"""What a step and a live episode cost, with each store. It needs `valkey-server` on the PATH.

python benchmarks/capacity.py
"""

import contextlib
import itertools
import json
import tempfile
import time
from pathlib import Path

import psutil

from maskworld import Client
from maskworld.batches import exchange
from maskworld.server_process import ServerProcess
from maskworld_envs.household import Household
from maskworld_envs.household.walks import random_walk
from maskworld_envs.registry import find_world
from valkey_server import Valkey

GROUP = 64


@contextlib.contextmanager
def server(store):
    started = ServerProcess(["--workers=1", "--store", store])
    try:
        with Client(started.address.url, api_key=started.address.api_key, timeout=600) as client:
            yield client, psutil.Process(started.process.pid)
    finally:
        started.stop()


@contextlib.contextmanager
def sqlite():
    with tempfile.TemporaryDirectory() as folder:
        yield f"{folder}/db", None, lambda: sum(f.stat().st_size for f in Path(folder).iterdir())


@contextlib.contextmanager
def valkey():
    with tempfile.TemporaryDirectory() as folder, Valkey(folder) as store:
        keeper = psutil.Process(store.process.pid)
        yield store.url, keeper, lambda: store.client.info()["used_memory"]


def scripts(name, steps):
    """Actions for the first GROUP seeds, short of a win."""
    world = find_world(name)
    tasks = [world.generate(seed) for seed in range(GROUP)]
    if isinstance(world, Household):
        return [random_walk(world.start(task), steps, seed) for seed, task in enumerate(tasks)]
    return [list(itertools.islice(itertools.cycle(t.solution[:-1]), steps)) for t in tasks]


def reset(client, count, **settings):
    requests = [{"op": "reset", "seed": n % GROUP} | settings for n in range(count)]
    groups = (requests[first : first + GROUP] for first in range(0, count, GROUP))
    return [reply.episode_id for group in groups for reply in exchange(client, group)]


def play(client, ids, actions, steps):
    """Every episode takes a step before any takes the next, which is the worst for a cache."""
    for step, first in itertools.product(steps, range(0, len(ids), GROUP)):
        members = zip(ids[first : first + GROUP], actions, strict=False)
        fields = {"op": "step", "step": step + 1}
        exchange(client, [fields | {"episode_id": i, "action": a[step]} for i, a in members])


def cpu(process):
    return sum(process.cpu_times()[:2]) if process else 0


def costs(store, world, grounding):
    count, steps = 4 * GROUP, 20
    actions, settings = scripts(world, steps), {"world": world, "grounding": grounding}
    with store() as (url, keeper, size), server(url) as (client, process):
        play(client, reset(client, GROUP, **settings), actions, range(2))
        ids = reset(client, count, **settings)
        before = time.perf_counter(), cpu(process), cpu(keeper)
        play(client, ids, actions, range(steps))
        after = time.perf_counter(), cpu(process), cpu(keeper)
        wall, ours, theirs = ((b - a) / count / steps for a, b in zip(before, after, strict=True))
        return {
            "steps_per_second": round(1 / wall),
            "server_cpu_ms": round(1000 * ours, 2),
            "valkey_cpu_ms": round(1000 * theirs, 3),
        } | ({"stored_kb_an_episode": round(size() / (count + GROUP) / 1000)} if keeper else {})


def many_live(world):
    count, steps = 10_000, 5
    with sqlite() as (url, _, size), server(url) as (client, process):
        ids = reset(client, count, world=world)
        started = time.perf_counter()
        play(client, ids, scripts(world, steps), range(steps))
        return {
            "steps_per_second": round(count * steps / (time.perf_counter() - started)),
            "server_mb": round(process.memory_info().rss / 1e6),
            "disk_mb": round(size() / 1e6),
        }


def churn():
    """After each 2,500 episodes that were reset, stepped and closed."""
    found, actions = [], scripts("household", 1)
    with sqlite() as (url, _, size), server(url) as (client, process):
        for _ in range(5):
            for _ in range(50):
                play(client, ids := reset(client, 50), actions, range(1))
                client.batch({"op": "close", "episode_id": episode} for episode in ids)
            megabytes = [round(amount / 1e6) for amount in (process.memory_info().rss, size())]
            found.append([*megabytes, process.num_threads(), process.num_fds()])
    return {"server MB, disk MB, threads, files": found}


def main():
    workloads = [("household", "checked"), ("household", "rules"), ("apps-v1", "checked")]
    for (world, grounding), store in itertools.product(workloads, (sqlite, valkey)):
        print(world, grounding, store.__name__, json.dumps(costs(store, world, grounding)))
    for world in ("household", "apps-v1"):
        print(world, "10,000 live", json.dumps(many_live(world)), flush=True)
    print(json.dumps(churn()))


if __name__ == "__main__":
    main()
