"""Counts how many of the apps' requests a 24 GB card runs at once. It needs no GPU.

    python benchmarks/gpu_requests.py

The engine is built on torch's meta device, with the cache that it would get on such a card. Its
scheduler then serves the steps of the apps' solutions, with a fixed number of requests in flight.
Every episode has a task of its own, so no rollout group shares a prompt. The rules' text stands in
for the model's, at one token a pass. The tokenizer is SmolLM2's, which is downloaded.
"""

import itertools
import statistics
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple
from unittest import mock

import transformers

from gpu_check import NEMOTRON, NEMOTRON_8B, SDAR, SDAR_8B, show
from gpu_memory import meta_engine, meta_network, metered_pass
from maskworld.wire import Grounding, Steering
from maskworld_envs import BLANK
from maskworld_envs.core.text import holes
from maskworld_envs.registry import find_world
from maskworld_server.backends.backend import FillRequest
from maskworld_server.backends.chat_template import ChatTemplate
from maskworld_server.backends.prompts import sectioned_chat
from maskworld_server.backends.subwords import MAX_REPLY
from maskworld_server.engine.device import gpu_limits
from maskworld_server.engine.requests import DecodingConfig, Gap, Request
from maskworld_server.engine.transformer import Shape
from maskworld_server.episodes.grounding import conditions_for

CARD_BYTES = 22 << 30
"""The smaller 24 GB cards have 22.5 GiB, and half a GiB is allowed for the CUDA context."""
MODELS = {
    "SDAR-8B": (Shape(**SDAR_8B), SDAR),
    "Nemotron-Labs-Diffusion-8B": (Shape(**NEMOTRON_8B, qk_norm=False), NEMOTRON),
}
TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
EPISODES, IN_FLIGHT = 320, 64
STOP = 0


class Step(NamedTuple):
    prompt: list[int]
    reply: list[int]


def app_steps(name: str, grounding: Grounding) -> list[Step]:
    """Return the steps that reach a model, with the episodes interleaved as a trainer's are."""
    world, tokenizer = find_world(name), transformers.AutoTokenizer.from_pretrained(TOKENIZER)
    template = ChatTemplate(tokenizer)

    def episode(seed: int) -> Iterator[Step]:
        task = world.generate(seed)
        state = world.start(task)
        for number, action in enumerate(task.solution, 1):
            conditions = conditions_for(
                grounding, seed, number, Steering(), strict=False, large=True
            )
            turn = world.prepare(state, action, conditions)
            canvas = BLANK if grounding == "free" else turn.canvas
            if turn.context and holes(canvas):
                chat = sectioned_chat(FillRequest(world.briefing(state), turn.context, canvas))
                prompt, reply = map(tokenizer.encode, (template.render(chat), turn.rules_text))
                yield Step(prompt, [*reply, STOP])
            state = turn.after

    steps = []
    for first in range(0, EPISODES, IN_FLIGHT):
        rounds = itertools.zip_longest(*map(episode, range(first, first + IN_FLIGHT)))
        steps += filter(None, itertools.chain.from_iterable(rounds))
    return steps


def count(steps: list[Step], shape: Shape, decoding: DecodingConfig, *, on_demand: bool) -> dict:
    network = meta_network(shape)
    weights = sum(tensor.nbytes for tensor in (*network.parameters(), *network.buffers()))
    limits = replace(gpu_limits(CARD_BYTES - weights), pages_on_demand=on_demand)
    engine = meta_engine(network, decoding, limits)
    replies, batch_sizes, heaviest = {}, [], []

    def rules_text(batch, model_inputs):
        heaviest[:] = max(heaviest, model_inputs, key=_tokens_and_logits)
        for job, model_input in zip(batch, model_inputs, strict=True):
            token, open_positions = replies[job][job.sequence.passes], len(model_input.gaps)
            yield [token] * open_positions, [0.0] * open_positions

    with mock.patch.object(engine, "propose", rules_text):
        for step in steps:
            gap = Gap(MAX_REPLY, frozenset({STOP}))
            engine.add(job := engine.plan(Request(step.prompt, [gap], temperature=1)))
            replies[job] = step.reply
            while len(replies) == IN_FLIGHT:
                over = engine.tick()
                batch_sizes.append(len(over) + len(engine.scheduler.running))
                for job in over:
                    assert job.result().fillings == [replies.pop(job)[:MAX_REPLY]]

    scratch = metered_pass(engine, heaviest, [list(range(512)) for _ in heaviest], sample=True).peak
    return {
        "weights_gib": round(weights / 2**30, 2),
        "cache_gib": round(limits.cache_bytes / 2**30, 2),
        "scratch_gib": round(scratch / 2**30, 2),
        "median_running": statistics.median(batch_sizes),
        "mean_running": round(statistics.mean(batch_sizes), 1),
        "preemptions": engine.scheduler.preemptions,
    }


def _tokens_and_logits(model_inputs: list) -> int:
    return sum(len(fed.tokens) + len(fed.logit_indices) for fed in model_inputs)


if __name__ == "__main__":
    for world, grounding in itertools.product(("apps", "apps-v1"), ("free", "checked")):
        steps = app_steps(world, grounding)
        prompt, reply = (statistics.median(map(len, part)) for part in zip(*steps, strict=True))
        show(world=world, grounding=grounding, steps=len(steps), prompt=prompt, reply=reply)
        # Under `checked`, typed holes would reserve less than this script's one open gap.
        policies = (False, True) if grounding == "free" else (True,)
        for (name, model), on_demand in itertools.product(MODELS.items(), policies):
            show(model=name, on_demand=on_demand, **count(steps, *model, on_demand=on_demand))
