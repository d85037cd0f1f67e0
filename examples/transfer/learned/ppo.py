"""Improves the policy with PPO and generalised advantage estimation. Only a win is rewarded.

PPO alone forgets a kind of task that it seldom wins. So it also learns again from its own earlier
wins (self-imitation learning; Oh et al., 2018). A run that resumes starts without those.
"""

import random
from collections.abc import Callable, Sequence
from statistics import fmean

import torch
from torch import Tensor

from playing import Environment, Episode, Player, Step
from policy import Policy
from progress import Progress

EPOCHS = 2
BATCH_SIZE = 256
LEARNING_RATE = 1e-3
WARMUP_UPDATES = 5
DECAY_SHARE = 0.3
"""The learning rate falls to zero over this last part of the run."""
DISCOUNT = 0.95
GAE_LAMBDA = 0.95
CLIP = 0.2
VALUE_WEIGHT = 0.5
ENTROPY_WEIGHT = 0.003
SELF_IMITATION_BATCH_SIZE = 96
CRITIC_ROUNDS = 3
"""The critic is first fitted to this many updates' worth of episodes."""
CRITIC_STEPS = 300

Experience = tuple[Step, float]
"""An experience is a step with the discounted return that followed it."""


def train(
    player: Player,
    environment: Environment,
    tasks: Sequence,
    episodes_per_update: int,
    progress: Progress,
    share_done: Callable[[], float],
) -> None:
    """Play and update in turn. The curve records each round's steps and its share of wins."""
    optimizer = torch.optim.Adam(player.policy.parameters(), fused=True)
    rng, wins = random.Random(f"{torch.initial_seed()}/{progress.steps}"), []

    def play(count: int) -> list[Episode]:
        episodes = player.play(environment, rng.choices(tasks, k=count))
        won = fmean(episode.won for episode in episodes)
        progress.curve.append((sum(len(episode.steps) for episode in episodes), won))
        return episodes

    if not progress.steps:
        fit_critic(player.policy, play(CRITIC_ROUNDS * episodes_per_update))
    while (done := share_done()) < 1:
        warmup, decay = (progress.steps + 1) / WARMUP_UPDATES, (1 - done) / DECAY_SHARE
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(1, warmup, decay)
        episodes = play(episodes_per_update)
        wins += _experiences([episode for episode in episodes if episode.won])
        update(player.policy, optimizer, episodes, wins)
        progress.advance()
        if progress.steps % 10 == 0:
            print(f"PPO: {done:.0%} done, {progress.curve[-1][1]:.0%} won", flush=True)


def fit_critic(policy: Policy, episodes: Sequence[Episode]) -> None:
    """Train the critic alone, or the first updates would follow its noise and spoil the policy."""
    with torch.no_grad():
        graphs = ([step.graph for step in episode.steps] for episode in episodes)
        summaries = torch.cat([policy.encode(own).summary for own in graphs])
    returns = torch.tensor([value for _, value in _experiences(episodes)])
    optimizer = torch.optim.Adam(policy.critic.parameters(), LEARNING_RATE)
    for rows in torch.randint(len(returns), (CRITIC_STEPS, BATCH_SIZE)):
        optimizer.zero_grad()
        (policy.critic(summaries[rows])[:, 0] - returns[rows]).square().mean().backward()
        optimizer.step()


def update(
    policy: Policy,
    optimizer: torch.optim.Optimizer,
    episodes: Sequence[Episode],
    wins: Sequence[Experience],
) -> None:
    steps = [step for episode in episodes for step in episode.steps]
    advantages = torch.tensor([a for episode in episodes for a in _advantages(episode)])
    returns = advantages + torch.tensor([step.value for step in steps])
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-6)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(steps)).tensor_split(1 + len(steps) // BATCH_SIZE):
            loss = _ppo_loss(policy, [steps[row] for row in rows], advantages[rows], returns[rows])
            if wins:
                loss = loss + _self_imitation_loss(policy, wins)
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(policy.parameters(), 0.5)
            optimizer.step()


def _experiences(episodes: Sequence[Episode]) -> list[Experience]:
    return [
        (step, episode.won * DISCOUNT ** (len(episode.steps) - number))
        for episode in episodes
        for number, step in enumerate(episode.steps, 1)
    ]


def _advantages(episode: Episode) -> list[float]:
    advantages, advantage, target = [], 0.0, float(episode.won)
    for step in reversed(episode.steps):
        advantage = target - step.value + DISCOUNT * GAE_LAMBDA * advantage
        advantages.append(advantage)
        target = DISCOUNT * step.value
    return advantages[::-1]


def _ppo_loss(policy: Policy, steps: Sequence[Step], advantages: Tensor, returns: Tensor) -> Tensor:
    graphs, actions, old_log_probabilities, _ = zip(*steps, strict=True)
    now = policy(graphs, actions)
    ratio = (now.log_probability - torch.tensor(old_log_probabilities)).exp()
    gain = torch.minimum(ratio * advantages, ratio.clamp(1 - CLIP, 1 + CLIP) * advantages)
    error = (now.value - returns).square()
    return (VALUE_WEIGHT * error - gain - ENTROPY_WEIGHT * now.entropy).mean()


def _self_imitation_loss(policy: Policy, wins: Sequence[Experience]) -> Tensor:
    """Imitate a sample of the winning steps, each by as much as it beat the critic's estimate."""
    rows = torch.randint(len(wins), (SELF_IMITATION_BATCH_SIZE,))
    steps, returns = zip(*(wins[row] for row in rows), strict=True)
    now = policy([step.graph for step in steps], [step.action for step in steps])
    surplus = (torch.tensor(returns) - now.value.detach()).clamp(min=0)
    return -(surplus * now.log_probability).mean()
