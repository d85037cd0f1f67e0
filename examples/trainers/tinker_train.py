"""Trains on household tasks with Tinker's hosted service, which needs TINKER_API_KEY.

python examples/trainers/tinker_train.py Qwen/Qwen3-4B-Instruct-2507 qwen3_instruct
"""

import asyncio
import sys

from tinker_cookbook.rl import train

from maskworld.adapters.tinker import DatasetBuilder


def config(model, renderer):
    settings = {"world": "household", "max_steps": 30, "shaping": 0.5}
    return train.Config(
        model_name=model,
        dataset_builder=DatasetBuilder(model_name=model, renderer_name=renderer, settings=settings),
        learning_rate=4e-5,
        max_tokens=64,  # For each action.
        recipe_name="maskworld",
        log_path="runs/tinker",
    )


if __name__ == "__main__":
    asyncio.run(train.main(config(*sys.argv[1:])))
