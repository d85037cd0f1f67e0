"""Samples groups of answers to a prompt, and rewards them."""

import asyncio
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from maskworld_server.backends.remote import RemoteBackend
from maskworld_server.episodes.grounding import NoAnswerError, StepResult
from maskworld_server.learning.evaluation.judge import rate
from maskworld_server.learning.rl.learner import Learner, Rollout
from maskworld_server.learning.rl.prompts import RLPrompt

_JUDGE_WEIGHT = 0.5
_MIN_EASY_CONFIDENCE = 0.95
_MAX_CONCURRENT = 128


@dataclass(frozen=True)
class Group:
    """The distinct answers to one prompt, each with its reward and how often it was drawn."""

    rollouts: list[Rollout[Any]]
    rewards: list[float]
    counts: list[int]


@dataclass(frozen=True)
class Sampler:
    """This samples the learner's answers, and mixes a judge's rating into their reward if given."""

    learner: Learner[Any, Any]
    judge: RemoteBackend | None

    async def group(self, prompt: RLPrompt, size: int, rng: random.Random) -> Group:
        seeds = [rng.getrandbits(31) for _ in range(size)]
        drawn = await asyncio.gather(*(self.learner.answer(prompt, seed) for seed in seeds))
        distinct = list({rollout.tokens: rollout for rollout in drawn}.values())
        counts = Counter(rollout.tokens for rollout in drawn)
        rewards = await asyncio.gather(*(self._reward(prompt, r.result) for r in distinct))
        return Group(distinct, rewards, [counts[rollout.tokens] for rollout in distinct])

    async def easy_and_hard(
        self, prompts: Sequence[RLPrompt]
    ) -> tuple[list[RLPrompt], list[RLPrompt]]:
        """Split the prompts into easy ones, answered correctly and confidently, and hard ones.

        A prompt that does not fit the model is left out.
        """
        easy: list[RLPrompt] = []
        hard: list[RLPrompt] = []
        for first in range(0, len(prompts), _MAX_CONCURRENT):
            some = prompts[first : first + _MAX_CONCURRENT]
            results = await asyncio.gather(*map(self._greedy, some))
            for prompt, result in zip(some, results, strict=True):
                if result is not None:
                    is_sure = result.confidence >= _MIN_EASY_CONFIDENCE
                    (easy if is_sure and prompt.reward_of(result) == 1 else hard).append(prompt)
        return easy, hard

    async def _greedy(self, prompt: RLPrompt) -> StepResult | None:
        try:
            return (await self.learner.answer(prompt, None)).result
        except NoAnswerError:
            return None

    async def _reward(self, prompt: RLPrompt, result: StepResult) -> float:
        checks = prompt.reward_of(result)
        if self.judge and (ratings := await rate(self.judge, prompt.as_sample(result))):
            rubric = sum(ratings.values()) / len(ratings)
            return (1 - _JUDGE_WEIGHT) * checks + _JUDGE_WEIGHT * rubric
        return checks
