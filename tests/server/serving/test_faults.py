"""Hundreds of episodes are played while everything around them fails."""

import contextlib
import json
import os
import random
import sqlite3
import threading
import time
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from common import free_port
from maskworld import Client
from maskworld.batches import exchange
from maskworld_envs.household.walks import random_walk
from maskworld_envs.registry import find_world
from remote_engine import Engine, says
from support import running_server

EPISODES = int(os.environ.get("MASKWORLD_TEST_FAULT_EPISODES", 500))
GROUP, STEPS, THREADS = EPISODES // 50, 4, 4
FAULTS = ["server", "store", "back end"] * 2


def engine_on(port):
    engine = Engine(port)
    engine.replies = [lambda request: says(f"{zlib.crc32(json.dumps(request).encode())}")]
    return engine


@pytest.fixture(scope="module")
def scripts():
    """Households on the shipped model, and one episode in ten in the apps on a remote engine."""
    household, apps, found = find_world("household"), find_world("apps"), []
    for seed in range(EPISODES):
        if seed % 10:
            task, settings = household.generate(seed, difficulty=0), {}
            actions = random_walk(household.start(task), STEPS, seed)
        else:
            task, settings = apps.generate(seed), {"grounding": "free"}
            actions = task.solution[: min(STEPS, len(task.solution) - 1)]
        settings |= {"steering": {"faults": [{"kind": "timeout", "rate": 0.1}]}, "shaping": 0.5}
        found.append((settings | {"episode_id": f"e{seed}", "seed": seed, "task": task}, actions))
    return found


class Lossy(httpx.HTTPTransport):
    """Drops some replies after the server has done the work, and counts what went wrong."""

    def __init__(self, share):
        super().__init__()
        self.share, self.rng, self.seen = share, random.Random(0), Counter()

    def handle_request(self, request):
        try:
            body = (response := super().handle_request(request)).read()
        except httpx.HTTPError:
            self.seen["unreachable"] += 1
            raise
        self.seen.update(c for c in ("store_failed", "backend_failed") if c.encode() in body)
        if self.rng.random() < self.share:
            self.seen["dropped"] += 1
            raise httpx.ReadError("connection reset")
        return response


def play(url, scripts, transport, on_group=lambda: None):
    """Plain client calls with no handling of errors: mostly batches, and some single steps."""
    client = Client(url, timeout=240, http=httpx.Client(transport=transport))
    client.worlds()

    def group(first):
        on_group()
        (single, its_actions), *rest = members = scripts[first : first + GROUP]
        exchange(client, [settings | {"op": "reset"} for settings, _ in members])
        for number in range(STEPS):
            steps = [(s["episode_id"], a[number]) for s, a in rest if number < len(a)]
            exchange(client, [{"op": "step", "episode_id": i, "action": a} for i, a in steps])
            if number < len(its_actions):
                client.step(single["episode_id"], its_actions[number])

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(group, range(0, len(scripts), GROUP)))


def transcripts(url):
    with Client(url) as client:
        found = [client.transcript(f"e{seed}") for seed in range(EPISODES)]
    for step in (step for transcript in found for step in transcript.steps):
        del step.info["confidence"]  # Its rounding can depend on who shared the batch.
    return found


def flags(engine_port):
    return "--model", "apps=remote", "--backend-url", f"http://127.0.0.1:{engine_port}"


@pytest.fixture(scope="module")
def undisturbed(scripts):
    with engine_on(port := free_port()), running_server(*flags(port)) as (url, _):
        play(url, scripts, Lossy(0))
        return transcripts(url)


def test_nothing_is_lost_or_applied_twice(scripts, undisturbed, store_url, request):
    port, engine_port, transport = free_port(), free_port(), Lossy(0.05)
    rng, parts = random.Random(1), {name: contextlib.ExitStack() for name in FAULTS}
    starts = {
        "back end": lambda: engine_on(engine_port),
        "server": lambda: running_server("--port", port, "--store", store_url, *flags(engine_port)),
    }

    @contextlib.contextmanager
    def outage(part):
        if part != "store":
            parts[part].close()  # For the server, that is SIGKILL.
            yield
            parts[part].enter_context(starts[part]())
        elif store_url.startswith("redis"):
            (valkey := request.getfixturevalue("valkey")).__exit__()
            yield
            valkey.__enter__()
        else:
            with contextlib.closing(sqlite3.connect(store_url.removeprefix("sqlite:///"))) as db:
                db.execute("BEGIN IMMEDIATE")
                yield

    symptoms = {"server": "unreachable", "store": "store_failed", "back end": "backend_failed"}
    groups_begun = threading.Semaphore(0)
    with parts["back end"], parts["server"], ThreadPoolExecutor(1) as background:
        for part, start in starts.items():
            parts[part].enter_context(start())
        url = f"http://127.0.0.1:{port}"
        playing = background.submit(play, url, scripts, transport, groups_begun.release)
        for part in rng.sample(FAULTS, len(FAULTS)):
            for _ in range(rng.randint(3, 6)):
                assert groups_begun.acquire(timeout=200), playing.result(0)
            time.sleep(rng.random() / 20)
            felt = transport.seen[symptoms[part]]
            with outage(part):
                while transport.seen[symptoms[part]] == felt:
                    assert not playing.done(), playing.result()
                    time.sleep(0.01)
        playing.result()
        assert transcripts(url) == undisturbed
    assert transport.seen["dropped"] > 10
