import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import in_process
from maskworld.errors import InvalidRequestError
from maskworld.wire import Task
from maskworld_envs import Conditions
from maskworld_envs.registry import find_world

ROOT = Path(__file__).parents[3]
TOOLS = """
from clinic_chats import VISITS, Chat

from maskworld_envs.tools import FunctionTask, FunctionWorld

def reply(visits, tool, **arguments):
    chat = Chat("")
    chat.visits = visits
    chat.call(tool, **arguments)
    return chat.messages[-1]["content"]

def get_visit(visits, visit_id: str):
    return reply(visits, "get_visit", visit_id=visit_id)

def list_visits(visits, patient: str):
    return reply(visits, "list_visits", patient=patient)

def cancel_visit(visits, visit_id: str):
    return reply(visits, "cancel_visit", visit_id=visit_id)

tasks = [FunctionTask("", state) for state in ({}, VISITS)]
world = FunctionWorld("desk", tools=[get_visit, list_visits, cancel_visit], tasks=tasks)
"""


def test_tasks_come_from_the_logs_and_dynamics_from_the_code(tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    shutil.copy(ROOT / "examples/clinic_chats.py", project)
    (project / "tools.py").write_text(TOOLS)
    subprocess.run([sys.executable, "clinic_chats.py", "chats.jsonl"], cwd=project, check=True)
    chats = (project / "chats.jsonl").read_text().splitlines()
    (project / "chats.jsonl").write_text("\n".join(chats[::5]))
    command = ["learn", "chats.jsonl", "--tools", "tools.py", "--name", "clinic", "--out", "clinic"]
    assert "takes no --method" in in_process.run(*command, "--method", "spec", cwd=project).stderr
    assert "This world is fit to train on." in in_process.succeed(*command, cwd=project).stderr

    out = project.rename(tmp_path / "moved") / "clinic"
    report = json.loads((out / "report.json").read_text())
    assert report["replayed"] == report["episodes"]
    with pytest.raises(InvalidRequestError, match="run only if you name it"):
        find_world(str(out))
    world = find_world(str(out / "world.py"))
    train, test = ([world.generate(n, split=s) for n in range(8)] for s in ("train", "test"))
    assert not {task.id for task in train} & {task.id for task in test}
    for task in train + test:
        start = state = world.start(task)
        for action in task.solution:
            state = world.prepare(state, action, Conditions()).after
        assert (task.world, world.success(state)) == ("clinic", True)
        assert not world.success(world.prepare(start, task.solution[-1], Conditions()).after)
        assert "Never cancel a surgery." in world.opening(start)


def test_a_stored_folder_serves_its_tasks_and_they_can_be_won(tmp_path):
    """Its digest means nothing if a state is laid out as other records."""
    folder = shutil.copytree(ROOT / "tests/stored/3/bikes", tmp_path / "bikes") / "learned"
    world = find_world(str(folder / "world.py"))
    for split, tasks in json.loads((folder / "tasks.json").read_text()).items():
        for seed, stored in enumerate(tasks):
            task = world.generate(seed, split=split)
            assert task == Task(**stored)
            state = world.start(task)
            for action in task.solution:
                state = world.prepare(state, action, Conditions()).after
            assert world.success(state)
