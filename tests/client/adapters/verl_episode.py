"""Runs in verl's environment, without Ray. Its rollout servers need a GPU, so a script answers."""

import asyncio
import json
import sys
from pathlib import Path

import hydra
from omegaconf import OmegaConf
from transformers import AutoTokenizer
from verl.experimental.agent_loop.agent_loop import DictConfigWrap
from verl.utils.config import validate_config
from verl.utils.dataset.rl_dataset import RLHFDataset
from verl.workers.rollout.replica import TokenOutput

from maskworld.errors import InvalidRequestError

ROOT = Path(__file__).parents[3]
folder, *actions = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(folder)


class Server:
    async def generate(self, request_id, *, prompt_ids, sampling_params):
        turn = tokenizer.decode(prompt_ids).count("<|im_start|>assistant") - 1
        tokens = tokenizer.encode(f"{actions[turn]}<|im_end|>")
        return TokenOutput(token_ids=tokens, log_probs=[-1.0] * len(tokens))


def compose(*overrides):
    with hydra.initialize_config_dir(str(ROOT / "examples/trainers"), version_base=None):
        return hydra.compose("verl_grpo", list(overrides))


async def play(config, row):
    rollout = config.actor_rollout_ref.rollout
    [loop_config] = OmegaConf.load(ROOT / rollout.agent.agent_loop_config_path)
    assert loop_config.name == row["agent_name"]
    loop = hydra.utils.instantiate(
        config=loop_config,
        trainer_config=DictConfigWrap(config),
        server_manager=Server(),
        tokenizer=tokenizer,
        processor=None,
        dataset_cls=RLHFDataset,
        data_config=DictConfigWrap(config.data),
        hf_model_type="qwen3",
    )
    try:
        output = await loop.run({}, **row)
    except InvalidRequestError as error:
        return {"error": str(error)}
    assert len(output.as_dict()["responses"]) == len(output.response_logprobs)
    assert len(output.response_ids) <= rollout.response_length
    kept = [t for t, flag in zip(output.response_ids, output.response_mask, strict=True) if flag]
    outcome = {"reward": output.reward_score, "trained_on": tokenizer.decode(kept)}
    return outcome | output.extra_fields["reward_extra_info"]


config = compose()
validate_config(config, use_reference_policy=False, use_critic=False)
row = RLHFDataset(f"{folder}/train.jsonl", tokenizer, config.data)[7]
for overrides in ([], ["data.max_response_length=50"], ["data.max_prompt_length=512"]):
    print(json.dumps(asyncio.run(play(compose(*overrides), row))))
