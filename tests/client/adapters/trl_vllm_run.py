"""Runs the example `trl_vllm.py` on a CPU, with smaller sizes, and reports what reached the loss.

Colocated, it makes two updates, so the second samples from weights that TRL has sent to vLLM.
With a server, two ranks play episodes of unequal length. TRL sends weights to a server over NCCL,
which needs a GPU, so that is switched off and there is one update.
"""

import functools
import json
import operator
import os
import runpy
import sys
from pathlib import Path

import torch
import transformers
import trl
from trl.generation import vllm_generation
from trl.generation.vllm_client import VLLMClient
from trl.generation.vllm_generation import VLLMGeneration
from trl.trainer.grpo_trainer import GRPOTrainer
from vllm import _custom_ops

from maskworld.adapters import trl as adapter
from support import EXAMPLES
from trl_batches import TRL_ON_A_CPU, trl_sequences

folder, policy, *server = sys.argv[1:]
RANKS, UPDATES = (2, 1) if server else (1, 2)
report = {"sampled": [], "trained": [], "updates": [], "fillers": 0}
config_class, rollout_func, generate = trl.GRPOConfig, adapter.rollout_func, VLLMGeneration.generate


def small_config(*arguments, **settings):
    small = TRL_ON_A_CPU | {"learning_rate": 0.01, "logging_steps": 1}
    return config_class(*arguments, **settings | small)


def varied_reward(completion_ids, **_):
    """A random policy wins nothing, so this gives the update a gradient."""
    return [float(tokens[0]) for tokens in completion_ids]


def watched_generate(self, prompts, *arguments, **options):
    replies = generate(self, prompts, *arguments, **options)
    for prompt, tokens in zip(prompts, replies[1], strict=True):
        if len(prompt) == 1:
            report["fillers"] += 1
        elif not report["updates"]:
            report["sampled"] += tokens
    return replies


class WatchedTrainer(GRPOTrainer):
    def __init__(self, model, reward, *arguments, **options):
        super().__init__(model, [reward, varied_reward], *arguments, **options)

    def compute_loss(self, model, inputs, **options):
        report["updates"].append(trl_sequences(inputs))
        report["trained"] = report["updates"][0]
        return super().compute_loss(model, inputs, **options)

    def train(self):
        super().train()
        report["logs"] = self.state.log_history[:UPDATES]


def train(rank):
    # A file store opens no port, where the default store would listen on every interface.
    store = f"file://{folder}/store"
    torch.distributed.init_process_group("gloo", store, world_size=RANKS, rank=rank)
    place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": RANKS, "LOCAL_WORLD_SIZE": RANKS}
    os.environ.update({name: str(value) for name, value in place.items()}, MASTER_ADDR="127.0.0.1")
    short = {"max_steps": 3 - rank, "max_action_tokens": 8, "list_commands": False}
    adapter.rollout_func = lambda **settings: rollout_func(**settings | short)
    sys.argv[1:] = [policy, str(UPDATES), *server]
    runpy.run_path(str(EXAMPLES / "trainers" / "trl_vllm.py"))
    Path(f"rank{rank}.json").write_text(json.dumps(report))


os.chdir(folder)
trl.GRPOConfig, trl.GRPOTrainer = small_config, WatchedTrainer
# Eager mode starts sooner. By default vLLM would round the weights to bfloat16.
vllm_generation.LLM = functools.partial(vllm_generation.LLM, enforce_eager=True, dtype="float32")
_custom_ops._supports_onednn = False  # The CPU build cannot update weights that oneDNN has packed.
VLLMGeneration.generate = watched_generate
VLLMClient.init_communicator = VLLMClient.update_named_params = lambda *_, **__: None
transformers.Qwen3ForCausalLM  # noqa: B018  (imported once, before the fork)
if server:
    torch.multiprocessing.start_processes(train, nprocs=RANKS, start_method="fork")
else:
    train(0)
ranks = [json.loads(Path(f"rank{rank}.json").read_text()) for rank in range(RANKS)]
joined = {name: functools.reduce(operator.add, (r[name] for r in ranks)) for name in ranks[0]}
Path("report.json").write_text(json.dumps(joined))
