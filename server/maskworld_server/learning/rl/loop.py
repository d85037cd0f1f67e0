"""Group-relative policy optimisation of a small world model, in the shared training loop."""

import asyncio
import copy
import math
import random
import statistics
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import torch

from maskworld.errors import InvalidRequestError
from maskworld_server.backends.devices import choose_device
from maskworld_server.backends.remote import RemoteBackend
from maskworld_server.backends.small import SmallBackend
from maskworld_server.backends.small_checkpoint import SmallModel
from maskworld_server.engine.transformer import Transformer
from maskworld_server.learning.checkpoint import Checkpoint, fingerprint
from maskworld_server.learning.loop import LoopConfig, OnStep, TrainingLoop, optimizer_step
from maskworld_server.learning.rl.likelihood import Scoring
from maskworld_server.learning.rl.objectives import OBJECTIVES, Estimates, Objective
from maskworld_server.learning.rl.prompts import RLPrompt
from maskworld_server.learning.rl.rollouts import Group, Rollouts

WARMUP_STEPS = 10
STEPS_BETWEEN_CHECKPOINTS = 20


@dataclass(frozen=True)
class RLConfig:
    """Checkpoints store these fields by name and in order, and so must go on finding them."""

    objective: str = "espo"
    steps: int = 10**6
    minutes: float = math.inf
    groups: int = 32
    group_size: int = 6
    inner_updates: int = 2
    easy_share: float = 0.2
    """The share of groups for prompts that the model began by getting right, against forgetting."""
    learning_rate: float = 6e-5
    seed: int = 0


async def reinforce(
    model: SmallModel,
    prompts: Sequence[RLPrompt],
    out: Path,
    config: RLConfig,
    on_step: OnStep,
    judge: RemoteBackend | None = None,
) -> None:
    """Roll out each prompt at its request's block size. `on_step` gets the mean reward."""
    network = model.network.to(choose_device())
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
    backend = SmallBackend("the model in training", model, str(network.cos.device))
    rollouts, started = Rollouts(backend, judge), time.monotonic()
    try:
        # Before the loop restores a checkpoint, so that a resumed run gets the same buckets.
        buckets = await rollouts.sort_out(prompts)
        if not (buckets[True] or buckets[False]):
            raise InvalidRequestError("no step of these worlds fits the model")
        loop = TrainingLoop(checkpoint, schedule, on_step, setup_seconds=time.monotonic() - started)
        for step in loop:
            rng = random.Random(f"{config.seed}/{step}")
            easy = (rng.random() < config.easy_share for _ in range(config.groups))
            drawn = [rng.choice(buckets[is_easy] or buckets[not is_easy]) for is_easy in easy]
            groups = await asyncio.gather(
                *(rollouts.group(prompt, config.group_size, rng) for prompt in drawn)
            )
            update(network, reference, optimizer, groups, config, rng)
            rewards = (statistics.fmean(group.rewards, group.counts) for group in groups)
            loop.report(statistics.fmean(rewards))
    finally:
        await backend.close()
    model.save(out)
    checkpoint.delete()


def update(
    network: Transformer,
    reference: Transformer,
    optimizer: torch.optim.Optimizer,
    groups: Sequence[Group],
    config: RLConfig,
    rng: random.Random,
) -> None:
    """Take `inner_updates` optimizer steps on the groups whose rewards differ."""
    objective = OBJECTIVES[config.objective]
    if not (mixed := [group for group in groups if len(set(group.rewards)) > 1]):
        return
    completions = [(example, group.block_size) for group in mixed for example in group.examples]
    scoring, device = Scoring(completions, objective, rng), network.cos.device
    advantages = torch.cat([_advantages(group, objective) for group in mixed]).to(device)
    counts = torch.tensor([count for group in mixed for count in group.counts], device=device)
    initial = scoring(reference) if objective.uses_reference else torch.empty(0)
    old = None
    for _ in range(config.inner_updates):
        new = scoring(network)
        old = new.detach() if old is None else old
        losses = objective.losses(
            Estimates(new, old, initial, scoring.lengths.to(device)), advantages
        )
        ((losses * counts).sum() / counts.sum()).backward()  # type: ignore[no-untyped-call]
        optimizer_step(network, [optimizer])


def _advantages(group: Group, objective: Objective) -> torch.Tensor:
    """The advantage of each distinct completion, in its group with the duplicates restored."""
    counts = torch.tensor(group.counts)
    rewards = torch.tensor(group.rewards).repeat_interleave(counts)
    return objective.advantages(rewards)[counts.cumsum(0) - 1]
