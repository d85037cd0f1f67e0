"""Tasks composed from a tool list: fair to a careful agent, and lost by a careless one."""

import json
import random

import pytest

from maskworld_envs.tools import ToolWorld
from maskworld_envs.tools.answers.comparing import mentions
from maskworld_envs.tools.importers.definitions import read_definitions
from maskworld_envs.tools.importers.drafting import draft_spec
from maskworld_envs.tools.spec.models import Spec
from support import EXAMPLES, call, play
from tool_tasks import with_damage


@pytest.fixture(scope="module", params=["helpdesk", "petstore.yaml", "todoist-mcp-server.json"])
def composed(request):
    path = EXAMPLES / "helpdesk_tools.json"
    if request.param != "helpdesk":
        path = request.getfixturevalue("data") / "apis" / request.param
    world = ToolWorld(Spec.model_validate(draft_spec("draft", read_definitions(path))))
    return world, [world.generate(seed) for seed in range(40)]


def is_won(world, task, actions):
    return world.success(play(world, world.start(task), actions)[-1].after)


def test_most_tasks_take_several_calls_and_dictate_none(composed):
    world, tasks = composed
    assert sum(len(task.solution) > 2 for task in tasks) > len(tasks) / 2
    assert len({task.instruction for task in tasks}) > 0.9 * len(tasks)
    assert not any(tool in task.instruction for task in tasks for tool in world.signatures)


def test_only_the_whole_solution_wins(composed):
    world, tasks = composed
    for task in tasks:
        assert is_won(world, task, task.solution)
        assert not is_won(world, task, task.solution[-1:])
        if damaging := with_damage(world, task, random.Random(0)):
            assert not is_won(world, task, damaging)


def test_progress_does_not_show_that_a_task_must_be_declined():
    definitions = read_definitions(EXAMPLES / "helpdesk_tools.json")
    world = ToolWorld(Spec.model_validate(draft_spec("draft", definitions)))
    task = next(task for task in map(world.generate, range(200)) if task.goal.get("decline"))
    probe = call("respond", content="Sorry, I cannot. Shall I go ahead?")
    actions = [*task.solution[:-1], probe, task.solution[-1]]
    *before, last = (world.progress(turn.after) for turn in play(world, world.start(task), actions))
    assert (set(before), last) == ({0}, 1)


def test_each_id_in_a_solution_was_given_or_shown_before(composed):
    world, tasks = composed
    for task in tasks:
        known = task.instruction
        for turn in play(world, world.start(task), task.solution[:-1]):
            ids = [v for k, v in turn.call.arguments.items() if k.lower().endswith("id")]
            assert all(mentions(known, str(value)) for value in ids), task.instruction
            known += f" {turn.rules_text}"


def test_listed_records_exist_and_no_others(data):
    definitions = read_definitions(data / "apis" / "petstore.yaml")
    world = ToolWorld(Spec.model_validate(draft_spec("draft", definitions)))
    start = world.start(world.generate(0))
    [listing] = play(world, start, [call("findPetsByStatus", status="available")])
    pet = json.loads(listing.rules_text)[0]
    lookups = [call("getPetById", petId=pet["id"]), call("getPetById", petId=-5)]
    found, missing = play(world, start, lookups)
    assert json.loads(found.rules_text) == pet
    assert missing.reason.startswith("not_found")
