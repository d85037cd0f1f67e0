"""Lets the RL loop train a small model, through the step and the engine that serve it."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from maskworld_envs import World
from maskworld_server.backends.backend import Backend, FillRequest, FillResult
from maskworld_server.backends.devices import choose_device
from maskworld_server.backends.small import SmallBackend
from maskworld_server.backends.small_checkpoint import SmallModel
from maskworld_server.backends.vocabulary import END, Codebook
from maskworld_server.engine.requests import Gap
from maskworld_server.engine.transformer import Transformer
from maskworld_server.learning.rl.learner import Learner, Rollout
from maskworld_server.learning.rl.objectives import Objective
from maskworld_server.learning.rl.prompts import RLPrompt, rl_prompts_of
from maskworld_server.learning.small.likelihood import BlockLikelihoods, Decoded
from maskworld_server.learning.small.objective import EncodedTurn


class SmallLearner(Learner[Transformer, Decoded]):
    groups = 32

    def __init__(self, model: SmallModel) -> None:
        self._model, self.plays = model, model.plays
        self.network = model.network.to(choose_device())
        self._backend = SmallBackend("the model in training", model, str(self.network.cos.device))

    def prompts(self, world: World[Any]) -> list[RLPrompt]:
        return rl_prompts_of(world, "train")

    async def answer(self, prompt: RLPrompt, seed: int | None) -> Rollout[Decoded]:
        recorder = _TokenRecorder(self._backend)
        result = await prompt.attempt(recorder, 0.0 if seed is None else 1.0, seed or 0)
        return Rollout(result, tuple(recorder.decoded.turn.reply), recorder.decoded)

    def likelihoods(
        self, rollouts: Sequence[Rollout[Decoded]], objective: Objective, rng: random.Random
    ) -> list[BlockLikelihoods]:
        return [BlockLikelihoods([rollout.encoding for rollout in rollouts], objective, rng)]

    def forget(self) -> None:
        """Do nothing, since this engine caches nothing between requests."""

    def save(self, out: Path, steps: int) -> None:
        self._model.save(out)

    async def close(self) -> None:
        await self._backend.close()


class _TokenRecorder(Backend):
    """This wrapper answers one request, and keeps its tokens for computing the likelihood."""

    decoded: Decoded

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
        turn = EncodedTurn(list(request.prompt), list(request.positions), reply, pinned)
        self.decoded = Decoded(turn, request.block_size)
        return self.backend.result(fill_request, codebook, completion)

    async def close(self) -> None:
        """Do nothing, since the wrapped back end outlives this one."""
