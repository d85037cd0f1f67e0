"""Runs tinker-cookbook's rollouts on the example's config, up to the data of a training step.

Tinker's service is hosted, so a local sampler answers in its place and no weights change.
"""

import asyncio
import json
import os
import pickle
import sys
import uuid
from pathlib import Path

import chz
import numpy as np
import tinker
import tinker_train
from samplers import MAX_TOKENS, Expert, ModelSampler
from tinker_cookbook.rl.rollouts import do_group_rollout_and_filter_constant_reward
from tinker_cookbook.rl.train import prepare_minibatch
from tinker_cookbook.tokenizer_utils import get_tokenizer

from flaky_server import flaky_server
from maskworld.errors import MaskworldError
from support import live_episodes

folder, policy = sys.argv[1:]
EXAMPLE = tinker_train.config(policy, "qwen3_instruct").dataset_builder


class LocalSamplingClient:
    def __init__(self, sampler):
        self.sampler = sampler

    async def sample(self, prompt, num_samples, sampling_params):
        tokens, logprobs = self.sampler(prompt.to_ints())
        sequence = tinker.SampledSequence(
            stop_reason="stop" if tokens[-1] in sampling_params.stop else "length",
            sequence_id=uuid.uuid4().hex,
            tokens_np=np.array(tokens),
            logprobs_np=np.array(logprobs),
        )
        return tinker.SampleResponse([sequence])


async def train_step(sampler, index, **changes):
    dataset, _ = await chz.replace(EXAMPLE, **changes)()
    builders = pickle.loads(pickle.dumps(dataset.get_batch(index)))  # As a rollout executor does.
    client = LocalSamplingClient(sampler)
    groups = [
        await do_group_rollout_and_filter_constant_reward(client, builder, MAX_TOKENS, 1.0, False)
        for builder in builders
    ]
    data, metrics, _ = await prepare_minibatch(builders, groups, get_tokenizer(policy), None, 0, 0)
    return {
        "metrics": metrics,
        "errors": [error.error_type for group in groups for error in group.rollout_errors],
        "openings": [
            [hash(tuple(t.transitions[0].ob.to_ints())) for t in group.trajectories_G]
            for group in groups
        ],
        "trained": list(map(sequence_of, data)),
    }


def sequence_of(datum):
    targets = {name: tensor.tolist() for name, tensor in datum.loss_fn_inputs.items()}
    return {
        "tokens": datum.model_input.to_ints()[:1] + targets["target_tokens"],
        "mask": [0, *targets["mask"]],
        "logprobs": [0, *targets["logprobs"]],
    }


async def refusal(**changes):
    try:
        await chz.replace(EXAMPLE, **changes)()
    except MaskworldError as error:
        return str(error)


async def main(server):
    expert, model = Expert(policy, 7), ModelSampler(policy)
    report = {"won": await train_step(expert, 7, groups_per_batch=1, group_size=2)}
    one_turn = report["won"]["trained"][0]["mask"].index(1) + 50
    report["cut"] = await train_step(
        expert, 7, groups_per_batch=1, group_size=1, max_context=one_turn
    )
    server.outages = 1
    report["outage"] = await train_step(expert, 7, groups_per_batch=1, group_size=2)
    report["refusals"] = [await refusal(max_context=64), await refusal(settings={"world": "none"})]
    report |= await train_step(
        model, 0, groups_per_batch=3, group_size=2, settings={"max_steps": 3}
    )
    return report | {"sampled": model.drawn, "live_episodes": live_episodes(server.url)}


with flaky_server() as server:
    os.environ["MASKWORLD_URL"] = server.url
    Path(folder, "report.json").write_text(json.dumps(asyncio.run(main(server))))
