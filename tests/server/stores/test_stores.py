"""Each store's contract, seen through two replicas that share it."""

import asyncio
import contextlib
import json
import random
import sqlite3

import pytest

from maskworld import errors, wire
from maskworld_envs import Conditions
from maskworld_envs.household import Household
from maskworld_envs.household.walks import random_walk
from maskworld_envs.tools import ToolWorld
from maskworld_server.stores.opening import open_store
from support import EXAMPLES, Scripted, service_of

world = Household()
TASK = world.generate(7)


@pytest.fixture
def replicas(store_url):
    """Runs a scenario with two services."""

    def run(scenario, worlds=(world, world), backend=None, **limits):
        async def whole():
            model = backend or Scripted(lambda _: "?")
            pair = [service_of(w, model, open_store(store_url), **limits) for w in worlds]
            try:
                return await scenario(*pair)
            finally:
                await asyncio.gather(*(service.shut_down() for service in pair))

        return asyncio.run(whole())

    return run


def reset(service, episode_id="e", **settings):
    return service.reset(wire.ResetRequest(episode_id=episode_id, **{"seed": 7} | settings))


def step(service, action, episode_id="e", **fields):
    return service.step(wire.StepRequest(episode_id=episode_id, action=action, **fields))


def test_any_replica_takes_any_step(replicas):
    async def scenario(*pair):
        rng, steering = random.Random(0), {"faults": [{"kind": "slip", "rate": 0.2}]}
        for name in ("alone", "shared"):
            await reset(pair[0], name, shaping=0.5)
        for number, action in enumerate(random_walk(world.start(TASK), 40, 0), start=1):
            fields = {"step": rng.choice([number, None]), "request_id": f"r{number}"}
            fields["steering"] = steering if number == 10 else None
            expected = await step(pair[0], action, "alone", **fields)
            for _ in range(2):
                assert await step(rng.choice(pair), action, "shared", **fields) == expected
        assert await pair[1].state("alone") == await pair[0].state("shared")

    replicas(scenario)


def test_of_two_racing_steps_one_wins(replicas):
    async def scenario(left, right):
        await reset(left)
        await right.state("e")
        racing = step(left, "look", step=1), step(right, "inventory", step=1)
        outcomes = await asyncio.gather(*racing, return_exceptions=True)
        assert {type(outcome) for outcome in outcomes} == {wire.StepReply, errors.ConflictError}
        unnumbered = await asyncio.gather(step(left, "look"), step(right, "look"))
        assert sorted(reply.step for reply in unnumbered) == [2, 3]

    replicas(scenario)


def test_a_reused_id_is_not_mistaken_for_the_cached_episode(replicas):
    async def scenario(left, right):
        await reset(left, seed=1)
        await right.close("e")
        with pytest.raises(errors.EpisodeNotFoundError):
            await step(left, "look", step=1)
        await reset(left, seed=1)
        await right.close("e")
        await reset(right)
        assert (await step(left, TASK.solution[0], step=1)).observation.endswith(
            world.prepare(world.start(TASK), TASK.solution[0], Conditions()).rules_text
        )

    replicas(scenario)


def test_a_reset_and_a_fork_repeat_on_another_replica(replicas):
    async def scenario(left, right):
        assert await reset(left, task=TASK, seed=None) == await reset(right, task=TASK, seed=None)
        with pytest.raises(errors.ConflictError):
            await reset(right, task=world.generate(8), seed=None)
        await step(left, TASK.solution[0])
        fork = wire.ForkRequest(episode_id="e", count=2, request_id="once")
        twin, _ = ids = (await right.fork(fork)).episode_ids
        assert (await step(left, TASK.solution[1], twin)).info["valid"]
        assert (await left.fork(fork)).episode_ids == ids
        assert (await left.store.count(), len((await right.transcript(twin)).steps)) == (3, 2)

    replicas(scenario)


def test_a_changed_world_is_named_and_the_transcript_stays(replicas, tmp_path):
    library = ToolWorld.load(EXAMPLES / "library.yaml")
    task = library.generate(0)
    changed = ToolWorld(library.spec)
    changed.signatures = {}

    async def scenario(before, after):
        await reset(before, task=task)
        await step(before, task.solution[0])
        with pytest.raises(errors.ConflictError, match="`library` has changed: step 1"):
            await step(after, task.solution[0])
        assert await after.transcript("e") == await before.transcript("e")

    replicas(scenario, worlds=(library, changed))


def test_idle_episodes_expire_and_used_ones_stay(replicas):
    async def scenario(left, right):
        for name in ("idle", "stepped", "read"):
            await reset(left, name, grounding="rules")
        await left.fork(wire.ForkRequest(episode_id="idle", count=600))
        await left.expire()
        await asyncio.sleep(1.1)
        await step(left, "look", "stepped")
        await right.transcript("read")
        assert (await right.expire(), await right.store.count()) == (601, 2)
        with pytest.raises(errors.EpisodeExpiredError):
            await step(left, "look", "idle", step=1)
        await left.close("idle")
        with pytest.raises(errors.EpisodeNotFoundError, match="there is no"):
            await left.transcript("idle")

    replicas(scenario, idle_seconds=1)


def test_waiting_for_the_model_is_not_idling(replicas):
    class Slow(Scripted):
        async def fill(self, question):
            await asyncio.sleep(0.3)
            return await super().fill(question)

    async def scenario(service, _):
        await reset(service, grounding="free")
        stepping = asyncio.create_task(step(service, "look", step=1))
        await asyncio.sleep(0.2)
        await service.expire()
        assert (await stepping).step == 1

    replicas(scenario, backend=Slow(lambda _: "?"), idle_seconds=0.1)


