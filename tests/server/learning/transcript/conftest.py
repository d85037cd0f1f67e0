import asyncio

import pytest

from maskworld_envs.learned.storage import load_world
from maskworld_server.backends.loading import load_local
from maskworld_server.learning.config import LearnConfig
from maskworld_server.training.learn import learn
from transcript_logs import enciphered, household_logs, write


@pytest.fixture(scope="session")
def plain_logs():
    return list(household_logs(300))


@pytest.fixture(scope="session")
def folder(plain_logs, tmp_path_factory):
    """A world that `learn` has really trained, on household logs in a cipher."""
    logs = tmp_path_factory.mktemp("transcript") / "logs.jsonl"
    write(map(enciphered, plain_logs), logs)
    out, settings = logs.with_name("world"), {"steps": 160, "threads": 1, "limit": 100}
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
