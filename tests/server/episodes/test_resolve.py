"""A world with no optional capability, whose `resolve` takes the state from the answer."""

import asyncio
import json

import pytest

from maskworld import wire
from maskworld_envs import BLANK, Briefing, Context, Outcome, Turn, World
from maskworld_envs.household import Household
from maskworld_server.learning.datasets import dataset_of
from maskworld_server.learning.evaluation.evaluator import Evaluator, cases_of
from support import Scripted, service_of


class Dice(World):
    """The state is the last roll. The rules always roll a 1."""

    name = description = "dice"

    def generate(self, seed, **_):
        return wire.Task(id="t", world="dice", instruction="Roll a 6.", state={}, goal={})

    def start(self, task):
        return 0

    def opening(self, state):
        return "Roll."

    def briefing(self, state):
        return Briefing("", "")

    def prepare(self, state, action, conditions):
        context = Context((action,), ())
        return Turn(after=state, reason=None, context=context, canvas=BLANK, wording=(("1",),))

    def success(self, state):
        return state == 6


class WithResolve(Dice):
    def resolve(self, turn, answer):
        if not answer.isdecimal():
            return Outcome(answer, turn.after, problem="it is no number")
        return Outcome(answer, int(answer))


def test_a_method_that_nothing_would_call_is_refused():
    with pytest.raises(TypeError, match="do that in `resolve`"):

        class WithCommit(Dice):
            def commit(self, turn, observation):
                return int(observation)


@pytest.mark.parametrize(
    ("answers", "expected"),
    [(["6"], ("6", "model", 1)), (["x", "6"], ("6", "repaired", 1)), ("xxx", ("1", "fallback", 0))],
)
def test_resolve_decides_the_state_and_the_reward(answers, expected):
    remaining = iter(["2", *answers])
    service = service_of(WithResolve(), Scripted(lambda _: next(remaining)), cached_episodes=0)

    async def play():
        await service.reset(wire.ResetRequest(world="dice", episode_id="e", seed=0))
        await service.step(request := wire.StepRequest(episode_id="e", action="roll"))
        return await service.step(request)  # It replays the first step.

    reply = asyncio.run(play())
    assert (reply.observation, reply.info["source"], reply.reward) == expected


def test_evaluation_never_credits_the_model_with_the_rules_text():
    world, backend = Household(), Scripted(lambda _: json.dumps("nonsense"))
    cases = cases_of(world, dataset_of(world).traces("test", 1))[:5]

    def predict(grounding):
        evaluator = Evaluator(world, backend, grounding=grounding)
        return {(s.source, s.exact) for s in asyncio.run(evaluator.one_step(cases, lambda: None))}

    assert predict("free") == {("model", False)}
    assert predict("checked") == {("fallback", True)}
