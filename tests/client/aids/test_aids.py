import json

import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskworld import aids
from maskworld_envs.household import Household
from support import call

TASK = Household().generate(7)
FIELDS = {"to": {"type": "string"}, "amount": {"type": "integer"}, "now": {"type": "boolean"}}
PAY = call("send_money", to="Ann (work)", amount=5)


class Echo(gym.Env):
    def reset(self, *, seed=None, options=None):
        names = ("send_money", "lock_door", "unlock_door", "play_song")
        tools = [{"function": {"name": n, "parameters": {"properties": FIELDS}}} for n in names]
        return "Play a song.", {"tools": tools}

    def step(self, action):
        return action, 0, False, False, {}


def started(aid, env, **settings):
    wrapped = aid(env, **settings)
    wrapped.reset(seed=7)
    return wrapped


@pytest.fixture
def household(url):
    return lambda **settings: gym.make("maskworld/Household-v0", url=url, **settings)


def test_a_cycle_truncates_and_is_no_success(household):
    env = started(aids.LoopExit, household())
    *before, last = (env.step(action) for action in ["look", "inventory"] * 3)
    assert not any(step[3] for step in before)
    assert (last[1:4], last[4]["early_exit"]) == ((0, False, True), True)


def test_retrying_after_a_fault_is_no_loop(household):
    env = started(aids.LoopExit, household(steering={"faults": [{"kind": "slip", "rate": 1}]}))
    assert not any(env.step("look")[3] for _ in range(6))


def test_a_model_is_asked_every_five_steps(household):
    verdicts = iter(["No, not yes.", "YES"])
    env = started(aids.LoopExit, household(), model=lambda *_: next(verdicts))
    assert [env.step("look")[3] for _ in range(10)] == [False] * 9 + [True]


def test_the_report(household):
    transcripts = []
    for actions in (TASK.solution, ["look"] * 4 + ["inventory"] * 2):
        (env := household()).reset(seed=7)
        for action in actions:
            env.step(action)
        transcripts.append(env.unwrapped.transcript())
    assert aids.report(transcripts) == {
        "success_rate": 0.5,
        "progress_rate": (1 + transcripts[1].info["progress"]) / 2,
        "retry_loops": 0.5,
        "steps": (len(TASK.solution) + 6) / 2,
    }


def test_memory_keeps_what_was_found_and_stays_bounded(household):
    env = started(aids.HistoryMemory, household())
    found = env.step(TASK.solution[0])[0].splitlines()[-1]
    prompts = [env.step(action)[0] for action in ["look", "xyzzy"] * 20]
    assert TASK.instruction in prompts[-1]
    assert found in prompts[-1]
    assert prompts[-1] == prompts[-5]

    env = started(aids.HistoryMemory, household(), model=lambda text, _: f"{text.count('>')} looks")
    assert "Earlier:\n4 looks" in [env.step("look")[0] for _ in range(6)][-1]


def test_tools_are_chosen_by_the_task_or_by_a_model():
    def names(**settings):
        _, info = aids.ToolSelection(Echo(), **settings).reset()
        return [tool["function"]["name"] for tool in info["tools"]]

    assert names(count=1) == ["play_song"]
    assert names(count=2, model=lambda *_: "unlock_door.") == ["unlock_door", "play_song"]
    assert len(names()) == 4


@pytest.mark.parametrize(
    "action",
    [
        '[send_money("Ann (work)", amount=5)]',
        "{'name': 'send_money', 'arguments': {'to': 'Ann (work)', 'amount': 5,}}",
        'Sure: {"name": "sendMoney", "args": {"to": "Ann (work)", "amout": "5"',
        '{tool: "send_mony", to: "Ann (work)", amount: 5}',
        'Maybe lock_door().\n</think>\nsend_money("Ann (work)", 5)<|im_end|>',
        'Thought: not lock_door().\nAction: send_money("Ann (work)", 5)\nObservation: {}',
        "Action: sendMoney\nAction Input: {'to': 'Ann (work)', 'amount': '5'}",
        '[TOOL_CALLS]send_money[ARGS]{"to": "Ann (work)", "amount": 5',
        "<function=send_mony><parameter=to>Ann (work)</parameter>"
        "<parameter=amount>5</parameter></function>",
    ],
)
def test_a_call_is_mended(action):
    sent, *_, info = started(aids.CallRepair, Echo()).step(action)
    assert sent == info["repaired_action"] == PAY


@pytest.mark.parametrize(
    "action",
    [
        PAY,
        f"{PAY} {PAY}",
        call("lend_money"),
        'send_money(to="An',
        "send_money(to=exit())",
        "hello",
        f"Maybe {PAY}.\n</think>\nI will not pay.",
        f"Maybe {PAY}, but first I",
        'I could write send_money(to="Ann"), but first I',
        pytest.param(f"send_money(to={[1] * 30_000})", id="too much syntax"),
    ],
)
def test_what_is_sound_or_unclear_is_left_alone(action):
    sent, *_, info = started(aids.CallRepair, Echo()).step(action)
    assert (sent, info["repaired_action"]) == (action, None)


def test_a_model_may_mend_but_not_invent():
    env = started(aids.CallRepair, Echo(), model=lambda *_: PAY)
    assert env.step("pay Ann (work) 5")[0] == PAY
    assert env.step("pay Ann (work)")[0] == "pay Ann (work)"
    rejected = "I could pay Ann (work) 5.</think>I will not."
    assert env.step(rejected)[0] == rejected


def test_a_long_string_is_no_bar_to_repair():
    sent = started(aids.CallRepair, Echo()).step(f"send_money(to='{'a' * 90_000}'")[0]
    assert sent == call("send_money", to="a" * 90_000)


@given(st.lists(st.sampled_from([*"(){}[],:='\"5\0", "send_money", '"name"', "to", "**", "..."])))
def test_repair_gives_the_action_back_or_a_known_call(pieces):
    sent = started(aids.CallRepair, Echo()).step(action := "".join(pieces))[0]
    assert sent == action or json.loads(sent)["name"] == "send_money"
