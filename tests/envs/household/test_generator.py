import statistics

import pytest

from maskworld_envs.household import Household
from support import play

world = Household()


def sample(count, **settings):
    return [world.generate(seed, **settings) for seed in range(count)]


def floor_plan(task):
    return frozenset(entry["name"] for entry in task.state["receptacles"])


@pytest.mark.parametrize("difficulty", [0, 0.5, 1])
@pytest.mark.parametrize("split", ["train", "test"])
def test_solutions_win_at_their_last_step_and_no_sooner(split, difficulty):
    for task in sample(60, split=split, difficulty=difficulty):
        house = world.start(task)
        states = [house, *(turn.after for turn in play(world, house, task.solution, strict=True))]
        assert [world.success(state) for state in states] == [False] * len(task.solution) + [True]
        assert [world.progress(state) == 1 for state in states] == list(map(world.success, states))


def test_a_task_is_a_function_of_its_seed():
    assert sample(20) == sample(20)
    assert len({task.model_dump_json(include={"state"}) for task in sample(100)}) == 100


def test_all_rooms_and_task_types_occur():
    tasks = sample(200)
    assert len({task.goal["type"] for task in tasks}) == 6
    assert {t.id.split("-")[0] for t in tasks} == {"kitchen", "bedroom", "bathroom", "livingroom"}


def test_splits_share_no_floor_plan():
    train, test = (
        set(map(floor_plan, sample(300, split=s, difficulty=0))) for s in ("train", "test")
    )
    assert not train & test


def test_difficulty_lengthens_solutions_and_enlarges_rooms():
    easy, hard = sample(100, difficulty=0), sample(100, difficulty=1)
    for size in (lambda task: len(task.solution), lambda task: len(floor_plan(task))):
        assert statistics.mean(map(size, hard)) > 1.2 * statistics.mean(map(size, easy))


def test_rooms_are_as_large_as_the_real_ones(games):
    def sizes(tasks):
        houses = list(map(world.start, tasks))
        places = [len(house.contents) for house in houses]
        things = [sum(map(len, house.contents.values())) for house in houses]
        longest = max(len(items) for house in houses for items in house.contents.values())
        return (
            statistics.median(places),
            max(places),
            statistics.median(things),
            max(things),
            longest,
        )

    for ours, real in zip(sizes(sample(600)), sizes(games.values()), strict=True):
        assert ours >= 0.85 * real
