import math
import random

import pytest
import torch

from maskworld_server.learning.rl.objectives import OBJECTIVES, Estimates


def losses(name, new, old, reference, lengths, advantages):
    estimates = Estimates(*map(torch.tensor, (new, old, reference, lengths)))
    return OBJECTIVES[name].losses(estimates, torch.tensor(advantages)).tolist()


def test_diffu_grpo_clips_each_token():
    # Ratios of 2 and 1, then of 1/4 and padding. A gain stops at 1.5, and a loss's relief at 0.5.
    new, old = [[math.log(2), 0], [math.log(0.25), 0]], [[0.0, 0], [0, 0]]
    assert losses("diffu-grpo", new, old, new, [2, 1], [1.0, -1]) == pytest.approx([-1.25, 0.5])
    drifted = losses("diffu-grpo", [[0.0]], [[0.0]], [[1.0]], [1], [0.0])
    assert drifted == pytest.approx([0.04 * (math.e - 2)])


def test_wd1_weighs_by_two_softmaxes():
    advantages = OBJECTIVES["wd1"].advantages(torch.tensor([math.log(3), 0])).tolist()
    assert advantages == pytest.approx([2 * (0.75 - 0.25), 2 * (0.25 - 0.75)])
    assert losses("wd1", [[-1.0, -3], [-4, 0]], [], [], [2, 1], advantages) == pytest.approx(
        [2, -4]
    )


def test_espo_clips_the_whole_answer():
    # The first answer's tokens move a lot, and cancel out. The second's bound doubles for a token.
    new, old = [[2.0, -2], [2 * math.log(2), 0]], [[0.0, 0], [0, 0]]
    assert losses("espo", new, old, new, [2, 2], [1.0, 1]) == pytest.approx([-1, -1.5])
    assert losses("espo", [[0.0, 0]], [[0.0, 0]], [[3.0, 3]], [2], [0.0]) == pytest.approx([0.18])


def test_espos_two_masks_are_complementary_and_unbiased():
    rng, totals = random.Random(0), torch.zeros(5)
    for _ in range(4000):
        weights = torch.tensor([m.weights for m in OBJECTIVES["espo"].maskings(5, rng)])
        assert (weights > 0).sum(0).tolist() == [1] * 5
        totals += weights.sum(0)
    assert (totals / 4000).tolist() == pytest.approx([1] * 5, abs=0.04)
