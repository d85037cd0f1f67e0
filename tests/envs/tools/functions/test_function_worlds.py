import asyncio
import gc
import json
import os
import re
from pathlib import Path

import pytest

from maskworld import wire
from maskworld.errors import BackendError, InvalidRequestError
from maskworld_envs import Conditions
from maskworld_envs.tools import FunctionTask, FunctionWorld
from maskworld_envs.tools.functions.goals import task_from
from maskworld_server.backends.loading import load_local
from maskworld_server.episodes.episode import Hosted
from maskworld_server.episodes.service import Service
from maskworld_server.stores.opening import open_store

BANK = Path(__file__).with_name("bank.py")
TWO, PAYEE, MEMO, ASK, DECLINE, CHECKED = range(6)
ADA = {"name": "Ada", "since": "2020-02-03"}


@pytest.fixture(scope="module")
def bank():
    return FunctionWorld.load(BANK)


def call(name, **arguments):
    return json.dumps({"name": name, "arguments": arguments})


def pay(account, amount, **more):
    return call("pay", account=account, amount=amount, **more)


def end(**arguments):
    return call("complete_task", **arguments)


def play(world, number, *actions):
    state, replies = world.start(task_from(world, world.draft(number))), []
    for action in actions:
        turn = world.prepare(state, action, Conditions())
        outcome = world.resolve(turn, turn.rules_text)
        state = outcome.state
        replies.append(outcome.observation)
    return state, replies


def test_schemas_and_arguments_follow_the_hints(bank):
    shown = bank.signatures["pay"].in_openai_format()["function"]
    assert shown["description"] == "Pay from an account."
    assert shown["parameters"]["required"] == ["account", "amount"]
    properties = shown["parameters"]["properties"]
    assert properties["memo"]["description"] == "What it is for."
    assert properties["speed"]["enum"] == ["slow", "fast"]

    good = [call("add_payee", payee=ADA, limit=None), pay("a1", "2.5", speed="fast")]
    bad = [pay("a1", -1), pay("a1", 1, state={}), pay("a1", "NaN"), call("add_payee", payee={})]
    _, replies = play(bank, TWO, *good, *bad)
    assert replies[:2] == ["Ada since 2020, up to 100", '{"speed": "fast", "left": 47.5}']
    assert {json.loads(reply)["error"]["code"] for reply in replies[2:]} == {"invalid_arguments"}
    assert "greater than 0. Use pay(account, amount, memo?, speed?)" in replies[2]


def test_an_exception_is_a_refusal_that_changes_nothing(bank):
    refused = [pay("a1", 51), pay("nobody", 1), call("misbehave", how="exit")]
    state, replies = play(bank, TWO, *refused, call("balance", account="a1"))
    messages = [json.loads(reply)["error"]["message"] for reply in replies[:3]]
    assert messages == ["Not enough money.", "KeyError: 'nobody'", "SystemExit: None"]
    assert (replies[3], state.records) == ("50.0", state.before)

    state, replies = play(bank, TWO, *(call("misbehave", how=how) for how in ("endless", "long")))
    assert [json.loads(reply)["error"]["code"] for reply in replies] == ["tool_failed"] * 2
    assert state.records == state.before


@pytest.mark.parametrize(
    ("number", "actions", "failure"),
    [
        (TWO, [pay("a2", 7), pay("a1", 99), pay("a1", 5), end()], None),
        (TWO, [pay("a1", 5), end()], "The account a2 was not updated"),
        (TWO, [pay("a1", 5), pay("a2", 7), pay("a3", 1), end()], "does not allow this change"),
        (TWO, [pay("a1", 5), pay("a2", 7)], "never ended"),
        (PAYEE, [call("ticket"), call("add_payee", payee=ADA, limit=100), end()], None),
        (MEMO, [pay("a1", 5, memo="This month's rent (no. 12)"), end()], None),
        (MEMO, [pay("a1", 5, memo="Rent, flat 21"), end()], "its memo is"),
        (ASK, [call("balance", account="a3"), end(answer="$50")], None),
        (ASK, [end(answer=50)], "made no lookup"),
        (DECLINE, [call("balance", account="a3"), end(status="fail")], None),
        (DECLINE, [call("balance", account="a3"), pay("a3", 9), end(status="fail")], "not allow"),
        (CHECKED, [pay("a1", 5), end(answer="45")], None),
        (CHECKED, [pay("a1", 5), end(answer=45, status="fail")], 'status "success"'),
        (CHECKED, [pay("a1", 5), end()], "check raised TypeError"),
        (CHECKED, [pay("a1", 4), end(answer=45)], "check does not pass"),
    ],
)
def test_a_play_wins_or_is_told_why_not(bank, number, actions, failure):
    state, _ = play(bank, number, *actions)
    assert bank.success(state) == (failure is None)
    assert failure is None or failure in " ".join(bank.failed_checks(state))


