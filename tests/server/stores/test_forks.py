"""Forks share their history, in each store, and it goes with the last of them."""

import asyncio
import contextlib
import random
import shutil
import sqlite3

import pytest

from maskworld import Client, load_tasks, wire
from maskworld_envs.household import Household
from maskworld_server.stores.opening import open_store
from maskworld_server.stores.store import Entry
from support import STORED, Scripted, running_server, service_of

ROOM = 10_000


@pytest.fixture
def kept(store_url, request):
    """How many records the store holds, and how much else."""

    def in_valkey():
        client = request.getfixturevalue("valkey").client
        lengths = client.pipeline()
        for name in client.scan_iter(_type="list", count=10_000):
            lengths.llen(name)
        others = set(client.keys()) - {b"maskworld:1:expired", b"maskworld:1:clock"}
        return sum(length - 1 for length in lengths.execute()), len(others)

    def in_sqlite():
        with contextlib.closing(sqlite3.connect(store_url.removeprefix("sqlite:///"))) as db:
            query = "SELECT (SELECT count(*) FROM records), (SELECT count(*) FROM logs)"
            return db.execute(query).fetchone()

    return in_valkey if store_url.startswith("redis") else in_sqlite


def with_store(url, scenario):
    async def whole():
        try:
            await scenario(store := open_store(url))
        finally:
            await store.close()

    asyncio.run(whole())


def test_1024_forks_of_2000_steps_copy_nothing(store_url, kept):
    async def scenario(store):
        await store.create("e", "b", "0", ROOM)
        assert all(await store.append([Entry("e", "b", n, str(n)) for n in range(1, 2001)]))
        forks = [f"f{number}" for number in range(1024)]
        assert await store.fork("e", "b", forks, "c", ROOM) == forks
        assert (kept()[0], await store.count()) == (2001, 1025)
        await store.delete("e")
        assert await store.read("f9", 0, 3000) == ("c", 2001, list(map(str, range(2001))))
        await asyncio.gather(*map(store.delete, forks[:500]))
        while await store.expire(0):
            pass
        assert (kept(), await store.count()) == ((0, 0), 0)

    with_store(store_url, scenario)


@pytest.mark.parametrize("seed", range(3))
def test_a_random_tree_of_forks_reads_like_copied_lists(store_url, kept, seed):
    rng, logs = random.Random(seed), {}

    async def scenario(store):
        for number in range(400):
            name, key = f"n{number}", rng.choice([*logs] or [None])
            [operation] = rng.choices(["create", "append", "fork", "delete"], [1, 12, 6, 7])
            if operation == "create" or key is None:
                assert await store.create(name, name, name, ROOM)
                logs[name] = (name, [name])
                continue
            generation, records = logs[key]
            if operation == "append":
                stale = (
                    Entry(key, generation, len(records) - 1, "?"),
                    Entry(key, "?", len(records), "?"),
                )
                added = await store.append([*stale, Entry(key, generation, len(records), name)])
                assert added == [False, False, True]
                records.append(name)
            elif operation == "fork":
                forks = [f"{name}-{n}" for n in range(rng.randint(1, 2))]
                assert await store.fork(key, "?", forks, name, ROOM) is None
                assert await store.fork(key, generation, forks, name, ROOM) == forks
                assert await store.fork(key, generation, forks, f"{name}-again", ROOM) == []
                logs.update({fork: (name, list(records)) for fork in forks})
            else:
                await store.delete(key)
                del logs[key]
            assert kept()[0] == len({record for _, records in logs.values() for record in records})
            for key in rng.sample([*logs], min(3, len(logs))):
                generation, records = logs[key]
                start, count = rng.randint(0, len(records) + 1), rng.randint(0, 9)
                expected = (generation, len(records), records[start : start + count])
                assert await store.read(key, start, count) == expected
        assert await store.count() == len(logs)
        assert sorted(await store.expire(0)) == sorted(logs)
        assert kept() == (0, 0)

    with_store(store_url, scenario)


def test_forks_that_miss_the_cache_replay_their_common_steps_once(store_url):
    class Counting(Household):
        steps = 0

        def prepare(self, *arguments):
            self.steps += 1
            return super().prepare(*arguments)

    async def scenario(store):
        first, second = (service_of(w, Scripted(str), store) for w in (Household(), world))
        await first.reset(wire.ResetRequest(episode_id="e", seed=7, grounding="rules"))
        *way, last = world.generate(7).solution
        for action in way:
            await first.step(wire.StepRequest(episode_id="e", action=action))
        forks = (await first.fork(wire.ForkRequest(episode_id="e", count=50))).episode_ids
        await first.close("e")
        steps = (second.step(wire.StepRequest(episode_id=fork, action=last)) for fork in forks)
        assert [reply.reward for reply in await asyncio.gather(*steps)] == [1] * 50
        assert world.steps == len(way) + 50

    world = Counting()
    with_store(store_url, scenario)


def test_version_1_episodes_can_be_forked_and_won(store_url, kept, tmp_path, request):
    path = shutil.copy(STORED / "1" / "episodes.sqlite", tmp_path / "episodes.sqlite")
    if store_url.startswith("redis"):  # As version 1 laid them out.
        client = request.getfixturevalue("valkey").client
        with contextlib.closing(sqlite3.connect(path)) as db:
            for serial, key, generation, _, used in db.execute("SELECT * FROM logs"):
                rows = db.execute(
                    "SELECT body FROM records WHERE serial = ? ORDER BY number", [serial]
                )
                client.rpush(f"maskworld:1:log:{key}", generation, *(body for (body,) in rows))
                client.zadd("maskworld:1:used", {key: used})
    folder = STORED / "1"
    flags = ["--store", store_url, "--idle-seconds", 1e12]
    flags += ["--world", folder / "library.yaml", "--world", folder / "counters"]
    with running_server(*flags) as (url, _), Client(url) as client:
        for task in load_tasks(folder / "tasks.jsonl"):
            steps = client.transcript(task["world"]).steps
            [fork] = client.fork(task["world"], 1)
            client.close_episode(task["world"])
            assert client.transcript(fork).steps == steps
            assert client.step(fork, task["solution"][-1]).info["success"]
            client.close_episode(fork)
    assert kept() == (0, 0)


def test_version_2_episodes_are_whole_and_can_still_be_won(tmp_path):
    path = shutil.copy(STORED / "2" / "episodes.sqlite", tmp_path)
    lines = (STORED / "2" / "episodes.jsonl").read_text().splitlines()
    folder = STORED / "1"
    solutions = {task["world"]: task["solution"] for task in load_tasks(folder / "tasks.jsonl")}
    flags = ["--store", path, "--idle-seconds", 1e12]
    flags += ["--world", folder / "library.yaml", "--world", folder / "counters"]
    with running_server(*flags) as (url, _), Client(url) as client:
        for before in map(wire.Transcript.model_validate_json, lines):
            assert client.transcript(before.episode_id) == before
            assert client.step(before.episode_id, solutions[before.world][-1]).info["success"]
    assert len(lines) == 6
