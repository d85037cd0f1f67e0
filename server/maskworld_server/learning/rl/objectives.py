"""The RL objectives, which differ in how they estimate a likelihood and in their loss.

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
    """A masking says which tokens one forward pass hides."""

    weights: list[float]
    """An answer token of weight 0 is shown. Any other is masked, and scored with that weight."""
    prompt_rate: float = 0.0
    """Each prompt token is masked with this probability."""


@dataclass(frozen=True)
class Estimates:
    """Each token's weighted log-probability, summed over the maskings. Padding holds 0."""

    new: Tensor
    old: Tensor
    """These come from the policy that sampled the answers."""
    reference: Tensor
    """These come from the frozen initial policy."""
    lengths: Tensor


class Objective(ABC):
    """An objective defines how answers are masked, their advantages, and the loss."""

    uses_reference = True

    def maskings(self, length: int, rng: random.Random) -> list[Masking]:
        """Return one masking that hides all of the answer, and 15% of the prompt."""
        return [Masking([1.0] * length, prompt_rate=0.15)]

    def advantages(self, rewards: Tensor) -> Tensor:
        """Turn one group's rewards into advantages, by subtracting the group's mean."""
        return rewards - rewards.mean()

    @abstractmethod
    def losses(self, estimates: Estimates, advantages: Tensor) -> Tensor: ...


class DiffuGRPO(Objective):
    """diffu-GRPO clips an importance ratio for each token, and adds a KL penalty."""

    def losses(self, estimates: Estimates, advantages: Tensor) -> Tensor:
        gain = _clipped((estimates.new - estimates.old).exp(), advantages[:, None])
        log_ratio = estimates.reference - estimates.new
        is_token = torch.arange(gain.size(1), device=gain.device) < estimates.lengths[:, None]
        losses = KL_WEIGHT * (log_ratio.exp() - log_ratio - 1) - gain
        return (losses * is_token).sum(1) / estimates.lengths


class Wd1(Objective):
    """wd1 maximises an advantage-weighted likelihood, with no importance ratio or KL penalty."""

    uses_reference = False

    def advantages(self, rewards: Tensor) -> Tensor:
        centered = super().advantages(rewards)
        return len(rewards) * (centered.softmax(0) - (-centered).softmax(0))

    def losses(self, estimates: Estimates, advantages: Tensor) -> Tensor:
        return -advantages * estimates.new.sum(1) / estimates.lengths


class ESPO(Objective):
    """ESPO clips one importance ratio for the whole answer, estimated from its ELBO."""

    def maskings(self, length: int, rng: random.Random) -> list[Masking]:
        """Mask a random subset, then its complement. Their mean estimates the ELBO without bias."""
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