def test_only_sound_tasks_are_served_and_a_fifth_is_held_out(bank):
    findings = {audit.task_id: audit.findings[0] for audit in bank.audit_tasks() if audit.findings}
    assert list(findings) == ["loose", "refused", "aimless"]
    assert findings["loose"].endswith("is paid.")
    assert "Not enough money." in findings["refused"]
    train = {bank.generate(seed).id for seed in range(16)}
    assert train == {"two", "payee", "memo", "ask", "checked"}
    assert {bank.generate(seed, split="test").id for seed in range(2)} == {"decline", "held out"}


def test_a_task_of_another_state_or_check_is_refused(bank):
    task = task_from(bank, bank.draft(CHECKED))
    for change in ({"seed": 99}, {"seed": ASK}, {"records_digest": "0"}):
        with pytest.raises(InvalidRequestError, match=r"only 10 tasks|has changed"):
            bank.start(task.model_copy(update={"state": task.state | change}))


def serving(world, tmp_path):
    store = open_store(str(tmp_path / "episodes.sqlite"))
    return Service([Hosted(world, load_local("tools-small"))], store)


async def start(service, name, seed=TWO, **settings):
    settings = {"grounding": "rules"} | settings
    await service.reset(wire.ResetRequest(world="bank", seed=seed, episode_id=name, **settings))


def step(service, name, action):
    return service.step(wire.StepRequest(episode_id=name, action=action))


def test_clocks_and_random_numbers_replay_after_a_restart(bank, tmp_path):
    async def run():
        service = serving(bank, tmp_path)
        await start(service, "e", PAYEE)
        seen = [json.loads((await step(service, "e", call("ticket"))).observation) for _ in "12"]
        assert seen[0][0] != seen[1][0]
        assert seen[0][1] != seen[1][1]
        assert seen[0][2:4] == ["2031-05-06T12:00:00", 1935835200.0]
        await step(service, "e", f"[{call('ticket')}, {call('add_payee', payee=ADA)}]")
        assert (await step(service, "e", "What limit?")).observation.startswith("Her limit")
        [fork] = (await service.fork(wire.ForkRequest(episode_id="e", count=1))).episode_ids
        await step(service, fork, pay("a1", 1))
        await service.store.close()

        service = serving(FunctionWorld.load(BANK), tmp_path)
        assert [(await step(service, name, end())).reward for name in ("e", fork)] == [1, 0]
        await service.store.close()

    asyncio.run(run())


def test_tools_that_hang_or_crash_hold_up_no_other_episode(bank, tmp_path):
    async def run():
        service, flags = serving(bank, tmp_path), [tmp_path / f"stuck{n}" for n in range(6)]
        for name in ("other", *(flag.name for flag in flags)):
            await start(service, name)
        stuck = asyncio.gather(
            *(step(service, f.name, call("misbehave", how=str(f))) for f in flags)
        )
        while not all(flag.exists() for flag in flags):
            await asyncio.sleep(0.02)
        with pytest.raises(BackendError, match="`misbehave` crashed"):
            await step(service, "other", call("misbehave", how="crash"))
        for action in (pay("a1", 5), pay("a2", 7), end()):
            reply = await step(service, "other", action)
        assert (reply.step, reply.reward, stuck.done()) == (3, 1, False)
        for flag in flags:
            flag.unlink()
        await stuck
        await service.store.close()

    asyncio.run(run())


def test_faults_and_python_actions_work_as_for_a_spec(bank, tmp_path):
    async def run():
        service = serving(bank, tmp_path)
        faults = [{"kind": "rate_limit", "at_step": 1}, {"kind": "lost_reply", "at_step": 2}]
        settings = {"steering": {"faults": faults}, "grounding": "checked"}
        await start(service, "e", action_format="python", **settings)
        for status in (429, 504):
            reply = await step(service, "e", "apis.bank.pay(account='a1', amount=5)")
            assert f"status code is {status}" in reply.observation
            assert reply.info["source"] in ("model", "repaired")
        code = "print(apis.bank.pay(account='a2', amount=7)['left']); apis.user.complete_task()"
        reply = await step(service, "e", code)
        assert (reply.observation, reply.reward) == ("43.0\n", 1)
        await service.shut_down()

    asyncio.run(run())


