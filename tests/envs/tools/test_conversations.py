"""When a chat with the simulated user ends, and what the user keeps to itself."""

import json
import random

import pytest

from maskworld import Task
from maskworld_envs.tools import ToolWorld
from maskworld_envs.tools.spec.models import Spec
from support import call, play

BRIEF = "You want lamp 1 on. If the agent asks why, do not reveal that you are afraid of the dark."
GET = {"get": "lamps", "key": "args.id", "as": "lamp"}
LOOK, SWITCH_ON = call("get_lamp", id=1), call("switch_on", id=1)
STATEMENTS = ["Let me check that for you.", "Done. Goodbye!", "No.", "好的。", "Sorry, I cannot."]
QUESTIONS = [
    *("Which lamp?", "哪一盏？", "أي مصباح؟", "¿Cuál", "Reply yes to confirm."),  # noqa: RUF001
    *("Please tell me the reason why.", "Done. Is there anything else?"),
    "Shall I do it now, or is there anything else to change first?",
]


def lamps(**tools):
    switch = {"input": {"id": "integer"}, "steps": [GET, {"update": "lamp", "set": {"on": True}}]}
    tools |= {
        "get_lamp": {"input": {"id": "integer"}, "steps": [GET], "reply": "lamp"},
        "switch_on": switch,
        "transfer": {},
    }
    spec = {"version": 2, "name": "lamps", "collections": {"lamps": {}}, "tools": tools}
    return ToolWorld(Spec.model_validate(spec))


WORLD = lamps()


def start(world=WORLD, goal=None, **conversation):
    goal = goal or {
        "checks": ["lamps[0].on"],
        "allow": [{"change": "update", "collection": "lamps"}],
    }
    state = {"records": {"lamps": [{"id": 1, "on": False}]}, "conversation": conversation}
    return world.start(Task(id="t", world="lamps", instruction="Lamp 1.", state=state, goal=goal))


def test_no_talk_ends_an_episode_before_a_write_or_reveals_the_brief():
    rng = random.Random(0)
    for turns in ([], [{"text": "The first one.", "prompt": "Which lamp?"}]):
        actions = rng.choices([*STATEMENTS, *QUESTIONS, LOOK], k=60)
        played = play(WORLD, start(brief=BRIEF, turns=turns), [*actions, SWITCH_ON, "Goodbye!"])
        assert not any(turn.after.finished or "dark" in turn.rules_text for turn in played[:-1])
        assert WORLD.success(played[-1].after)


@pytest.mark.parametrize("message", [*STATEMENTS, *QUESTIONS])
def test_after_a_write_only_a_message_that_asks_nothing_ends_it(message):
    last = play(WORLD, start(), [SWITCH_ON, message])[-1]
    assert last.after.finished == (message in STATEMENTS)


def test_declining_a_task_that_was_done_loses_and_says_why():
    last = play(WORLD, start(), [SWITCH_ON, call("complete_task", status="fail")])[-1].after
    assert WORLD.finished(last) and not WORLD.success(last)
    assert WORLD.failed_checks(last) == ["The agent declined a request that can be done."]


def test_a_hand_over_does_not_decline_and_ends_the_episode_only_after_a_write():
    state = start(goal={"decline": True}, closing_tools=["transfer"])
    first, last = play(WORLD, state, [call("transfer"), call("complete_task", status="fail")])
    assert not first.after.finished and WORLD.success(last.after)
    played = play(WORLD, start(closing_tools=["transfer"]), [SWITCH_ON, call("transfer")])
    assert WORLD.success(played[-1].after)


@pytest.mark.parametrize("arguments", [{"status": "done"}, {"answer": {"a": 1}}, {"text": "x"}])
def test_a_wrong_completion_is_an_observation(arguments):
    [turn] = play(WORLD, start(), [call("complete_task", **arguments)])
    assert turn.reason.startswith("invalid_arguments") and not turn.after.finished


def test_a_worlds_own_complete_task_keeps_its_name():
    world = lamps(complete_task={"input": {"task_id": "integer"}})
    state = start(world)
    assert "call user__complete_task" in world.opening(state)
    actions = [SWITCH_ON, call("complete_task", task_id=3), call("user__complete_task")]
    _, own, ours = play(world, state, actions)
    assert (own.reason, own.after.finished, world.success(ours.after)) == (None, False, True)


def test_a_user_model_may_not_quote_the_brief():
    [turn] = play(WORLD, start(brief=BRIEF), ["Why?"])
    assert turn.user_prompt.pin("If the agent asks why, do not reveal that I am afraid.") is None
    assert turn.user_prompt.pin("I would rather not say.") == ("I would rather not say.", "")


def test_a_stored_brief_is_no_turn_and_questions_stand_in_for_no_lookup():
    turns = [{"text": BRIEF.replace("You", "I").replace("you are", "I am")}]
    goal = {"checks": ["len(calls) > 0 or answered_questions >= 0"], "decline": True}
    state = start(goal=goal, brief=BRIEF, turns=turns, single_turn=True)
    said, last = play(WORLD, state, ["Hello.", call("complete_task", status="fail")])
    assert "dark" not in said.rules_text and not WORLD.success(last.after)


@pytest.mark.parametrize(
    ("written", "arguments"),
    [
        ({"status": "success", "answer": "40 W"}, {"answer": "40 W", "status": "success"}),
        ({"status": "success", "answer": [40, 60]}, {"answer": None, "status": "success"}),
        ({"status": "fail"}, {"answer": None, "status": "fail"}),
        ({"status": "unfinished", "answer": 40}, None),
        ("The agent is right.", None),
    ],
)
def test_a_judge_model_extracts_only_what_the_message_holds(written, arguments):
    statement, question = play(WORLD, start(), ["It takes 40 W. Anything else?", "Which lamp?"])
    found = statement.judge_prompt.call_in(json.dumps(written))
    assert (found and found.arguments) == arguments
    assert question.judge_prompt is None
