"""Group-relative policy optimisation of a transcript model, on its logs' determined steps.

First sights are left out: a reward for matching them would teach the model to stop inventing.
"""

import asyncio
import copy
import itertools
import random
import statistics
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from maskworld.errors import InvalidRequestError
from maskworld_envs import World
from maskworld_envs.learned.transcript.features import Column
from maskworld_envs.learned.transcript.tokenizer import NEW_WORD, REFUSED
from maskworld_envs.learned.transcript.world import TranscriptWorld
from maskworld_server.backends.transcript.backend import TranscriptBackend
from maskworld_server.backends.transcript.batches import Row, collate
from maskworld_server.backends.transcript.checkpoint import TranscriptModel
from maskworld_server.backends.transcript.decoding import ReplyRequest
from maskworld_server.backends.transcript.layers import Inputs, pick
from maskworld_server.backends.transcript.network import MASKED, Memory, Network
from maskworld_server.learning.checkpoint import Checkpoint, fingerprint
from maskworld_server.learning.loop import LoopConfig, OnStep, TrainingLoop, optimizer_step
from maskworld_server.learning.rl.loop import STEPS_BETWEEN_CHECKPOINTS, WARMUP_STEPS, RLConfig
from maskworld_server.learning.rl.objectives import OBJECTIVES, Estimates, Masking
from maskworld_server.learning.rl.prompts import RLPrompt

MAX_PROMPTS = 8000
GROUPS = 8
"""Each answer is scored behind its whole episode, so an update takes fewer than usual."""
MIN_EASY_CONFIDENCE = 0.95


class Rollout(NamedTuple):
    request: ReplyRequest
    reply: tuple[int, ...]
    """With its end token. Empty for the stock refusal."""
    reward: float
    confidence: float


def determined_prompts(world: World[Any]) -> list[RLPrompt]:
    """Whole episodes' worth and in order, so that they share the cache."""
    if not isinstance(world, TranscriptWorld):
        raise InvalidRequestError(f"`{world.name}` is no world of method `transcript`")
    every = (
        RLPrompt.of(world, case, large=False)
        for trace in world.episodes["train"]
        if (sights := world.first_sights(trace))
        for case in world.follow(trace)
        if not sights[case.index]
    )
    if not (prompts := list(itertools.islice(filter(None, every), MAX_PROMPTS))):
        raise InvalidRequestError(f"`{world.name}` has no determined steps for RL to reward")
    return prompts


async def reinforce(
    model: TranscriptModel,
    prompts: Sequence[RLPrompt],
    out: Path,
    config: RLConfig,
    on_step: OnStep,
) -> None:
    network, started = model.network, time.monotonic()
    reference = copy.deepcopy(network).requires_grad_(False)
    optimizer = torch.optim.AdamW(
        network.parameters(), config.learning_rate, (0.9, 0.99), weight_decay=0
    )
    sizes = [(prompt.id, prompt.request.block_size) for prompt in prompts]
    run = {"start": fingerprint(network, sizes)} | asdict(config)
    checkpoint = Checkpoint(out, run, network, [optimizer])
    schedule = LoopConfig(
        steps=config.steps,
        minutes=config.minutes,
        warmup_steps=WARMUP_STEPS,
        decay_share=0.5,
        checkpoint_steps=STEPS_BETWEEN_CHECKPOINTS,
    )
    backend = TranscriptBackend("the model in training", model)
    try:
        buckets = await _sort_out(backend, prompts)
        loop = TrainingLoop(checkpoint, schedule, on_step, setup_seconds=time.monotonic() - started)
        for step in loop:
            backend.engine.forget()
            rng = random.Random(f"{config.seed}/{step}")
            easy = (rng.random() < config.easy_share for _ in range(config.groups))
            drawn = [rng.choice(buckets[is_easy] or buckets[not is_easy]) for is_easy in easy]
            groups = await asyncio.gather(*(_group(backend, p, config, rng) for p in drawn))
            if mixed := [group for group in groups if len({r.reward for r in group}) > 1]:
                _update(network, reference, optimizer, mixed, config, rng)
            loop.report(statistics.fmean(rollout.reward for group in groups for rollout in group))
    finally:
        await backend.close()
    model.save(out, {"rl_steps": loop.step})
    checkpoint.delete()


