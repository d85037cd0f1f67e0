import asyncio
import contextlib
import json
import shutil
import sqlite3

import pytest

from maskworld import Client, load_tasks, wire
from maskworld_envs.household import Household
from maskworld_server.stores.sqlite import SqliteStore
from support import STORED, Scripted, running_server, service_of

FIRST = STORED / "1"


def test_version_1_steps_are_replayed_as_they_were_read(tmp_path):
    """That version ran the last of two actions, where today's parser finds the first."""
    store = shutil.copy(FIRST / "episodes.sqlite", tmp_path)
    with contextlib.closing(sqlite3.connect(store)) as database, database:
        steps = "FROM records WHERE serial = 1 AND number > 0"
        for number, body in database.execute(f"SELECT number, body {steps}").fetchall():
            move = json.loads(body)
            move["action"] = f"Action: look\nObservation: Hm.\nAction: {move['action']}"
            update = "UPDATE records SET body = ? WHERE serial = 1 AND number = ?"
            database.execute(update, (json.dumps(move), number))

    last = load_tasks(FIRST / "tasks.jsonl")[0]["solution"][-1]
    with (
        running_server("--store", store, "--idle-seconds", 1e12) as (url, _),
        Client(url) as client,
    ):
        assert client.transcript("household").steps[0].action.startswith("Action: look")
        assert client.step("household", last).info["success"]


@pytest.mark.parametrize(("version", "is_open"), [("2", True), ("3", False)])
def test_an_action_in_cut_off_reasoning_has_the_effect_that_it_had(tmp_path, version, is_open):
    """The episode quotes `open cabinet 8`, which version 2 ran and version 3 does not."""
    path = tmp_path / "episodes.sqlite"
    shutil.copy(STORED / version / "cut-off-reasoning.sqlite", path)
    take = wire.StepRequest(episode_id="quoted", action="take plate 2 from cabinet 8")

    async def step():
        service = service_of(Household(), Scripted(str), SqliteStore(path), idle_seconds=1e12)
        try:
            return await service.step(take)
        finally:
            await service.shut_down()

    assert asyncio.run(step()).info["valid"] == is_open
