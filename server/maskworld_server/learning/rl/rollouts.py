"""Samples groups of answers to a prompt, through the step and the engine that serve it."""

import asyncio
import random
from collections.abc import Sequence
from dataclasses import dataclass

from maskworld_server.backends.backend import Backend, FillRequest, FillResult
from maskworld_server.backends.remote import RemoteBackend
from maskworld_server.backends.small import SmallBackend
from maskworld_server.backends.vocabulary import END, Codebook
from maskworld_server.engine.requests import Gap
from maskworld_server.episodes.grounding import NoAnswerError, StepResult
from maskworld_server.learning.evaluation.judge import rate
from maskworld_server.learning.rl.prompts import RLPrompt
from maskworld_server.learning.small.objective import Example

_JUDGE_WEIGHT = 0.5
_MIN_EASY_CONFIDENCE = 0.95
_MAX_CONCURRENT = 128


@dataclass(frozen=True)
class Group:
    """The distinct answers to one prompt."""

    examples: list[Example]
    rewards: list[float]
    counts: list[int]
    block_size: int


@dataclass(frozen=True)
class Rollouts:
    backend: SmallBackend
    judge: RemoteBackend | None

    async def group(self, prompt: RLPrompt, size: int, rng: random.Random) -> Group:
        seeds = [rng.getrandbits(31) for _ in range(size)]
        drawn = await asyncio.gather(*(self._answer(prompt, 1.0, seed) for seed in seeds))
        distinct = {tuple(example.reply): (example, answer) for example, answer, _ in drawn}
        replies = [tuple(example.reply) for example, _, _ in drawn]
        rewards = (self._reward(prompt, answer) for _, answer in distinct.values())
        return Group(
            [example for example, _ in distinct.values()],
            await asyncio.gather(*rewards),
            [replies.count(reply) for reply in distinct],
            drawn[0][2],
        )

    async def sort_out(self, prompts: Sequence[RLPrompt]) -> dict[bool, list[RLPrompt]]:
        """By whether the model is right and sure. Those that do not fit it are left out."""

        async def is_easy(prompt: RLPrompt) -> bool | None:
            try:
                _, answer, _ = await self._answer(prompt, 0.0, 0)
            except NoAnswerError:
                return None
            return answer.confidence >= _MIN_EASY_CONFIDENCE and prompt.reward_of(answer) == 1

        buckets: dict[bool, list[RLPrompt]] = {True: [], False: []}
        for first in range(0, len(prompts), _MAX_CONCURRENT):
            some = prompts[first : first + _MAX_CONCURRENT]
            for prompt, easy in zip(some, await asyncio.gather(*map(is_easy, some)), strict=True):
                if easy is not None:
                    buckets[easy].append(prompt)
        return buckets

    async def _answer(
        self, prompt: RLPrompt, temperature: float, seed: int
    ) -> tuple[Example, StepResult, int]:
        recorder = _TokenRecorder(self.backend)
        result = await prompt.attempt(recorder, temperature, seed)
        return recorder.example, result, recorder.block_size

    async def _reward(self, prompt: RLPrompt, answer: StepResult) -> float:
        checks = prompt.reward_of(answer)
        if self.judge and (ratings := await rate(self.judge, prompt.as_sample(answer))):
            rubric = sum(ratings.values()) / len(ratings)
            return (1 - _JUDGE_WEIGHT) * checks + _JUDGE_WEIGHT * rubric
        return checks


class _TokenRecorder(Backend):
    """Answers one request, and keeps its tokens for the likelihood."""

    example: Example
    block_size: int

    def __init__(self, backend: SmallBackend) -> None:
        self.backend, self.name = backend, backend.name

    async def fill(self, fill_request: FillRequest) -> FillResult:
        request = self.backend.request(fill_request, codebook := Codebook(self.backend.vocabulary))
        completion = await self.backend.complete(request)
        fillings, reply, pinned = iter(completion.fillings), list[int](), list[bool]()
        for part in request.canvas:
            if reply[-1:] != [END]:
                tokens = next(fillings) if isinstance(part, Gap) else part
                reply += tokens
                pinned += [not isinstance(part, Gap)] * len(tokens)
        assert request.positions and request.block_size
        self.example = Example(list(request.prompt), list(request.positions), reply, pinned)
        self.block_size = request.block_size
        return self.backend.result(fill_request, codebook, completion)

    async def close(self) -> None:
        """The wrapped back end outlives this one."""
