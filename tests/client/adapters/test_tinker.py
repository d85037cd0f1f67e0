"""`tinker_run.py` makes the training data that these tests read."""

import pytest

pytestmark = pytest.mark.peer


def test_a_win_totals_one_and_is_one_sequence(tinker_report):
    won = tinker_report["won"]
    assert won["metrics"]["env/all/reward/total"] == pytest.approx(1)
    assert won["metrics"]["env/all/success"] == 1
    assert len(won["trained"]) == won["metrics"]["env/all/total_episodes"] == 2


def test_running_out_of_tokens_is_no_success(tinker_report):
    metrics = tinker_report["cut"]["metrics"]
    assert (metrics["env/all/stop/max_tokens"], metrics["env/all/success"]) == (1, 0)


def test_a_group_plays_one_task(tinker_report):
    groups = tinker_report["openings"]
    assert [len(set(openings)) for openings in groups] == [1, 1, 1]
    assert len({openings[0] for openings in groups}) == 3


def test_a_rollout_that_met_an_outage_is_played_again(tinker_report):
    outage = tinker_report["outage"]
    assert outage["errors"] == ["BackendError"]
    assert outage["metrics"]["env/all/total_episodes"] == 2
    assert outage["metrics"]["env/all/reward/total"] == pytest.approx(1)
    assert tinker_report["live_episodes"] == 0


def test_a_wrong_setting_raises_before_training(tinker_report):
    too_short, no_world = tinker_report["refusals"]
    assert "raise max_context" in too_short
    assert "none" in no_world
