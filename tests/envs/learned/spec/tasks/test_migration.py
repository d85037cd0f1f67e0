"""Tasks that an induced world stored, in each format, are audited and keep their rewards."""

import pytest

from maskworld import Task, load_tasks
from maskworld_envs.registry import find_world
from support import STORED, play


@pytest.fixture(scope="module")
def clinic():
    return find_world(str(STORED / "2" / "clinic"))


@pytest.mark.parametrize("name", ["2/clinic-tasks.jsonl", "3/clinic-tasks-as-data.jsonl"])
def test_stored_tasks_pass_the_audit(clinic, name):
    for task in load_tasks(STORED / name):
        assert clinic.audit_task(Task(**task)).findings == []


def test_a_stored_goal_that_freed_a_value_must_meet_todays_goal(clinic):
    task = Task(**load_tasks(STORED / "2" / "clinic-tasks.jsonl")[0])
    lax = {
        "checks": ["len(visits) < len(before.visits)"],
        "allow": [task.goal["allow"][0] | {"where": None}],
    }
    start = clinic.start(task.model_copy(update={"goal": lax}))
    for visit, wins in (("V100", True), ("V101", False)):
        actions = [action.replace("V100", visit) for action in task.solution]
        assert clinic.success(play(clinic, start, actions)[-1].after) == wins
