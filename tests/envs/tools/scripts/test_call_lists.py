import asyncio
import json

import pytest

from maskworld import errors, wire
from maskworld.actions import MalformedCallError, parse_calls
from maskworld_envs.household import Household
from maskworld_envs.registry import find_world
from maskworld_envs.tools import ToolWorld
from maskworld_server.stores.sqlite import SqliteStore
from support import EXAMPLES, Scripted, call, service_of

library = ToolWorld.load(EXAMPLES / "library.yaml")
TASK = library.tasks.make("borrow", 0, "train", 0.5)
SEARCH, BORROW = TASK.solution
A, B = call("a", text="</tool_call> Observation:"), call("b", n=1)


def start(world=library, backend=None, store=None, **settings):
    service = service_of(world, backend or Scripted(lambda _: "unasked"), store)
    request = wire.ResetRequest(
        **{"episode_id": "e", "task": TASK, "grounding": "rules"} | settings
    )
    asyncio.run(service.reset(request))
    return service


def step(service, action):
    return asyncio.run(service.step(wire.StepRequest(episode_id="e", action=action)))


@pytest.mark.parametrize(
    "action",
    [
        f"[{A}, {B}]",
        f"{A}\n{B}",
        f"<think>Or {B}?</think><tool_call>{A}</tool_call>\n<tool_call>{B}</tool_call>",
        f"[TOOL_CALLS][{A}, {B}]",
        f"{A}\n{B}\nObservation: done\n{A}",
        f'{A}\n[TOOL_CALLS]b[ARGS]{{"n": 1}}',
        f"{A}<function=b><parameter=n>1</parameter></function>",
        json.dumps(
            {"tool_calls": [{"type": "function", "function": json.loads(c)} for c in (A, B)]}
        ),
    ],
)
def test_several_calls_are_read_as_policies_write_them(action):
    schemas = {"b": {"properties": {"n": {"type": "integer"}}}}
    assert list(map(str, parse_calls(action, schemas, strict=False))) == [A, B]


@pytest.mark.parametrize(
    "action", [f"[{A}, 3]", f"{A}\n{B[:-1]}", B * 65, f"[{','.join([B] * 65)}]"]
)
def test_one_bad_call_or_too_many_refuse_the_whole_action(action):
    with pytest.raises(MalformedCallError):
        parse_calls(action, {}, strict=False)
    assert step(start(), action).info["reason"].startswith("malformed_call")


@pytest.mark.parametrize("strict", [False, True])
def test_calls_run_in_order_past_a_failure_and_stop_at_the_end_of_the_episode(strict):
    reply = step(start(strict=strict), f"[{call('nothing')}, {SEARCH}, {BORROW}, {BORROW}]")
    unknown, found, borrowed, late = json.loads(reply.observation)
    assert found == json.loads(step(start(), SEARCH).observation)
    assert (unknown["error"]["code"], late["error"]["code"]) == ("unknown_tool", "episode_over")
    assert "error" not in borrowed
    assert (reply.step, reply.reward, reply.terminated, reply.info["valid"]) == (1, 1, True, False)
    assert [made["reason"] is None for made in reply.info["calls"]] == [False, True, True, False]


def test_v0_takes_a_whole_solution_in_one_step():
    apps = find_world("apps")
    task = apps.generate(0)
    assert step(start(apps, task=task), f"[{', '.join(task.solution)}]").reward == 1


def test_the_model_words_each_call_and_a_restart_needs_no_model():
    store, missing = SqliteStore(), call("borrow_book", book_id=999)
    backend = Scripted(lambda _: "Could not find book 999.")
    reply = step(start(backend=backend, store=store, grounding="checked"), f"[{missing}, {SEARCH}]")
    assert json.loads(reply.observation)[0]["error"]["message"] == "Could not find book 999."
    assert [made["source"] for made in reply.info["calls"]] == ["model", "rules"]
    assert reply.info["source"] == "model"

    restarted = service_of(library, silent := Scripted(lambda _: "unasked"), store)
    assert step(restarted, SEARCH).step == 2
    assert silent.questions == []


def test_an_outage_in_a_later_call_undoes_the_earlier_ones():
    def fail_on_the_second(_):
        if len(backend.questions) > 1:
            raise errors.BackendError("down")
        return "Could not find book 999."

    backend = Scripted(fail_on_the_second)
    service = start(backend=backend, grounding="checked")
    with pytest.raises(errors.BackendError):
        step(service, f"[{call('borrow_book', book_id=999)}, {BORROW}]")
    assert asyncio.run(service.step_count("e")) == 0


def test_each_call_draws_its_own_fault_and_at_step_hits_one():
    def failures(fault):
        reply = step(start(seed=0, steering={"faults": [fault]}), SEARCH * 20)
        return [made["reason"] is not None for made in reply.info["calls"]]

    assert 3 < sum(failures({"kind": "timeout", "rate": 0.5})) < 17
    assert failures({"kind": "timeout", "at_step": 1}) == [True] + [False] * 19


def test_any_tool_world_can_lose_a_reply_and_no_other_world_can():
    steering = {"faults": [{"kind": "lost_reply", "at_step": 1}]}
    reply = step(start(steering=steering), BORROW)
    assert json.loads(reply.observation)["error"]["code"] == "timeout"
    assert (reply.info["reason"], reply.reward) == ("injected fault: lost_reply", 1)
    with pytest.raises(errors.InvalidRequestError, match="only tool worlds"):
        start(Household(), task=None, steering=steering)
