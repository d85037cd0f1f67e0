"""Trains with GRPO on a spec's tools, through the model's native tool calling.

MASKWORLD_WORLD=examples/library.yaml python examples/trainers/trl_tools.py Qwen/Qwen3-0.6B 100
"""

import sys

import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from maskworld.adapters.trl import environment_factory

model, updates = sys.argv[1], int(sys.argv[2])
prompt = [{"role": "user", "content": ""}]  # The first observation is added to it.
GRPOTrainer(
    model,
    args=GRPOConfig(
        "runs/trl",
        max_steps=updates,
        max_completion_length=int(sys.argv[3]) if sys.argv[3:] else 4096,
        max_tool_calling_iterations=20,
        use_cpu=not torch.cuda.is_available(),
        bf16=torch.cuda.is_available(),
        report_to="none",
    ),
    train_dataset=Dataset.from_list([{"prompt": prompt, "seed": seed} for seed in range(1000)]),
    environment_factory=environment_factory(world="library"),
).train()
