"""Improves the policy with PPO and generalised advantage estimation. Only a win is rewarded."""

import random
from collections.abc import Callable, Sequence
from statistics import fmean

import torch

from playing import Environment, Episode, Player, Step
from policy import Policy
from progress import Progress

EPISODES_PER_UPDATE = 64
BATCH_SIZE = 256
LEARNING_RATE = 1e-3
DECAY_SHARE = 0.3
"""The learning rate falls to zero over this last part of the run."""
DISCOUNT = 0.95
GAE_LAMBDA = 0.8
CLIP = 0.2
VALUE_WEIGHT = 0.5
ENTROPY_WEIGHT = 0.01


def train(
    player: Player,
    environment: Environment,
    tasks: Sequence,
    progress: Progress,
    share_done: Callable[[], float],
) -> None:
    """Play and update in turn. The curve records each update's steps and its share of wins."""
    optimizer = torch.optim.Adam(player.policy.parameters(), fused=True)
    rng = random.Random(f"{torch.initial_seed()}/{progress.steps}")
    while (done := share_done()) < 1:
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(1, (1 - done) / DECAY_SHARE)
        episodes = player.play(environment, rng.choices(tasks, k=EPISODES_PER_UPDATE))
        update(player.policy, optimizer, episodes)
        won = fmean(episode.won for episode in episodes)
        progress.curve.append((sum(len(episode.steps) for episode in episodes), won))
        progress.advance()
        if progress.steps % 10 == 0:
            print(f"PPO: {done:.0%} done, {won:.0%} won", flush=True)


def update(policy: Policy, optimizer: torch.optim.Optimizer, episodes: Sequence[Episode]) -> None:
    """Make one pass over the episodes' steps."""
    steps = [step for episode in episodes for step in episode.steps]
    advantages = torch.tensor([a for episode in episodes for a in _advantages(episode)])
    returns = advantages + torch.tensor([step.value for step in steps])
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-6)
    for rows in torch.randperm(len(steps)).tensor_split(1 + len(steps) // BATCH_SIZE):
        optimizer.zero_grad()
        _loss(policy, [steps[row] for row in rows], advantages[rows], returns[rows]).backward()
        torch.nn.utils.clip_grad_norm_(policy.parameters(), 0.5)
        optimizer.step()


def _advantages(episode: Episode) -> list[float]:
    advantages, advantage, target = [], 0.0, float(episode.won)
    for step in reversed(episode.steps):
        advantage = target - step.value + DISCOUNT * GAE_LAMBDA * advantage
        advantages.append(advantage)
        target = DISCOUNT * step.value
    return advantages[::-1]


def _loss(
    policy: Policy, steps: Sequence[Step], advantages: torch.Tensor, returns: torch.Tensor
) -> torch.Tensor:
    graphs, actions, old_log_probabilities, _ = zip(*steps, strict=True)
    now = policy(graphs, actions)
    ratio = (now.log_probability - torch.tensor(old_log_probabilities)).exp()
    gain = torch.minimum(ratio * advantages, ratio.clamp(1 - CLIP, 1 + CLIP) * advantages)
    error = (now.value - returns).square()
    return (VALUE_WEIGHT * error - gain - ENTROPY_WEIGHT * now.entropy).mean()
