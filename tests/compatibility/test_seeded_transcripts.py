"""A seed gives the task and the text that it always gave.

Models are left out, since their confidence depends on the machine's rounding.
"""

import runpy
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SCRIPT = runpy.run_path(str(HERE / "transcripts.py"))


@pytest.fixture(scope="module")
def client():
    server, client = SCRIPT["start_server"]()
    yield client
    server.stop()


@pytest.mark.parametrize("world", SCRIPT["WORLDS"])
def test_seeded_episodes_are_what_they_were(client, world):
    expected = (HERE / "transcripts" / f"{world}.txt").read_text("utf-8")
    assert SCRIPT["transcript"](client, world).splitlines() == expected.splitlines()
