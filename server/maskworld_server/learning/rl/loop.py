"""Group-relative policy optimisation of a world model, in the shared training loop."""

import asyncio
import copy
import math
import random
import statistics
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from maskworld.errors import InvalidRequestError
from maskworld_server.backends.remote import RemoteBackend
from maskworld_server.learning.checkpoint import Checkpoint, fingerprint
from maskworld_server.learning.loop import LoopConfig, OnStep, TrainingLoop, optimizer_step
from maskworld_server.learning.rl.learner import Learner
from maskworld_server.learning.rl.objectives import OBJECTIVES, Estimates, Objective
from maskworld_server.learning.rl.prompts import RLPrompt
from maskworld_server.learning.rl.rollouts import Group, Sampler

WARMUP_STEPS = 10
STEPS_BETWEEN_CHECKPOINTS = 20


@dataclass(frozen=True)
class RLConfig:
    """Checkpoints store these fields by name, so renaming one stops old runs from resuming."""

    objective: str = "espo"
    steps: int = 10**6
    minutes: float = math.inf
    groups: int = 32
    group_size: int = 6
    inner_updates: int = 2
    easy_share: float = 0.2
    """This share of the groups replays prompts that the initial model solved, against forgetting.
    """
    learning_rate: float = 6e-5
    seed: int = 0


async def reinforce(
    learner: Learner[Any, Any],
    prompts: Sequence[RLPrompt],
    out: Path,
    config: RLConfig,
    on_step: OnStep,
    judge: RemoteBackend | None = None,
) -> None:
    """Train the learner on the prompts, and save it in `out`. `on_step` gets the mean reward."""
    network, started = learner.network, time.monotonic()
    reference = copy.deepcopy(network).requires_grad_(False)
    optimizer = torch.optim.AdamW(
        network.parameters(), config.learning_rate, (0.9, 0.99), weight_decay=0
    )
    sizes = [(prompt.id, prompt.request.block_size) for prompt in prompts]
    run = {"start": fingerprint(network, sizes), "judge": judge and judge.name} | asdict(config)
    checkpoint = Checkpoint(out, run, network, [optimizer])
    schedule = LoopConfig(
        steps=config.steps,
        minutes=config.minutes,
        warmup_steps=WARMUP_STEPS,
        decay_share=0.5,
        checkpoint_steps=STEPS_BETWEEN_CHECKPOINTS,
    )
    sampler = Sampler(learner, judge)
    try:
        # This comes before the loop restores a checkpoint, so a resumed run gets the same split.
        easy, hard = await sampler.easy_and_hard(prompts)
        if not (easy or hard):
            raise InvalidRequestError("no step of these worlds fits the model")
        easy, hard = easy or hard, hard or easy
        loop = TrainingLoop(checkpoint, schedule, on_step, setup_seconds=time.monotonic() - started)
        for step in loop:
            learner.forget()
            rng = random.Random(f"{config.seed}/{step}")
            pools = (
                easy if rng.random() < config.easy_share else hard for _ in range(config.groups)
            )
            drawn = [rng.choice(pool) for pool in pools]
            groups = await asyncio.gather(
                *(sampler.group(prompt, config.group_size, rng) for prompt in drawn)
            )
            update(learner, reference, optimizer, groups, config, rng)
            rewards = (statistics.fmean(group.rewards, group.counts) for group in groups)
            loop.report(statistics.fmean(rewards))
    finally:
        await learner.close()
    learner.save(out, loop.step)
    checkpoint.delete()


def update(
    learner: Learner[Any, Any],
    reference: torch.nn.Module,
    optimizer: torch.optim.Optimizer,
    groups: Sequence[Group],
    config: RLConfig,
    rng: random.Random,
) -> None:
    """Take `inner_updates` optimizer steps on the groups whose rewards differ."""
    objective, network = OBJECTIVES[config.objective], learner.network
    if not (mixed := [group for group in groups if len(set(group.rewards)) > 1]):
        return
    batches = learner.likelihoods([r for group in mixed for r in group.rollouts], objective, rng)
    device, sizes = next(network.parameters()).device, [len(batch.lengths) for batch in batches]
    all_advantages = torch.cat([_advantages(group, objective) for group in mixed]).to(device)
    all_counts = torch.tensor([count for group in mixed for count in group.counts], device=device)
    advantages, counts = torch.split(all_advantages, sizes), torch.split(all_counts, sizes)
    initial = [
        batch(reference) if objective.uses_reference else torch.empty(0) for batch in batches
    ]
    old: dict[int, torch.Tensor] = {}
    for _ in range(config.inner_updates):
        for index, batch in enumerate(batches):
            new = batch(network)
            old.setdefault(index, new.detach())
            estimates = Estimates(new, old[index], initial[index], batch.lengths.to(device))
            losses = objective.losses(estimates, advantages[index])
            loss = (losses * counts[index]).sum() / all_counts.sum()
            loss.backward()  # type: ignore[no-untyped-call]
        optimizer_step(network, [optimizer])


def _advantages(group: Group, objective: Objective) -> torch.Tensor:
    """Return the advantage of each distinct answer, in its group with the duplicates restored."""
    counts = torch.tensor(group.counts)
    rewards = torch.tensor(group.rewards).repeat_interleave(counts)
    return objective.advantages(rewards)[counts.cumsum(0) - 1]
