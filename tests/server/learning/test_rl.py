import asyncio
import copy
import json
import math
import random
from dataclasses import replace
from functools import partial

import pytest
import torch

from logs import write_counter_logs
from maskworld import Client
from maskworld_envs.household import Household
from maskworld_envs.registry import find_world
from maskworld_server.backends.loading import SHIPPED
from maskworld_server.backends.small import SmallBackend
from maskworld_server.backends.small_checkpoint import SmallModel
from maskworld_server.learning.evaluation.judge import RUBRIC
from maskworld_server.learning.rl import loop
from maskworld_server.learning.rl import prompts as rl_prompts
from maskworld_server.learning.rl.likelihood import Scoring
from maskworld_server.learning.rl.objectives import OBJECTIVES, DiffuGRPO, Estimates, Masking
from maskworld_server.learning.rl.prompts import rl_prompts_of
from maskworld_server.learning.rl.rollouts import Group, Rollouts
from maskworld_server.learning.small import trainer
from maskworld_server.learning.small.objective import Example
from remote_engine import Engine, says
from support import run, running_server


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


@pytest.mark.parametrize("size", [1, 3, 32])
def test_likelihoods_are_those_that_the_engine_decoded_with(size, monkeypatch):
    class Unmasked(DiffuGRPO):
        def maskings(self, length, rng):
            return [Masking([1.0] * length)]

    async def decode(samples):
        rollouts = Rollouts(SmallBackend("m", model, "cpu"), None)
        return await asyncio.gather(*(rollouts._answer(sample, 0, 0) for sample in samples))

    # A traced step has a frame for each pass, after the first.
    monkeypatch.setattr(rl_prompts, "StepConfig", partial(rl_prompts.StepConfig, trace=True))
    model = SmallModel.load(SHIPPED / "household-small")
    samples = rl_prompts_of(Household(), "test", 24)
    found = asyncio.run(
        decode(replace(s, request=replace(s.request, block_size=size)) for s in samples)
    )
    whole = [(e, a) for e, a, _ in found if len(a.frames) - 1 == math.ceil(len(e.reply) / size)]
    with torch.no_grad():
        scoring = Scoring([(example, size) for example, _ in whole], Unmasked(), random.Random(0))
        least = scoring(model.network).min(1).values.exp().tolist()
    assert len(whole) > 12
    assert least == pytest.approx([answer.confidence for _, answer in whole], abs=2e-5)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_each_objective_comes_to_prefer_the_rewarded_answer(objective):
    turns = [turn for turn in Household().practice(0) if turn.context]
    model = trainer.untrained(turns, trainer.TrainConfig(width=32, layers=1))
    good = Example.of(turns[0], model.vocabulary)
    bad = replace(good, reply=[token + 1 for token in good.reply])
    network, rng = model.network, random.Random(0)
    scoring = Scoring([(good, 4), (bad, 4)], DiffuGRPO(), rng)
    before, reference = scoring(network).sum(1), copy.deepcopy(network).requires_grad_(False)
    optimiser, group = (
        torch.optim.AdamW(network.parameters(), 1e-3),
        Group([good, bad], [1.0, 0.0], [1, 5], 4),
    )
    for _ in range(10):
        loop.update(network, reference, optimiser, [group], loop.RLConfig(objective), rng)
    gain = scoring(network).sum(1) - before
    assert gain[0] > 0 > gain[1]


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    """Pre-training, a world on top of it, and one model for that world and the household."""
    folder = tmp_path_factory.mktemp("pipeline")
    write_counter_logs(folder / "logs.jsonl", 12)
    for command in [
        "learn --stage pretrain logs.jsonl --steps 30 --out pre",
        "learn logs.jsonl --name counters --base pre --steps 10 --out counters",
        "learn counters household --base pre --steps 40 --out joint",
    ]:
        result = run(*command.split(), cwd=folder)
        assert result.returncode == 0, result.stderr
    return folder


def test_the_stages_lead_to_one_model_that_serves_both_worlds(pipeline):
    models = ("--model", "joint")
    run(
        "blocks", "counters", "household", *models, "--samples", 16, "--sizes", "4,16", cwd=pipeline
    )
    assert (pipeline / "blocks.png").stat().st_size > 5000
    with Engine() as judge:
        judge.replies = [says(json.dumps(dict.fromkeys(RUBRIC, 3)))]
        flags = ("--blocks", "blocks.json", "--judge-url", judge.url, "--judge-model", "j")
        arguments = ("counters", "--base", "joint", "--steps", 2, "--out", "rl", *flags)
        result = run("learn", "--stage", "rl", *arguments, cwd=pipeline)
    assert result.returncode == 0, result.stderr
    assert judge.requests
    joint, reinforced = (SmallModel.load(pipeline / name) for name in ("joint", "rl"))
    assert not torch.equal(joint.network.norm.weight, reinforced.network.norm.weight)
    with running_server(
        "--world", "counters", "--model", "counters=rl", "--model", "household=rl", cwd=pipeline
    ) as (url, _):
        client = Client(url)
        for world in ("counters", "household"):
            episode = client.reset(world=world, grounding="free").episode_id
            assert client.step(episode, "look").info["source"] == "model"


def test_a_stopped_run_resumes_to_the_same_weights(pipeline, tmp_path, monkeypatch):
    def train(out, stop_at=None):
        def report(step, *_):
            if step == stop_at:
                raise InterruptedError

        samples = rl_prompts_of(find_world(str(pipeline / "counters")), "train", 20)
        settings = loop.RLConfig(steps=4, groups=4, learning_rate=1e-3)
        model = SmallModel.load(pipeline / "joint")
        asyncio.run(loop.reinforce(model, samples, tmp_path / out, settings, report))
        return SmallModel.load(tmp_path / out).network.norm.weight

    monkeypatch.setattr(loop, "STEPS_BETWEEN_CHECKPOINTS", 2)
    with pytest.raises(InterruptedError):
        train("stopped", stop_at=3)
    assert torch.allclose(train("stopped"), train("whole"), atol=1e-5)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("learn logs.jsonl", "--name"),
        ("learn --stage rl counters household", "share no model"),
        ("learn --stage rl counters --base pre", "not trained for `counters`"),
        ("learn --stage rl counters --name x", "makes no world"),
        ("learn counters --objective wd1", "--stage rl"),
    ],
)
def test_a_wrong_stage_says_what_to_do(pipeline, command, cause):
    assert cause in run(*command.split(), "--out", "none", cwd=pipeline).stderr
    assert not (pipeline / "none").exists()
