"""Defines what the RL loop needs from a model: its answers, and their likelihoods."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from torch import Tensor, nn

from maskworld_envs import World
from maskworld_server.episodes.grounding import StepResult
from maskworld_server.learning.rl.objectives import Objective
from maskworld_server.learning.rl.prompts import RLPrompt

Network = TypeVar("Network", bound=nn.Module)
Scored = TypeVar("Scored", bound=nn.Module, contravariant=True)
Encoding = TypeVar("Encoding")


@dataclass(frozen=True)
class Rollout(Generic[Encoding]):
    """One answer to a prompt."""

    result: StepResult
    tokens: tuple[int, ...]
    """Rollouts of one prompt that have equal tokens are scored only once."""
    encoding: Encoding
    """This holds whatever else the learner needs to compute the answer's likelihood."""


class Likelihoods(Protocol[Scored]):
    """A micro-batch of answers under fixed maskings, so that two networks can be compared."""

    lengths: Tensor
    """The number of scored tokens in each answer."""

    def __call__(self, network: Scored) -> Tensor:
        """Return each token's weighted log-probability, as `[answer, token]`."""


class Learner(Protocol[Network, Encoding]):
    """A model in training, together with the engine that samples from it."""

    network: Network
    plays: Sequence[str]
    groups: int
    """Each update samples this many prompts."""

    def prompts(self, world: World[Any]) -> list[RLPrompt]:
        """Choose the world's steps to train on."""

    async def answer(self, prompt: RLPrompt, seed: int | None) -> Rollout[Encoding]:
        """Sample an answer at temperature 1. Without a seed, decode greedily."""

    def likelihoods(
        self, rollouts: Sequence[Rollout[Encoding]], objective: Objective, rng: random.Random
    ) -> Sequence[Likelihoods[Network]]:
        """Mask the answers as `objective` asks, and split them into micro-batches, in order."""

    def forget(self) -> None:
        """Drop whatever the engine has cached from earlier weights."""

    def save(self, out: Path, steps: int) -> None: ...

    async def close(self) -> None: ...
