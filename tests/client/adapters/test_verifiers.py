"""`verifiers_run.py` makes the evaluations that these tests read."""

from collections import Counter

import pytest

pytestmark = pytest.mark.peer


def test_the_command_evaluates_a_served_model_and_a_group_plays_one_task(verifiers_report):
    traces = verifiers_report["text"]
    assert [(t["ok"], t["rewards"], t["steps"]) for t in traces] == [(True, [0], 2)] * 4
    assert list(Counter(trace["opening"] for trace in traces).values()) == [2, 2]


def test_a_worlds_tools_are_offered_as_native_tools(verifiers_report):
    [trace] = verifiers_report["tools"]
    assert (trace["ok"], trace["steps"]) == (True, 2)
    assert "borrow_book" in trace["tools"]


@pytest.mark.parametrize(("run", "role"), [("won_by_text", "user"), ("won_by_calls", "tool")])
def test_a_win_totals_one(verifiers_report, run, role):
    trace = verifiers_report[run]
    assert (trace["rewards"], trace["success"]) == (pytest.approx([1]), 1)
    assert set(trace["roles"][3::2]) == {role}


@pytest.mark.parametrize(("run", "stop"), [("full", "context_length"), ("limited", "max_turns")])
def test_a_rollout_that_reaches_a_limit_is_scored_and_is_no_success(verifiers_report, run, stop):
    trace = verifiers_report[run]
    assert (trace["ok"], trace["stop"], trace["success"]) == (True, stop, 0)
    assert trace["rewards"][0] <= 0.5


@pytest.mark.parametrize(
    ("run", "cause"), [("outage", "the model is down"), ("overlong", "maximum context length")]
)
def test_a_failure_is_an_error_and_no_reward(verifiers_report, run, cause):
    trace = verifiers_report[run]
    assert (trace["ok"], trace["rewards"]) == (False, [])
    assert cause in trace["errors"][0]
    assert verifiers_report["live_episodes"] == 0
