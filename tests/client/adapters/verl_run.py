"""Runs verl's V1 trainer on the example's config, from the dataloader to the step's metrics.

The agent-loop worker, the queue, the replay buffer and the advantages are verl's own, though they
run in this process and not as Ray actors. Its rollout servers and its update need a GPU, so a local
sampler answers and no weights change.
"""

import asyncio
import itertools
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import hydra
import transfer_queue as tq
from omegaconf import OmegaConf
from samplers import Expert, ModelSampler
from transfer_queue.controller import TransferQueueController
from transfer_queue.storage.simple_storage import SimpleStorageUnit
from verl.trainer.ppo.v1 import AgentLoopWorkerTQ, PPOTrainerSync
from verl.utils.config import validate_config
from verl.workers.rollout.llm_server import LLMServerClient
from verl.workers.rollout.replica import TokenOutput

from flaky_server import flaky_server
from namespace import raise_loopback
from support import EXAMPLES, live_episodes

folder, policy = map(Path, sys.argv[1:])
STEP = 100


class LocalClient(LLMServerClient):
    """verl's client, with one local server whose weights get a new version at every request."""

    def __init__(self, config, sampler):
        super().__init__(config)
        self.sampler, self.versions = sampler, itertools.count()

    async def _generate(self, prompt_ids, **_):
        tokens, logprobs = self.sampler(prompt_ids)
        version = {"global_steps": next(self.versions)}
        return TokenOutput(token_ids=tokens, log_probs=logprobs, extra_fields=version)

    async def _acquire_server(self, request_id, **_):
        return "local", SimpleNamespace(generate=SimpleNamespace(remote=self._generate))

    def _release_server(self, *_, **__):
        pass


def compose(*overrides):
    with hydra.initialize_config_dir(str(EXAMPLES / "trainers"), version_base=None):
        return hydra.compose("verl_grpo", list(overrides))


def start_queue():
    """Do what `tq.init` does, with the controller and the storage as threads."""
    controller = TransferQueueController.__ray_actor_class__()
    storage = SimpleStorageUnit.__ray_actor_class__({})
    units = {"zmq_info": {storage.storage_unit_id: storage.get_zmq_server_info()}}
    settings = {
        "controller": {"zmq_info": controller.get_zmq_server_info()},
        "backend": {"storage_backend": "SimpleStorage", "SimpleStorage": units},
    }
    tq.interface._maybe_create_tq_client(OmegaConf.create(settings, flags={"allow_objects": True}))
    tq.init = lambda: None  # The worker calls it to find the controller.
    return controller, storage


def train_step(sampler, settings, *overrides, group=1):
    """Play a group for each of the rows' settings. Return the step's metrics and its batch."""
    with (folder / "train.jsonl").open() as examples:
        row = json.loads(next(examples))
    rows = folder / "rows.jsonl"
    rows.write_text("\n".join(json.dumps(row | {"extra_info": own}) for own in settings))
    config = compose(
        f"actor_rollout_ref.model.path={policy}",
        f"actor_rollout_ref.rollout.n={group}",
        f"data.train_files={rows}",
        f"data.val_files={rows}",
        f"data.train_batch_size={len(settings)}",
        "data.dataloader_num_workers=0",
        "algorithm.rollout_correction.bypass_mode=True",  # No actor recomputes log-probabilities.
        *overrides,
    )

    async def generate(batch):
        worker = AgentLoopWorkerTQ.__ray_actor_class__(config, LocalClient(config, sampler))
        await worker.generate_sequences(batch)
        await asyncio.gather(*worker.background_tasks)

    trainer = PPOTrainerSync(config)
    trainer.agent_loop_manager = SimpleNamespace(
        generate_sequences=lambda batch: asyncio.run(generate(batch))
    )
    trainer.resource_pool_manager = SimpleNamespace(get_n_gpus=lambda: 1)
    trainer.global_steps, metrics = STEP, {}
    trainer._init_tokenizer()
    trainer._init_dataloader()
    trainer.prepare_step()
    batch, _ = trainer.replay_buffer.sample(
        global_steps=STEP, partition_id="train", batch_size=len(settings)
    )
    batch = trainer._compute_advantage(batch, metrics)
    trainer._compute_metrics(batch, metrics, {"step": 1.0}, global_steps=STEP, epoch=0)
    data = tq.kv_batch_get(keys=batch.keys, partition_id="train")
    tq.kv_clear(keys=batch.keys, partition_id="train")
    return {
        "metrics": {name: float(value) for name, value in metrics.items()},
        "trained": [sequence_of(data, number) for number in range(len(batch))],
    }


def sequence_of(data, number):
    before = [0] * len(data["prompts"][number])
    return {
        "tokens": data["input_ids"][number].tolist(),
        "mask": before + data["loss_mask"][number].tolist(),
        "logprobs": before + data["rollout_log_probs"][number].tolist(),
        "reward": data["rm_scores"][number].sum().item(),
        **data["extra_fields"][number]["reward_extra_info"],
    }


raise_loopback()
os.chdir(EXAMPLES.parent)
validate_config(compose(), use_reference_policy=False, use_critic=False)
queue = start_queue()
with flaky_server() as server:
    os.environ["MASKWORLD_URL"] = server.url
    expert, model = Expert(policy, 7), ModelSampler(policy)
    report = {"won": train_step(expert, [{"seed": 7}], "data.max_prompt_length=64")}
    report["cut"] = train_step(expert, [{"seed": 7}], "data.max_response_length=50")
    server.outages = 1
    report["replayed"] = train_step(expert, [{"seed": 7}], group=2)
    report["outages_left"] = server.outages
    report["dropped"] = train_step(expert, [{"seed": 7, "world": w} for w in ("household", "none")])
    short = [{"seed": seed, "max_steps": 3} for seed in range(3)]
    report |= train_step(model, short, "data.max_prompt_length=256", group=2)
    report |= {"sampled": model.drawn, "live_episodes": live_episodes(server.url)}
(folder / "report.json").write_text(json.dumps(report))
os._exit(0)  # The queue's threads are made for Ray to kill, and would block a normal exit.