async def _sort_out(
    backend: TranscriptBackend, prompts: Sequence[RLPrompt]
) -> dict[bool, list[RLPrompt]]:
    """By whether the model is right and sure."""
    rollouts = await asyncio.gather(*(_rollout(backend, prompt, None) for prompt in prompts))
    buckets: dict[bool, list[RLPrompt]] = {True: [], False: []}
    for prompt, rollout in zip(prompts, rollouts, strict=True):
        buckets[rollout.reward == 1 and rollout.confidence >= MIN_EASY_CONFIDENCE].append(prompt)
    return buckets


async def _group(
    backend: TranscriptBackend, prompt: RLPrompt, config: RLConfig, rng: random.Random
) -> list[Rollout]:
    seeds = [rng.getrandbits(31) for _ in range(config.group_size)]
    return await asyncio.gather(*(_rollout(backend, prompt, seed) for seed in seeds))


async def _rollout(backend: TranscriptBackend, prompt: RLPrompt, seed: int | None) -> Rollout:
    """Greedy without a seed."""
    request = backend.request(prompt.request)
    if seed is not None:
        request = replace(request, temperature=1.0, seed=seed, explores=True)
    completion = await backend.complete(request)
    reward = prompt.reward(backend.result(request, completion))
    [reply] = completion.fillings
    return Rollout(
        request, () if reply == [REFUSED] else tuple(reply), reward, completion.confidence
    )


def _update(
    network: Network,
    reference: Network,
    optimizer: torch.optim.Optimizer,
    groups: Sequence[Sequence[Rollout]],
    config: RLConfig,
    rng: random.Random,
) -> None:
    """Equal answers are scored once, and weighted by their count."""
    objective, total = OBJECTIVES[config.objective], sum(map(len, groups))
    answers = []
    for group in groups:
        advantages = objective.advantages(torch.tensor([rollout.reward for rollout in group]))
        replies = [rollout.reply for rollout in group]
        for reply in dict.fromkeys(replies):
            index, maskings = replies.index(reply), objective.maskings(1 + len(reply), rng)
            answers.append((group[index], maskings, advantages[index, None], replies.count(reply)))
    initial = [log_likelihoods(reference, rollout, maskings) for rollout, maskings, *_ in answers]
    old: dict[int, Tensor] = {}
    for _ in range(config.inner_updates):
        for number, (rollout, maskings, advantage, count) in enumerate(answers):
            new = log_likelihoods(network, rollout, maskings)
            lengths = torch.tensor([new.size(1)])
            estimates = Estimates(
                new, old.setdefault(number, new.detach()), initial[number], lengths
            )
            loss = objective.losses(estimates, advantage).sum() * count / total
            loss.backward()  # type: ignore[no-untyped-call]
        optimizer_step(network, [optimizer])


def log_likelihoods(network: Network, rollout: Rollout, maskings: Sequence[Masking]) -> Tensor:
    """Of the verdict and then each token, summed over the weighted maskings: (1, 1 + tokens)."""
    transcript, reply = rollout.request.step.transcript, rollout.reply
    step = transcript.begin(rollout.request.step.action.tokens)
    marker = len(transcript) + len(step.tokens) - 1
    step.extend(reply[:-1])
    columns = np.concatenate((transcript.columns, step.columns()))
    readouts = np.arange(marker, len(columns), dtype=np.int32)
    row = Row(columns, 0, [*transcript.views, step.view], columns[:, Column.STEP], readouts)
    inputs = Inputs.of(collate([row]))
    encoded = network.encode(inputs, Memory(*inputs.tokens.shape))
    refusal = network.refusal_logits(pick(encoded.states, inputs.readouts[:, :1]))
    weights = torch.tensor([masking.weights for masking in maskings])
    verdict = torch.nn.functional.logsigmoid(-refusal if reply else refusal) * weights[:, 0].sum()
    if not reply:
        return verdict

    known = {*range(network.shape.vocabulary_size), *rollout.request.prompt}
    tokens = torch.tensor([token if token in known else NEW_WORD for token in reply])
    size, offsets = rollout.request.block_size or 1, torch.arange(network.shape.block_size)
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
