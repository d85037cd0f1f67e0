"""`verl_run.py` makes the training steps that these tests read."""

import pytest

from maskworld_envs.household import Household

pytestmark = pytest.mark.peer
TURNS = len(Household().generate(7).solution)


def test_the_trainer_learns_which_weights_sampled_a_rollout(verl_report):
    metrics = verl_report["won"]["metrics"]
    assert metrics["training/off_policy/trajectory_spans/max"] == TURNS
    assert metrics["training/off_policy/trajectory_staleness_worst/max"] == 99


def test_an_opening_longer_than_the_prompts_limit_is_kept_whole(verl_report):
    metrics, [won] = verl_report["won"].values()
    assert metrics["prompt_length/max"] == 64 < won["mask"].index(1)
    assert metrics["critic/score/mean"] == pytest.approx(1)
    assert (won["success"], won["out_of_tokens"]) == (True, False)


def test_running_out_of_tokens_is_no_success(verl_report):
    metrics, [cut] = verl_report["cut"].values()
    assert (cut["success"], cut["out_of_tokens"]) == (False, True)
    assert cut["reward"] < 0.5
    assert metrics["response_length/max"] <= 50


def test_a_rollout_that_met_an_outage_is_played_again(verl_report):
    rewards = [rollout["reward"] for rollout in verl_report["replayed"]["trained"]]
    assert rewards == pytest.approx([1, 1])
    assert (verl_report["outages_left"], verl_report["live_episodes"]) == (0, 0)


def test_verl_leaves_out_a_rollout_that_raised_and_trains_on_the_rest(verl_report):
    assert [rollout["success"] for rollout in verl_report["dropped"]["trained"]] == [True]
