import gc
import json
import os
from pathlib import Path

import hypothesis
import pytest

from maskworld import Client
from maskworld_envs.household.importer import find_games, import_game
from support import running_server

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

# A developer's own settings must not point the tests at another server or model.
for variable in [name for name in os.environ if name.startswith("MASKWORLD_")]:
    if not variable.startswith("MASKWORLD_TEST_"):
        del os.environ[variable]
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# Most tests learn from a few logs for a few steps. Those of the verdict use the fixture `strict`.
os.environ["MASKWORLD_ALLOW_UNFIT"] = "1"


@pytest.fixture
def strict(monkeypatch):
    """Refuse unfit worlds and tasks, as the commands do by default."""
    monkeypatch.delenv("MASKWORLD_ALLOW_UNFIT")


@pytest.fixture(scope="session", autouse=True)
def _default_stores_are_temporary(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("MASKWORLD_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("MASKWORLD_TEST_DATA names no folder of recorded engines")
    return Path(folder)


@pytest.fixture(scope="session")
def games(data):
    found = find_games(data / "alfworld" / "games")
    return {source: import_game(path, source) for path, source in found}


@pytest.fixture(scope="session")
def recordings(data, games):
    files = [data / "alfworld" / name for name in ("episodes.jsonl", "edge_cases.jsonl")]
    episodes = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    return [(games[episode["game"]], episode) for episode in episodes]


@pytest.fixture(scope="session")
def url():
    with running_server() as (url, _):
        yield url


@pytest.fixture
def client(url):
    with Client(url) as client:
        yield client


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector from walking torch and transformers again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.hookimpl(wrapper=True)
def pytest_report_to_serializable():
    """Escape lone surrogates in a test's log or failure, since one stops the whole xdist run."""
    return _escaped((yield))


def _escaped(value):
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {key: _escaped(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_escaped, value))
    return value
