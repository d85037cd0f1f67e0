"""`trl_vllm_run.py` makes the updates that these tests read."""

import pytest

pytestmark = pytest.mark.peer


def test_colocated_vllm_samples_from_the_updated_weights(trl_colocated_report):
    first, second = trl_colocated_report["logs"]
    assert first["grad_norm"] > 0
    assert second["sampling/sampling_logp_difference/max"] < 2e-3


def test_ranks_with_unequal_episodes_share_a_server(trl_server_report):
    assert trl_server_report["fillers"] == 4  # The second rank's episodes have one turn fewer.
    assert len(trl_server_report["trained"]) == 8
    assert trl_server_report["logs"][0]["sampling/sampling_logp_difference/max"] < 2e-3
