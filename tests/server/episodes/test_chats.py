"""Chats with a user across restarts: those of an earlier release, and those with a judge model."""

import asyncio
import json
import shutil

import pytest

from maskworld import Client, load_tasks, wire
from maskworld.errors import BackendError
from maskworld_envs.registry import find_world
from maskworld_server.stores.sqlite import SqliteStore
from remote_engine import Engine, says
from support import STORED, Scripted, call, play, running_server, service_of

CLINIC = STORED / "2" / "clinic"
IN_PROSE = "chats-judged-by-prose.sqlite"
FINISH = call("complete_task")


@pytest.fixture(scope="module")
def clinic():
    return find_world(str(CLINIC))


def go_on(world, store, episode_id, actions):
    """Take the steps in a new service, which has no chat model. Return their rewards."""

    async def steps():
        service = service_of(world, Scripted(str), SqliteStore(store), idle_seconds=1e12)
        try:
            await service.state(episode_id)
            requests = (wire.StepRequest(episode_id=episode_id, action=a) for a in actions)
            return [(await service.step(request)).reward for request in requests]
        finally:
            await service.shut_down()

    return asyncio.run(steps())


@pytest.mark.parametrize(
    ("episode_id", "actions", "reward"),
    [
        ("cancel", ["Done. Goodbye!"], 1),
        ("answer", [call("complete_task", answer="Birch")], 1),
        ("answer", ["It is in Birch.", FINISH], 0),
        ("decline", [call("complete_task", status="fail")], 1),
        ("decline", ["No.", FINISH], 0),
        ("brief", [call("cancel_visit", visit_id="V100"), FINISH], 1),
        ("python", ["apis.user.complete_task(answer=room)"], 1),
        ("won-in-prose", [], 0),
        ("handed-over", [], 0),
    ],
)
def test_a_chat_of_an_earlier_release_goes_on_and_prose_no_longer_wins(
    clinic, tmp_path, episode_id, actions, reward
):
    store = shutil.copy(STORED / "3" / IN_PROSE, tmp_path / "chats.sqlite")
    assert sum(go_on(clinic, store, episode_id, actions)) == reward


def test_stored_tasks_are_won_by_their_solutions(clinic):
    for task in load_tasks(STORED / "3" / "clinic-tasks.jsonl"):
        state = clinic.start(wire.Task(**task))
        assert clinic.success(play(clinic, state, task["solution"])[-1].after)


def test_a_stored_extraction_is_replayed_without_a_model(clinic, tmp_path):
    store = shutil.copy(STORED / "3" / "judge-model.sqlite", tmp_path / "chats.sqlite")
    assert go_on(clinic, store, "judged", []) == []


def test_a_judge_model_lets_prose_end_the_task_and_its_outage_is_an_error(clinic, tmp_path):
    store = tmp_path / "chats.sqlite"
    task = next(t for t in map(clinic.generate, range(9)) if t.goal.get("answer") == "Birch")
    with Engine() as judge:
        flags = ("--world", CLINIC, "--store", store, "--backend-url", judge.url)
        with (
            running_server(*flags, "--judge-model", "any") as (url, _),
            Client(url) as client,
        ):
            client.reset(task=task, episode_id="judged", grounding="rules")
            judge.replies = [says('{"status": "unfinished"}')]
            assert not client.step("judged", "Let me check that for you.").terminated
            client.step("judged", task.solution[0])
            assert "Birch" not in json.dumps(judge.requests)

            judge.replies = [(400, {"error": {"message": "broken"}})]
            with pytest.raises(BackendError):
                client.step("judged", "You will find it in room Birch, upstairs.")
            judge.replies = [says('```json\n{"status": "success", "answer": "Birch"}\n```')]
            last = client.step("judged", "You will find it in room Birch, upstairs.")
    assert (last.step, last.reward, last.terminated) == (3, 1, True)
    assert last.info["judged_as"]["arguments"] == {"answer": "Birch", "status": "success"}
    assert go_on(clinic, store, "judged", []) == []
