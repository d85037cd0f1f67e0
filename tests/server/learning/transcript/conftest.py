import asyncio

import pytest

from in_process import shared_folder
from maskworld_envs.learned.storage import load_world
from maskworld_server.backends.loading import load_local
from maskworld_server.learning.config import LearnConfig
from maskworld_server.training.learn import learn
from transcript_logs import enciphered, household_logs, write


@pytest.fixture(scope="session")
def plain_logs():
    return list(household_logs(300))


@pytest.fixture(scope="session")
def folder(request, tmp_path_factory):
    """A world that `learn` has really trained, on household logs in a cipher."""
    with shared_folder(tmp_path_factory, request.config, "transcript") as shared:
        logs, out = shared / "logs.jsonl", shared / "world"
        if not (out / "world.json").exists():
            write(map(enciphered, request.getfixturevalue("plain_logs")), logs)
            settings = {"steps": 200, "threads": 1, "limit": 100}
            learn(LearnConfig(logs=[logs], out=out, name="cipher", method="transcript", **settings))
    return out


@pytest.fixture(scope="session")
def world(folder):
    return load_world(folder)


@pytest.fixture
def backend(folder):
    backend = load_local(str(folder / "model"))
    yield backend
    asyncio.run(backend.close())
