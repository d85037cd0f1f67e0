"""Lets the RL loop train a transcript model, on the determined steps of its logs.

First sights are left out: a reward for matching them would teach the model to stop inventing.
"""

import itertools
import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from maskworld.errors import InvalidRequestError
from maskworld_envs import World
from maskworld_envs.learned.transcript.tokenizer import NEW_WORD, OBJECTION, REFUSED
from maskworld_envs.learned.transcript.world import TranscriptWorld
from maskworld_server.backends.transcript.backend import TranscriptBackend
from maskworld_server.backends.transcript.batches import Row, collate
from maskworld_server.backends.transcript.checkpoint import TranscriptModel
from maskworld_server.backends.transcript.decoding import ReplyRequest
from maskworld_server.backends.transcript.features import Column
from maskworld_server.backends.transcript.layers import Inputs, pick
from maskworld_server.backends.transcript.network import Memory, Network
from maskworld_server.engine.requests import MASKED
from maskworld_server.learning.rl.learner import Learner, Rollout
from maskworld_server.learning.rl.objectives import Objective
from maskworld_server.learning.rl.prompts import RLPrompt
from maskworld_server.learning.transcript.dataset import determined_cases

MAX_PROMPTS = 8000


class TranscriptLearner(Learner[Network, ReplyRequest]):
    groups = 8
    """Scoring an answer encodes its whole episode, so an update takes few prompts."""

    def __init__(self, model: TranscriptModel) -> None:
        """Take the model to the CPU, since RL scores one short answer at a time."""
        self._model, self.network, self.plays = model, model.network.cpu(), model.plays
        self._backend = TranscriptBackend("the model in training", model)

    def prompts(self, world: World[Any]) -> list[RLPrompt]:
        """Take whole episodes in order, so that their steps share the cache."""
        if not isinstance(world, TranscriptWorld):
            raise InvalidRequestError(f"`{world.name}` is no world of method `transcript`")
        cases = determined_cases(world, world.episodes["train"])
        every = (RLPrompt.of(world, case, large=False) for case in cases)
        if not (prompts := list(itertools.islice(filter(None, every), MAX_PROMPTS))):
            raise InvalidRequestError(f"`{world.name}` has no determined steps for RL to reward")
        return prompts

    async def answer(self, prompt: RLPrompt, seed: int | None) -> Rollout[ReplyRequest]:
        request = self._backend.request(prompt.request)
        if seed is not None:
            request = replace(request, temperature=1.0, seed=seed, explores=True)
        completion = await self._backend.complete(request)
        [reply] = completion.fillings
        result = prompt.result_of(self._backend.result(request, completion))
        return Rollout(result, () if reply == [REFUSED] else tuple(reply), request)

    def likelihoods(
        self, rollouts: Sequence[Rollout[ReplyRequest]], objective: Objective, rng: random.Random
    ) -> list["ReplyLikelihood"]:
        return [ReplyLikelihood(rollout, objective, rng) for rollout in rollouts]

    def forget(self) -> None:
        self._backend.engine.forget()

    def save(self, out: Path, steps: int) -> None:
        self._model.save(out, {"rl_steps": steps})

    async def close(self) -> None:
        await self._backend.close()


class ReplyLikelihood:
    """The `Likelihoods` of one answer: its verdict, and then each token up to the end token.

    The stock refusal has a verdict and no tokens.
    """

    def __init__(
        self, rollout: Rollout[ReplyRequest], objective: Objective, rng: random.Random
    ) -> None:
        self._request, self._is_refused = rollout.encoding, rollout.tokens[:1] in ((), (OBJECTION,))
        self._marker = rollout.tokens[:1] if self._is_refused else ()
        self._reply = rollout.tokens[len(self._marker) :]
        self._maskings = objective.maskings(1 + len(self._reply), rng)
        self.lengths = torch.tensor([1 + len(self._reply)])

    def __call__(self, network: Network) -> Tensor:
        request, reply, maskings = self._request, self._reply, self._maskings
        transcript = request.step.transcript
        step = transcript.begin(request.step.action.tokens)
        step.extend(self._marker)
        first = len(transcript) + len(step.tokens) - 1
        step.extend(reply[:-1])
        columns = np.concatenate((transcript.columns, step.columns()))
        readouts = np.arange(first, len(columns), dtype=np.int32)
        row = Row(columns, 0, [*transcript.views, step.view], columns[:, Column.STEP], readouts)
        inputs = Inputs.of(collate([row]), network.device)
        encoded = network.encode(inputs, Memory(inputs.tokens))
        logits = network.refusal_logits(
            pick(encoded.states, inputs.readouts[:, :1] - len(self._marker))
        )
        weights = torch.tensor([masking.weights for masking in maskings])
        refusal = logits[..., 0] * (1 if self._is_refused else -1)
        verdict = torch.nn.functional.logsigmoid(refusal) * weights[:, 0].sum()
        if not reply:
            return verdict

        known = {*range(network.shape.vocabulary_size), *request.prompt}
        tokens = torch.tensor([token if token in known else NEW_WORD for token in reply])
        size, offsets = request.block_size or 1, torch.arange(network.shape.block_size)
        starts = torch.arange(0, len(reply), size)
        places = (starts[:, None] + offsets).clamp(max=len(reply) - 1)
        inside = (offsets < size) & (starts[:, None] + offsets == places)
        next_token, terms = network.next_token(inputs, encoded), []
        for masked in weights[:, 1:]:
            blocks = tokens[places].where(inside & (masked[places] == 0) & (offsets > 0), MASKED)
            [denoised] = network.denoise(inputs, encoded, next_token, starts[None], blocks[None])
            chances = denoised.gather(-1, tokens[places][..., None])[..., 0]
            terms.append((chances[inside] + 1e-9).log() * masked)
        return torch.cat((verdict, torch.stack(terms).sum(0, keepdim=True)), 1)
