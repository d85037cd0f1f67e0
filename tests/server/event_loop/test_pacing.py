"""No request keeps the event loop to itself. Work is counted; `benchmarks/holds.py` times it."""

import asyncio
import contextlib
import gc
import threading
import weakref

import httpx
import pytest

from maskworld import errors, wire
from maskworld_envs.household import Household
from maskworld_server.api.app import create_app
from maskworld_server.event_loop import collector, pacing
from support import Scripted, service_of


class Counting(Household):
    def __init__(self):
        self.generated, self.prepared = 0, 0

    def generate(self, *arguments, **settings):
        self.generated += 1
        return super().generate(*arguments, **settings)

    def prepare(self, *arguments):
        self.prepared += 1
        return super().prepare(*arguments)


def http_for(service):
    transport = httpx.ASGITransport(create_app(service))
    return httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1")


async def batch(http, requests):
    return (await http.post("/v1/batch", json={"requests": requests})).json()["results"]


def reset(episode_id, **settings):
    return {"op": "reset", "episode_id": episode_id, "seed": 7, "grounding": "rules"} | settings


def step(episode_id, action="look", **fields):
    return {"op": "step", "episode_id": episode_id, "action": action} | fields


@pytest.fixture
def short_slices(monkeypatch):
    monkeypatch.setattr(pacing, "SLICE_SECONDS", 0.001)


async def most_in_one_turn(work, count):
    """The most that `count()` grows by in one turn of the event loop."""
    task, most = asyncio.ensure_future(work), 0
    while not task.done():
        before = count()
        await asyncio.sleep(0)
        most = max(most, count() - before)
    await task
    return most


def test_health_answers_while_a_task_is_generated():
    class Slow(Household):
        def generate(self, *arguments, **settings):
            begun.set()
            assert may_end.wait(60)
            return super().generate(*arguments, **settings)

    async def scenario():
        http = http_for(service_of(Slow(), Scripted(str)))
        resetting = asyncio.create_task(batch(http, [reset("e")]))
        await asyncio.to_thread(begun.wait, 60)
        assert [(await http.get(path)).status_code for path in ("/health", "/ready")] == [200, 200]
        may_end.set()
        assert (await resetting)[0]["step"] == 0

    begun, may_end = threading.Event(), threading.Event()
    asyncio.run(scenario())


def test_a_repeated_or_refused_reset_generates_nothing():
    async def scenario():
        http = http_for(service_of(world, Scripted(str), episodes=70))
        resets = [reset(f"e{seed}", seed=seed, difficulty=0) for seed in range(70)]
        first, second = await asyncio.gather(batch(http, resets), batch(http, resets))
        assert first == second == await batch(http, resets)
        [refused] = await batch(http, [reset("more", seed=99)])
        assert (refused["error"]["code"], world.generated) == ("overloaded", 70)

    world = Counting()
    asyncio.run(scenario())


def test_a_small_batch_does_not_wait_for_the_end_of_a_large_one():
    async def scenario():
        http = http_for(service_of(world, Scripted(str)))
        await batch(http, [reset("mine")])
        resets = [reset(f"e{seed}", seed=seed, difficulty=0) for seed in range(300)]
        large = asyncio.create_task(batch(http, resets))
        while world.generated < 5:
            await asyncio.sleep(0.001)
        assert (await batch(http, [step("mine")]))[0]["step"] == 1
        assert world.generated < 100
        large.cancel()

    world = Counting()
    asyncio.run(scenario())


@pytest.mark.parametrize("grounding", ["rules", "free"])
def test_batches_and_replays_are_cut_into_slices(short_slices, grounding):
    async def scenario():
        service = service_of(world, Scripted(lambda _: "?"))
        http, restarted = http_for(service), service_of(world, Scripted(str), service.store)
        await batch(http, [reset("e", max_steps=999, grounding=grounding)])
        forks = (await service.fork(wire.ForkRequest(episode_id="e", count=600))).episode_ids
        for work in (
            lambda: batch(http, list(map(step, forks))),
            lambda: batch(http, [step("e")] * 600),
            lambda: restarted.state("e"),
        ):
            assert await most_in_one_turn(work(), lambda: world.prepared) < 200
        assert world.prepared == 1800
        transcript = wire.Transcript(**(await http.get("/v1/episodes/e")).json())
        assert [taken.step for taken in transcript.steps] == list(range(1, 601))

    world = Counting()
    asyncio.run(scenario())


def test_a_reply_that_is_sent_in_chunks_is_whole():
    async def scenario():
        http = http_for(service_of(Household(), Scripted(str)))
        await batch(http, [reset("e"), *(step("e", action) for action in actions)])
        response = await http.get("/v1/episodes/e")
        assert int(response.headers["Content-Length"]) == len(response.content)
        assert [taken["action"] for taken in response.json()["steps"]] == actions

    actions = [f"é{number}" * 30_000 for number in range(30)]
    asyncio.run(scenario())


def test_only_one_thread_works_at_a_time_and_a_cancelled_caller_blocks_nobody():
    async def scenario():
        slow = asyncio.create_task(pacing.in_thread(lambda: may_end.wait(60)))
        waiting = [asyncio.create_task(pacing.pause()) for _ in range(5)]
        await asyncio.sleep(0.01)
        for task in (slow, *waiting[:4]):
            task.cancel()
        await asyncio.sleep(0.01)
        assert not waiting[-1].done()
        may_end.set()
        await asyncio.wait_for(waiting[-1], 60)

    may_end = threading.Event()
    asyncio.run(scenario())


def test_a_time_sliced_coroutine_never_resumes_while_the_thread_works():
    @pacing.time_sliced
    async def use_a_world(awaited):
        with contextlib.suppress(ValueError):
            await awaited
        resumed.append(may_end.is_set())

    async def scenario():
        answered, failing = asyncio.Future(), asyncio.Future()
        users = [asyncio.create_task(use_a_world(each)) for each in (answered, failing, answered)]
        await asyncio.sleep(0)
        slow = asyncio.create_task(pacing.in_thread(lambda: may_end.wait(60)))
        await asyncio.sleep(0.01)
        answered.set_result(None), failing.set_exception(ValueError())
        await asyncio.sleep(0.01)
        users.pop().cancel()
        may_end.set()
        await asyncio.gather(slow, *users)

    may_end, resumed = threading.Event(), []
    asyncio.run(scenario())
    assert resumed == [True, True]


def test_a_request_with_countless_mistakes_is_refused_unread():
    async def scenario():
        http = http_for(service_of(Household(), Scripted(str)))
        wide = {"steering": {"faults": [{}] * 30_000}}
        alone = (await http.post("/v1/reset", json=wide)).json()
        among_others, neighbour = await batch(http, [reset("wide", **wide), reset("e")])
        assert alone == among_others and neighbour["step"] == 0
        assert alone["error"]["code"] == errors.InvalidRequestError.code
        assert "20000 fields" in alone["error"]["message"]

    asyncio.run(scenario())


def test_survivors_of_a_slow_collection_are_frozen_and_later_thawed(monkeypatch):
    class Cycle:
        pass

    monkeypatch.setattr(collector, "_MAX_PAUSE_SECONDS", 0)
    collector.keep_collections_short()
    try:
        cycle = Cycle()
        cycle.itself, is_alive = cycle, weakref.ref(cycle)
        gc.collect()
        del cycle
        gc.collect()
        assert is_alive()
        monkeypatch.setattr(collector, "_SECONDS_BETWEEN_THAWS", 0)
        gc.collect()
        assert not is_alive()
    finally:
        gc.callbacks.pop()
        gc.unfreeze()
