"""Apps-v1 reads arguments as AppWorld does, and episodes from before it did so go on."""

import asyncio
import json

import pytest

from maskworld import wire
from maskworld_envs import Conditions
from maskworld_envs.apps import Apps
from maskworld_envs.registry import find_world
from maskworld_server.stores.sqlite import SqliteStore
from support import Scripted, call, service_of

world = find_world("apps-v1")
TASK = world.tasks.make("pay_someone", 0, "train", 0.5)
*LOOKS, PAY, FINISH = TASK.solution
PAYMENT = json.loads(PAY)["arguments"]


@pytest.mark.parametrize(
    ("changes", "refusal"),
    [
        ({"urgent": True}, None),
        ({"amount": str(PAYMENT["amount"]), "note": 7}, None),
        ({"amount": "much"}, "invalid_arguments"),
        ({"amount": "nan"}, "invalid_arguments"),
        ({"access_token": None}, "unauthorized"),
    ],
)
def test_unknown_arguments_are_ignored_and_numbers_may_be_text(changes, refusal):
    state = world.start(TASK)
    for action in LOOKS:
        state = world.prepare(state, action, Conditions()).after
    turn = world.prepare(state, call("payments__send", **PAYMENT | changes), Conditions())
    assert (turn.reason and turn.reason.partition(":")[0]) == refusal
    assert world.success(world.prepare(turn.after, FINISH, Conditions()).after) == (not refusal)


def as_python(action):
    name, arguments = json.loads(action).values()
    line = f"print(apis.{name.replace('__', '.')}(**{arguments}))"
    return f"try: {line}\nexcept Exception as error: print(error)"


@pytest.mark.parametrize(
    ("action_format", "written"),
    [("json", str), ("json", lambda action: f"[{action}, {LOOKS[0]}]"), ("python", as_python)],
)
def test_an_episode_from_before_the_leniency_and_the_new_apps_goes_on(action_format, written):
    tools = {name: tool for name, tool in world.spec.tools.items() if "mail__" not in name}
    earlier = Apps(world.spec.model_copy(update={"lenient_arguments": False, "tools": tools}))
    actions = [
        call("api_docs__show_app_descriptions"),
        call("api_docs__show_api_descriptions", app_name="mail"),
        *LOOKS,
        call("payments__send", **PAYMENT, urgent=True),
    ]

    async def play():
        store = SqliteStore()
        old, new = (service_of(w, Scripted(lambda _: ""), store) for w in (earlier, world))
        settings = {"task": TASK, "grounding": "rules", "action_format": action_format}
        await old.reset(wire.ResetRequest(episode_id="e", **settings))
        for service, taken in ((old, actions), (new, [PAY, FINISH])):
            for action in taken:
                reply = await service.step(wire.StepRequest(episode_id="e", action=written(action)))
        return reply

    assert asyncio.run(play()).reward == 1  # A replay that made the refused payment would lose.
