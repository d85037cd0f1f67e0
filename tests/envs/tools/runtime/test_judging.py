"""A verdict is right however large the state is, and no action makes judging fail."""

import asyncio
import json

import pytest

from maskworld import Task, wire
from maskworld.errors import InvalidRequestError
from maskworld_envs.registry import find_world
from maskworld_envs.tools import ToolWorld
from maskworld_envs.tools.spec.models import Spec
from support import Scripted, call, play, service_of

ENDLESS = "len([a for a in range(9999) for b in range(9999) if a == b]) > 0"
SPEC = {
    "version": 2,
    "name": "w",
    "collections": {"things": {}},
    "tools": {
        "add": {"input": {"n": {}}, "steps": [{"create": "things", "values": {"n": "args.n"}}]},
        "clear": {"steps": [{"delete": "things"}]},
        "touch": {"steps": [{"update": "things", "set": {"seen": True}}]},
        "list": {
            "reply": "things",
            "output": {"type": "array", "items": {"properties": {"n": {}}}},
        },
        "end": {"input": {"answer": {}}, "steps": [{"finish": "args.answer"}]},
    },
}
world = ToolWorld(Spec.model_validate(SPEC))
ADD, END = call("add", n=7), call("end", answer="done")
ANY_CHANGE = [{"change": c, "collection": "things"} for c in ("create", "update", "delete")]


def task_with(things, **goal):
    records = {"things": [{"id": number} | thing for number, thing in enumerate(things)]}
    goal = {"allow": ANY_CHANGE} | goal
    return Task(id="t", world="w", instruction="", state={"records": records}, goal=goal)


def wins(task, *actions, world=world):
    turns = play(world, world.start(task), actions)
    assert [turn.reason for turn in turns] == [None] * len(actions)
    return world.success(turns[-1].after)


@pytest.mark.parametrize(
    ("template", "collection"),
    [("pay_someone", "payments"), ("send_a_message", "messages"), ("split_a_bill", "requests")],
)
@pytest.mark.parametrize("older", [150, 1500, 6000])
def test_older_records_change_no_verdict(template, collection, older):
    apps = find_world("apps")
    task = apps.tasks.make(template, 0, "train", 0.5)
    records = task.state["records"][collection]
    records += [records[0] | {"id": 1000 + number} for number in range(older)]
    *work, finish = task.solution
    assert wins(task, *work, finish, world=apps)
    assert not wins(task, *work[:-1], finish, world=apps)
    assert not wins(task, *work, work[-1], finish, world=apps)


@pytest.mark.parametrize(
    "check",
    [
        "len([t for t in things if t not in before.things]) == 1",
        "len([t for t in things if t.id not in [old.id for old in before.things]]) == 1",
        "len([t for t in things if not any(old.id == t.id for old in before.things)]) == 1",
        "len([t for t in things for old in before.things if t.id == old.id]) == len(things) - 1",
        "[t.n for t in things if t.id == max(other.id for other in things)] == [7]",
    ],
)
def test_a_check_that_compares_two_collections_scales(check):
    task = task_with([{"n": 0}] * 5000, checks=[check])
    assert wins(task, ADD, END)
    assert not wins(task, END)


@pytest.mark.parametrize(
    ("tool", "check"),
    [("clear", "not things"), ("touch", "all(t.seen for t in things)"), ("list", "things")],
)
def test_a_tool_may_go_through_a_large_collection(tool, check):
    allow = [allowance | {"where": "it.n == 0"} for allowance in ANY_CHANGE]
    assert wins(task_with([{"n": 0}] * 8000, checks=[check], allow=allow), call(tool), END)


def test_long_texts_change_no_verdict():
    apps = find_world("apps")
    task = apps.tasks.make("share_the_door_code", 0, "train", 0.5)
    messages = task.state["records"]["messages"]
    long = messages[0] | {"text": "z" * 90_000, "read": False}
    messages += [long | {"id": 1000 + number} for number in range(400)]
    *work, finish = task.solution
    unread = call("messages_list_unread", token=json.loads(work[-1])["arguments"]["token"])
    assert wins(task, *work, unread, finish, world=apps)