def test_a_world_in_memory_times_out_and_ends_its_processes():
    step_size, shared = 2, {}

    def add(state, times: int):
        state["count"] += step_size * times if times != 9 else times**times**times
        return os.getppid()

    def task(seed):
        shared["count"] = seed  # Each task fills in the same object.
        solution = [{"name": "add", "arguments": {"times": 3}}]
        return FunctionTask("Add 6.", shared, solution=solution)

    world = FunctionWorld("counter", tools=[add], tasks=task, timeout=1)
    goals = [world.generate(seed).goal["changes"][0]["fields"]["count"] for seed in (1, 2)]
    assert [goal["one_of"] for goal in goals] == [[7], [8]]
    assert world.generate(1, split="test").id == f"task-{2**31 + 1}"
    with pytest.raises(BackendError, match="`add` ran out of time"):
        play(world, 0, call("add", times=9))
    _, [host] = play(world, 0, call("add", times=1))
    del world
    gc.collect()
    with pytest.raises(ProcessLookupError):
        os.kill(int(host), 0)


SHARED = """
import collections, dataclasses, decimal, functools, itertools, logging, random
import numpy as np
from maskworld_envs.tools import FunctionTask, FunctionWorld
import neighbour

@dataclasses.dataclass
class Row:
    price: decimal.Decimal

DB, IDS, USER = {"rows": [Row(decimal.Decimal(1))]}, itertools.count(), None
DICE, GRID, QUEUE = random.Random(0), np.zeros(2), collections.deque()
log, square = logging.getLogger("shop"), functools.cache(lambda n: n * n)

def tool_for(n, code):
    seen = set()
    def tool(state):
        exec(code, globals(), {"seen": seen, "state": state})
    tool.__name__ = f"tool{n}"
    return tool

tools = [tool_for(n, code) for n, code in enumerate(CODES)]
world = FunctionWorld("shop", tools=tools, state=DB)
"""


def test_a_tool_that_changes_data_outside_the_state_is_an_error(tmp_path):
    leaks = {
        "DB": "DB['rows'][0].price += 1",
        "IDS": "next(IDS)",
        "USER": "global USER; USER = 'Ada'",
        "DICE": "DICE.random()",
        "GRID": "GRID[1] = 2",
        "QUEUE": "QUEUE.append(1); raise ValueError",
        "SENT": "neighbour.SENT.append(1)",
        "seen": "seen.add(1)",
    }
    harmless = "log.info(square(3)); state['rows'][0].price += DB['rows'][0].price"
    (tmp_path / "neighbour.py").write_text("SENT = []")
    (path := tmp_path / "tools.py").write_text(f"CODES = {[harmless, *leaks.values()]}{SHARED}")
    world = FunctionWorld.load(path)
    assert play(world, 0, call("tool0"))[1] == ["null"]
    for number, name in [*enumerate(leaks, 1), (1, "DB"), (1, "DB")]:
        with pytest.raises(InvalidRequestError, match=f"`tool{number}` changes `{name}`"):
            play(world, 0, call(f"tool{number}"))


LARGE = """
from maskworld_envs.tools import FunctionTask, FunctionWorld

TABLE, MADE = list(range(3000)), []

def look(state, row: int):
    if row == 2:
        TABLE[row] = None

def task(seed):
    MADE.append(seed)
    return FunctionTask("Look.", {"done": False}, check=lambda state, answer: state["done"])

world = FunctionWorld("large", tools=[look], tasks=task)
"""


def test_one_change_of_large_outside_data_is_found_and_a_tasks_own_is_allowed(tmp_path):
    (path := tmp_path / "tools.py").write_text(LARGE)
    world = FunctionWorld.load(path)
    for seed in range(12):
        assert play(world, seed, call("look", row=1))[1] == ["null"]
    with pytest.raises(InvalidRequestError, match="`look` changes `TABLE`"):
        play(world, 0, *(call("look", row=row) for row in range(2, 12)))


def no_state(): ...
def forgot(a: int, b: int): ...
def unnamed(state, *values): ...
def unknown(state, value: "Missing"): ...  # noqa: F821
def fine(state): ...


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tools": [no_state]}, "first parameter must be the state"),
        ({"tools": [forgot]}, "first parameter must be the state"),
        ({"intro": "Hello.", "data": []}, "`data` is none of"),
        ({"tools": [unnamed]}, "`values` cannot be given by name"),
        ({"tools": [unknown]}, "'Missing' is not defined"),
        ({"tools": [lambda state: 0]}, "a function with a name"),
        ({"tools": [fine, fine]}, "the same name"),
        ({"state": None}, "needs either `tasks` or a `state`"),
        ({"state": None, "tasks": [{}]}, "must be a FunctionTask"),
    ],
)
def test_a_mistake_in_a_world_is_named(settings, message):
    with pytest.raises(InvalidRequestError, match=re.escape(message)):
        FunctionWorld("wrong", **{"tools": [fine], "state": {}} | settings)


def test_a_mistake_in_a_file_is_named_by_its_line(tmp_path):
    (path := tmp_path / "tools.py").write_text("\n\n1 / 0\n")
    with pytest.raises(InvalidRequestError, match=r"tools\.py:3: ZeroDivisionError"):
        FunctionWorld.load(path)
