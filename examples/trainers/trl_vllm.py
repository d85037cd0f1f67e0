"""Trains with GRPO on household tasks, and samples the actions with vLLM.

Colocated, where vLLM shares the trainer's GPUs:

    python examples/trainers/trl_vllm.py Qwen/Qwen3-0.6B 100

With a server on other GPUs:

    CUDA_VISIBLE_DEVICES=1 VLLM_SERVER_DEV_MODE=1 vllm serve Qwen/Qwen3-0.6B \\
        --host 127.0.0.1 --port 8001 --logprobs-mode processed_logprobs \\
        --weight-transfer-config '{"backend": "nccl"}'
    CUDA_VISIBLE_DEVICES=0 python examples/trainers/trl_vllm.py Qwen/Qwen3-0.6B 100 \\
        http://127.0.0.1:8001
"""

import sys

from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from maskworld.adapters.trl import reward, rollout_func, rows

model, updates, *server = sys.argv[1:]
GRPOTrainer(
    model,
    reward,
    GRPOConfig(
        "runs/trl",
        max_steps=int(updates),
        max_completion_length=8192,  # Observations count.
        use_vllm=True,
        vllm_mode="server" if server else "colocate",
        vllm_server_base_url=server[0] if server else None,
        vllm_max_model_length=12288,  # The opening and the completion.
        report_to="none",
    ),
    Dataset.from_list(rows(range(1000))),
    rollout_func=rollout_func(world="household", max_action_tokens=16, shaping=0.5),
).train()
