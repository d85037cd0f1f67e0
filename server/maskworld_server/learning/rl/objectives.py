"""What differs between the methods: how a likelihood is estimated, and what is made of it.

A diffusion model gives no exact likelihood. Each method masks an answer in its own way, and adds
up the log-probabilities of the masked tokens. A tensor here is `[answer, token]` or `[answer]`.
"""

import random
from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

CLIP = 0.5
KL_WEIGHT = 0.04


@dataclass(frozen=True)
class Masking:
    weights: list[float]
    """For each token of the answer: 0 shows it, and any other masks and scores it."""
    prompt_rate: float = 0.0


@dataclass(frozen=True)
class Estimates:
    """Each token's weighted log-probability, summed over the maskings. Padding holds 0."""

    new: Tensor
    old: Tensor
    """By the weights that wrote the answers."""
    reference: Tensor
    """By the weights that the run began with."""
    lengths: Tensor


class Objective(ABC):
    uses_reference = True

    def maskings(self, length: int, rng: random.Random) -> list[Masking]:
        """In one pass: all of the answer is masked, and 15% of the prompt."""
        return [Masking([1.0] * length, prompt_rate=0.15)]

    def advantages(self, rewards: Tensor) -> Tensor:
        """From one group's rewards, how much each of its answers is to be favoured."""
        return rewards - rewards.mean()

    @abstractmethod
    def losses(self, estimates: Estimates, advantages: Tensor) -> Tensor: ...


class DiffuGRPO(Objective):
    """A clipped ratio for each token."""

    def losses(self, estimates: Estimates, advantages: Tensor) -> Tensor:
        gain = _clipped((estimates.new - estimates.old).exp(), advantages[:, None])
        drift = estimates.reference - estimates.new
        is_token = torch.arange(gain.size(1), device=gain.device) < estimates.lengths[:, None]
        losses = KL_WEIGHT * (drift.exp() - drift - 1) - gain
        return (losses * is_token).sum(1) / estimates.lengths


class Wd1(Objective):
    """No ratio and no reference: a weighted likelihood."""

    uses_reference = False

    def advantages(self, rewards: Tensor) -> Tensor:
        centered = super().advantages(rewards)
        return len(rewards) * (centered.softmax(0) - (-centered).softmax(0))

    def losses(self, estimates: Estimates, advantages: Tensor) -> Tensor:
        return -advantages * estimates.new.sum(1) / estimates.lengths


class ESPO(Objective):
    """One clipped ratio for the whole answer, from its evidence lower bound."""

    def maskings(self, length: int, rng: random.Random) -> list[Masking]:
        """A random part, and then the rest. The mean of the two is an unbiased bound."""
        chosen = set(rng.sample(range(length), rng.randint(0, length)))
        return [
            Masking([(length + 1) / len(part) / 2 * (at in part) for at in range(length)])
            for part in (chosen, set(range(length)) - chosen)
            if part
        ]

    def losses(self, estimates: Estimates, advantages: Tensor) -> Tensor:
        new, old, reference = (
            tokens.sum(1) / estimates.lengths
            for tokens in (estimates.new, estimates.old, estimates.reference)
        )
        return KL_WEIGHT * (new - reference) ** 2 / 2 - _clipped((new - old).exp(), advantages)


OBJECTIVES: dict[str, Objective] = {"diffu-grpo": DiffuGRPO(), "wd1": Wd1(), "espo": ESPO()}


def _clipped(ratio: Tensor, advantages: Tensor) -> Tensor:
    return torch.minimum(ratio * advantages, ratio.clamp(1 - CLIP, 1 + CLIP) * advantages)
