"""Runs in verl's environment, without Ray. Its rollout servers need a GPU, so a script answers."""

import asyncio
import json
import sys
from pathlib import Path

import hydra
from omegaconf import OmegaConf
from transformers import AutoTokenizer
from verl.experimental.agent_loop.agent_loop import DictConfigWrap
from verl.utils.dataset.rl_dataset import RLHFDataset
from verl.workers.rollout.replica import TokenOutput

folder, *actions = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(folder)


class Server:
    async def generate(self, request_id, *, prompt_ids, sampling_params):
        turn = tokenizer.decode(prompt_ids).count("<|im_start|>assistant") - 1
        tokens = tokenizer.encode(f"{actions[turn]}<|im_end|>")
        return TokenOutput(token_ids=tokens, log_probs=[-1.0] * len(tokens))


async def play(room):
    rollout = {"prompt_length": 8000, "response_length": room}
    [config] = OmegaConf.load(Path(__file__).parents[2] / "examples/trainers/verl_agent_loop.yaml")
    loop = hydra.utils.instantiate(
        config=config,
        trainer_config=DictConfigWrap(
            OmegaConf.create({"actor_rollout_ref": {"rollout": rollout}})
        ),
        server_manager=Server(),
        tokenizer=tokenizer,
        processor=None,
        dataset_cls=RLHFDataset,
        data_config=DictConfigWrap(OmegaConf.create({})),
        hf_model_type="qwen3",
    )
    output = await loop.run({}, raw_prompt=[], extra_info={"seed": 7, "index": 0})
    assert len(output.as_dict()["responses"]) == len(output.response_logprobs) <= room
    kept = [t for t, flag in zip(output.response_ids, output.response_mask, strict=True) if flag]
    print(json.dumps({"reward": output.reward_score, "trained_on": tokenizer.decode(kept)}))


for room in (30_000, 50):
    asyncio.run(play(room))
