"""Trains with GRPO on household tasks, with plain-text actions and one request per batch step.

python examples/trainers/trl_rollouts.py Qwen/Qwen3-0.6B 100
"""

import sys

import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from maskworld.adapters.trl import reward, rollout_func, rows

model, updates = sys.argv[1], int(sys.argv[2])
GRPOTrainer(
    model,
    reward,
    GRPOConfig(
        "runs/trl",
        max_steps=updates,
        max_completion_length=int(sys.argv[3]) if sys.argv[3:] else 8192,  # Observations count.
        use_cpu=not torch.cuda.is_available(),
        bf16=torch.cuda.is_available(),
        report_to="none",
    ),
    Dataset.from_list(rows(range(1000))),
    rollout_func=rollout_func(world="household", max_action_tokens=16, shaping=0.5),
).train()