def test_the_limit_on_episodes_holds_across_replicas(replicas):
    async def scenario(left, right):
        await reset(left)
        with pytest.raises(errors.OverloadedError, match="at most 3"):
            await right.fork(wire.ForkRequest(episode_id="e", count=3))
        await right.fork(wire.ForkRequest(episode_id="e", count=2))
        await reset(right)
        with pytest.raises(errors.OverloadedError):
            await reset(left, "more")

    replicas(scenario, episodes=3)


def test_a_close_makes_room_for_the_reset_beside_it(replicas):
    async def scenario(service, _):
        await reset(service, "old")
        requests = [{"op": "close", "episode_id": "old"}, {"op": "reset", "episode_id": "e"}]
        reply = wire.ResetReply.model_validate_json((await service.batch(requests))[1])
        assert reply.episode_id == "e"

    replicas(scenario, episodes=1)


def test_expired_episodes_give_their_disk_space_back(tmp_path):
    async def scenario():
        service = service_of(world, Scripted(str), open_store(str(path)), idle_seconds=0)
        await asyncio.gather(*(reset(service, f"e{number}") for number in range(500)))
        full = path.stat().st_size
        await service.expire()
        assert path.stat().st_size < full / 10

    path = tmp_path / "episodes.sqlite"
    asyncio.run(scenario())


def test_a_full_valkey_is_a_clear_error(valkey):
    async def scenario():
        service = service_of(world, Scripted(str), open_store(valkey.url), idle_seconds=0)
        await reset(service, grounding="rules")
        valkey.client.config_set("maxmemory", 1)
        with pytest.raises(errors.StoreFullError) as failure:
            await step(service, "look")
        assert "hunter2" not in str(failure.value)
        assert await service.expire() + await service.expire() == 1
        await service.shut_down()

    asyncio.run(scenario())


@pytest.mark.parametrize("hidden", ["-config", "-info"])
@pytest.mark.parametrize("policy", ["allkeys-lru", "allkeys-lfu", "allkeys-random"])
def test_a_valkey_that_evicts_is_refused(valkey, policy, hidden):
    valkey.client.config_set("maxmemory-policy", policy)
    valkey.client.execute_command("ACL SETUSER default", hidden)
    with pytest.raises(errors.InvalidRequestError, match=f"`{policy}`.*`noeviction`") as refusal:
        open_store(valkey.url)
    assert "hunter2" not in str(refusal.value)


def test_a_valkey_that_hides_its_policy_is_warned_of(valkey, caplog):
    valkey.client.execute_command("ACL SETUSER default -config -info")
    asyncio.run(open_store(valkey.url).close())
    assert "`maxmemory-policy`" in caplog.text


def test_a_volatile_policy_loses_no_episode(valkey):
    async def scenario():
        service, stored = service_of(world, Scripted(str), open_store(valkey.url)), 0
        valkey.client.config_set("maxmemory", valkey.client.info()["used_memory"] + 500_000)
        with pytest.raises(errors.StoreFullError):
            for stored in range(1000):
                await reset(service, f"e{stored}")
        valkey.client.config_set("maxmemory", 1)
        with pytest.raises(errors.StoreFullError):
            await service.fork(wire.ForkRequest(episode_id="e0"))
        assert len([await service.transcript(f"e{number}") for number in range(stored)]) > 0
        await service.shut_down()

    valkey.client.config_set("maxmemory-policy", "volatile-lru")
    asyncio.run(scenario())


def test_a_stale_cache_never_decides_a_step(replicas):
    async def scenario(left, right):
        names = ["next", "repeated", "overtaken", "closed"]
        for name in names:
            await reset(left, name, grounding="rules")
        await step(right, "look", "repeated", request_id="r")
        await step(right, "inventory", "overtaken")
        await right.close("closed")
        look = {"op": "step", "action": "look", "request_id": "r"}
        results = await left.batch([look | {"episode_id": name} for name in names])
        *replies, missing = map(json.loads, results)
        assert [reply["step"] for reply in replies] == [1, 1, 2]
        assert missing["error"]["code"] == "episode_not_found"
        assert [await right.step_count(name) for name in names[:3]] == [1, 1, 2]

    replicas(scenario)


def test_downtime_is_not_idle_time(replicas):
    async def scenario(left, right):
        await left.store.keep_time(0.01)
        await reset(left, grounding="rules")
        await asyncio.sleep(1.1)
        await right.store.keep_time(0.01)
        assert await right.expire() == 0
        await asyncio.sleep(1.1)
        await right.store.keep_time(60)  # This gap is no longer than was announced.
        assert await right.expire() == 1

    replicas(scenario, idle_seconds=1)


def test_a_large_task_is_stored_and_read_whole(replicas):
    async def scenario(left, right):
        task = TASK.model_copy(update={"solution": ["é" * 5000] * 1000})
        assert await reset(left, task=task) == await reset(right, task=task)
        assert (await step(right, TASK.solution[0])).info["valid"]

    replicas(scenario, backend=Scripted(lambda _: ""))


def test_a_wrong_store_is_named_and_left_alone(tmp_path):
    theirs, later, text = (tmp_path / name for name in ("theirs", "later", "text"))
    text.write_text("not a database, " * 100)
    asyncio.run(open_store(str(later)).close())
    for path, statement in ((theirs, "CREATE TABLE t (x)"), (later, "PRAGMA user_version = 3")):
        with contextlib.closing(sqlite3.connect(path)) as db:
            db.execute(statement)
    before = theirs.read_bytes()
    for url, cause in [
        (theirs, "another program's"),
        (later, "version is 3"),
        (text, "not a database"),
        (tmp_path, "cannot keep episodes"),
        ("postgres://db", "no `postgres` store"),
    ]:
        with pytest.raises(errors.InvalidRequestError, match=cause):
            open_store(str(url))
    assert theirs.read_bytes() == before
