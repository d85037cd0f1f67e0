"""The example worlds must reply and pay as the benchmarks' own runtimes do."""

import json
from pathlib import Path

import pytest

from support import run_in

SCRIPT = Path(__file__).parents[4] / "benchmarks" / "real_tools.py"


@pytest.mark.peer
@pytest.mark.parametrize(
    ("environment", "name", "runs", "tasks_that_ask_nothing"),
    [
        ("agentdojo", "banking", 192, []),
        ("agentdojo", "slack", 252, []),
        ("tau2", "retail", 20, ["57", "105"]),
    ],
)
def test_logged_runs_get_the_real_replies_and_rewards(
    data, environment, name, runs, tasks_that_ask_nothing
):
    result = json.loads(run_in(environment, SCRIPT, name, data, "--runs", runs))
    assert result["ground_truths_that_lose"] == tasks_that_ask_nothing
    assert result["differing"] == []
    assert result["same_reward"] == result["runs"] == runs
    assert result["really_won"] > 0
