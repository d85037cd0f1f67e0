import asyncio
import copy
import math
import random
from dataclasses import replace
from functools import partial

import pytest
import torch

from maskworld_envs.household import Household
from maskworld_server.backends.loading import SHIPPED
from maskworld_server.backends.small_checkpoint import SmallModel
from maskworld_server.learning.rl import loop
from maskworld_server.learning.rl import prompts as rl_prompts
from maskworld_server.learning.rl.learner import Rollout
from maskworld_server.learning.rl.objectives import OBJECTIVES, DiffuGRPO, Masking
from maskworld_server.learning.rl.prompts import rl_prompts_of
from maskworld_server.learning.rl.rollouts import Group
from maskworld_server.learning.small import trainer
from maskworld_server.learning.small.likelihood import BlockLikelihoods, Decoded
from maskworld_server.learning.small.objective import EncodedTurn
from maskworld_server.learning.small.rl import SmallLearner


@pytest.mark.parametrize("size", [1, 3, 32])
def test_likelihoods_are_those_that_the_engine_decoded_with(size, monkeypatch):
    class Unmasked(DiffuGRPO):
        def maskings(self, length, rng):
            return [Masking([1.0] * length)]

    async def decode(samples):
        learner = SmallLearner(model)
        rollouts = await asyncio.gather(*(learner.answer(sample, None) for sample in samples))
        await learner.close()
        return rollouts

    # A traced step has a frame for each pass, after the first.
    monkeypatch.setattr(rl_prompts, "StepConfig", partial(rl_prompts.StepConfig, trace=True))
    model = SmallModel.load(SHIPPED / "household-small")
    samples = rl_prompts_of(Household(), "test", 24)
    found = asyncio.run(
        decode(replace(s, request=replace(s.request, block_size=size)) for s in samples)
    )
    whole = [r for r in found if len(r.result.frames) - 1 == math.ceil(len(r.tokens) / size)]
    with torch.no_grad():
        scoring = BlockLikelihoods([r.encoding for r in whole], Unmasked(), random.Random(0))
        least = scoring(model.network).min(1).values.exp().tolist()
    assert len(whole) > 12
    assert least == pytest.approx([r.result.confidence for r in whole], abs=2e-5)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_each_objective_comes_to_prefer_the_rewarded_answer(objective):
    turns = [turn for turn in Household().practice(0) if turn.context]
    model = trainer.untrained(turns, trainer.TrainConfig(width=32, layers=1))
    good = EncodedTurn.of(turns[0], model.vocabulary)
    bad = replace(good, reply=[token + 1 for token in good.reply])
    network, rng = model.network, random.Random(0)
    rollouts = [Rollout(None, tuple(turn.reply), Decoded(turn, 4)) for turn in (good, bad)]
    learner = SmallLearner(model)
    [scoring] = learner.likelihoods(rollouts, DiffuGRPO(), rng)
    before, reference = scoring(network).sum(1), copy.deepcopy(network).requires_grad_(False)
    optimiser, group = (
        torch.optim.AdamW(network.parameters(), 1e-3),
        Group(rollouts, [1.0, 0.0], [1, 5]),
    )
    for _ in range(10):
        loop.update(learner, reference, optimiser, [group], loop.RLConfig(objective), rng)
    asyncio.run(learner.close())
    gain = scoring(network).sum(1) - before
    assert gain[0] > 0 > gain[1]
