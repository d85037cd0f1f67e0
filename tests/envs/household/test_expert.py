import pytest

from maskworld import errors
from maskworld_envs.household import Household
from maskworld_envs.household.walks import random_walk
from support import play

WORLD = Household()


def assert_the_expert_recovers(task, seed):
    house = WORLD.start(task)
    assert len(WORLD.expert_plan(house)) <= len(task.solution)
    house = play(WORLD, house, random_walk(house, 25, seed))[-1].after
    plan = WORLD.expert_plan(house)
    accepted = set().union(*(place.accepts for place in house.scene.receptacles.values()))
    if house.holding and house.scene.items[house.holding].kind not in accepted:
        assert plan == [] or task.goal["type"] == "examine"  # It can never be put down.
        return
    while plan:
        [turn] = play(WORLD, house, plan[:1])
        house, shorter = turn.after, WORLD.expert_plan(turn.after)
        assert turn.reason is None
        assert len(shorter) < len(plan)
        plan = shorter
    assert WORLD.success(house), task.id


def test_replanning_after_a_random_walk_wins_generated_tasks():
    for seed in range(100):
        assert_the_expert_recovers(WORLD.generate(seed), seed)


def test_replanning_after_a_random_walk_wins_every_real_game(games):
    for seed, task in enumerate(games.values()):
        assert_the_expert_recovers(task, seed)


def test_the_plan_is_in_info_only_on_request(client):
    assert "expert_plan" not in client.reset(seed=7).info
    reply = opening = client.reset(seed=7, expert_plan=True, grounding="rules")
    while plan := reply.info["expert_plan"]:
        reply = client.step(opening.episode_id, plan[0])
    assert reply.reward == 1
    with pytest.raises(errors.InvalidRequestError, match="`apps` has no expert"):
        client.reset(world="apps", expert_plan=True)