def generating(count, check):
    template = {
        "instruction": "Add 7.",
        "checks": [check],
        "allow": [{"create": "things"}],
        "solution": [{"call": "add", "args": {"n": 7}}, {"call": "end", "args": {"answer": 1}}],
    }
    data = [{"create": "things", "each": f"range({count})", "values": {"n": "randint(0, 9)"}}]
    return ToolWorld(Spec.model_validate(SPEC | {"data": data, "tasks": {"add": template}}))


def test_a_task_with_a_large_state_is_generated():
    task = generating(8000, "any(t not in before.things and t.n == 7 for t in things)").generate(0)
    assert (len(task.state["records"]["things"]), len(task.solution)) == (8000, 2)


def test_generating_blames_a_check_that_cannot_be_judged():
    with pytest.raises(InvalidRequestError, match=r"tasks\.add\.checks: .* cannot be judged"):
        generating(1, "things[0].n > 'five'").generate(0)


@pytest.mark.parametrize(
    "check",
    [ENDLESS, "1 / 0 > 0", "things[0].n > 'five'", "things[0].n.x", "sum(t.m for t in things)"],
)
def test_a_check_that_fails_loses_and_is_logged_once(check, caplog):
    allow = [{"change": "create", "collection": "things", "where": check}]
    for goal in ({"checks": [check]}, {"checks": ["true"], "allow": allow}):
        assert not wins(task_with([{"n": 0}], **goal), ADD, END)
    assert [check in message for message in caplog.messages] == [True]


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        ("first([t for t in things if t.n == 8]).n > 5", False),
        ("not first([t for t in things if t.n == 8]).n > 5", False),
        ("things[9].n == 7", False),
        ("max(t.n for t in things if t.id > 9) > 0", False),
        ("sum([]) / len([]) > 0", False),
        ("int('seven') == 7", False),
        ("all(t.n > 5 for t in things)", False),
        ("any(t.n > 5 for t in things)", True),
        ("not any(t.n > 9 for t in things)", True),
        ("len([t for t in things if t.n > 5]) == 1", True),
        ("things[0].n > 5 or things[1].n > 5", True),
        ("not (things[0].n > 5 and things[1].n > 9)", True),
    ],
)
def test_a_missing_value_decides_only_what_rests_on_it(check, expected):
    assert wins(task_with([{}], checks=[check]), ADD, END) == expected


def test_an_allowance_sees_the_calls():
    allow = [{"change": "create", "collection": "things", "where": "calls[0].name == 'add'"}]
    assert wins(task_with([], checks=["things"], allow=allow), ADD, END)


def test_long_ids_are_different_answers():
    task = task_with([], answer="12345678901234567890")
    assert wins(task, call("end", answer=12345678901234567890))
    assert not wins(task, call("end", answer="12345678901234567891"))
    assert wins(task_with([], answer="Nan"), call("end", answer="nan"))


@pytest.mark.parametrize("check", [f"not things or not {ENDLESS}", "all(t.n > 5 for t in things)"])
def test_no_action_makes_a_step_fail_to_be_judged(check):
    service = service_of(world, Scripted(lambda _: ""))
    task = task_with([], checks=[check])

    async def episode():
        await service.reset(
            wire.ResetRequest(world="w", episode_id="e", task=task, grounding="rules")
        )
        await service.step(wire.StepRequest(episode_id="e", action=call("add", n="text")))
        return await service.step(wire.StepRequest(episode_id="e", action=END))

    reply = asyncio.run(episode())
    assert (reply.step, reply.terminated, reply.info["success"]) == (2, True, False)


def test_only_slow_judging_is_left_to_a_thread():
    small, large = (
        world.start(task_with([{"n": 0}] * count, checks=["all(t.n == 0 for t in things)"]))
        for count in (10, 10_000)
    )
    assert world.audit(small) is None
    assert world.progress(world.audit(large)()) == 0.5
