"""Two CPU ranks play episodes of unequal length, under FSDP 1 and 2.

Accelerate shards only on a GPU, so this shards the model itself and stands in for the trainer.
"""

import datetime
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import torch
import transformers
from torch.distributed import fsdp

from maskworld.adapters.trl import rollout_func

policy, url, folder = sys.argv[1:]
CPU = torch.device("cpu")
GREEDY = SimpleNamespace(
    use_vllm=False,
    temperature=1,
    top_k=1,
    top_p=1,
    min_p=None,
    max_completion_length=None,
    ds3_gather_for_generation=True,
    gradient_checkpointing_kwargs=None,
)


def shard(model, version):
    if version == 1:
        layers = fsdp.wrap.ModuleWrapPolicy({type(model.model.layers[0])})
        return fsdp.FullyShardedDataParallel(model, auto_wrap_policy=layers, device_id=CPU)
    mesh = torch.distributed.init_device_mesh("cpu", (2,))
    for layer in model.model.layers:
        fsdp.fully_shard(layer, mesh=mesh)
    return fsdp.fully_shard(model, mesh=mesh)


def play(rank, version):
    model = transformers.Qwen3ForCausalLM.from_pretrained(policy, dtype="float32")
    sharded = shard(model, version)
    state = SimpleNamespace(
        deepspeed_plugin=None, fsdp_plugin=SimpleNamespace(fsdp_version=version)
    )
    trainer = SimpleNamespace(
        model=model,
        model_wrapped=sharded,
        processing_class=transformers.AutoTokenizer.from_pretrained(policy),
        accelerator=SimpleNamespace(state=state, device=CPU, unwrap_model=lambda _: model),
        args=GREEDY,
    )
    rollouts = rollout_func(url, grounding="rules", max_action_tokens=3)
    batch = rollouts([json.dumps({"seed": 7, "max_steps": 1 + 2 * rank})], trainer)
    tokens = torch.tensor(batch["completion_ids"])
    sharded(input_ids=tokens, labels=tokens).loss.backward()  # Training can go on afterwards.
    return batch["completion_ids"]


def main(rank):
    timeout = datetime.timedelta(seconds=90)
    store = f"file://{folder}/store"
    torch.distributed.init_process_group("gloo", store, timeout, world_size=2, rank=rank)
    Path(folder, f"{rank}.json").write_text(json.dumps([play(rank, 1), play(rank, 2)]))
    torch.distributed.destroy_process_group()


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
transformers.Qwen3ForCausalLM  # noqa: B018  (imported once, before the fork)
torch.multiprocessing.start_processes(main, nprocs=2, start_method="fork")
